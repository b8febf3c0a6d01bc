"""Asks the API server about each right that Pawl needs, and gives the commands that grant exactly the missing ones."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from pawl.config import Config
from pawl.domain.errors import ClusterError
from pawl.domain.plans import digest
from pawl.domain.reports import a_few_of
from pawl.service.doctor.cluster import ConnectedCluster
from pawl.service.doctor.needs import RbacNeed, discovered_needs, inferred_check_needs, read_needs, write_needs
from pawl.service.doctor.results import CheckStatus, DoctorCheck
from pawl.service.namespaces import is_writable
from pawl.tools.kube.access_review import AccessReviewer, Permission

MAX_NAMESPACES = 50
"""The most that are asked about one by one. A right that holds cluster-wide takes only one question."""
MAX_QUESTIONS = 2000
"""About the most that are asked for one need. With many custom kinds, that covers fewer namespaces."""
ACCESS_REVIEW_THREADS = 8
MOST_RESOURCES = 20
"""The most that one sentence names. The commands name them all."""

MissingRights = dict[tuple[Permission, ...], list[str]]
"""For each set of missing rights, the namespaces where just those are missing."""


def check_rights(
    cluster: ConnectedCluster, config: Config | None, namespaces: Sequence[str], whole_service: bool
) -> Iterator[DoctorCheck]:
    for need in read_needs(config or Config(), namespaces, whole_service):
        yield _check(cluster, need)
    for need in discovered_needs(config or Config(), namespaces, cluster.kube.discovery.catalogue()):
        yield _check(cluster, need)
    if config is None:
        yield DoctorCheck("rights to repair", CheckStatus.UNCHECKED, "the configuration has to load first")
    elif needs := list(write_needs(config, namespaces)):
        yield from (_check(cluster, need) for need in [*needs, *_for_inferred_checks(cluster, config, namespaces)])
    else:
        yield DoctorCheck(
            "rights to repair", CheckStatus.OFF, "the section `writes` allows none in the namespaces checked"
        )


def _for_inferred_checks(cluster: ConnectedCluster, config: Config, namespaces: Sequence[str]) -> Iterator[RbacNeed]:
    """The needs of inferred checks, where Pawl may repair and list Services but may not proxy to all of them."""
    for namespace in [name for name in namespaces if is_writable(config.writes, name)][:MAX_NAMESPACES]:
        if cluster.access.allows(Permission("get", "Service", "proxy"), namespace):
            continue
        if cluster.access.allows(Permission("list", "Service"), namespace):
            yield from inferred_check_needs(config, namespace, cluster.kube.list_all("Service", namespace))


def _granting(user: str, purpose: str, rights: Iterable[Permission], namespaces: Sequence[str]) -> Iterator[str]:
    """The kubectl commands that grant the rights.

    A role's name comes from its content, so that a later fix never replaces an earlier one.
    """
    account = re.fullmatch(r"system:serviceaccount:(.+)", user)
    subject = f"--serviceaccount={account[1]}" if account else f"--user={user or 'YOUR_USER'}"
    for (verbs, name), resources in _by_verbs(rights).items():
        rule = [f"--verb={verbs}", f"--resource={','.join(resources)}", *([f"--resource-name={name}"] if name else [])]
        role = f"pawl-{digest([user, purpose, rule, list(namespaces)])[:8]}"
        if not any(namespaces):
            yield shlex.join(["kubectl", "create", "clusterrole", role, *rule])
            yield shlex.join(["kubectl", "create", "clusterrolebinding", role, f"--clusterrole={role}", subject])
        elif len(namespaces) == 1:
            yield shlex.join(["kubectl", "create", "role", role, "-n", *namespaces, *rule])
            yield shlex.join(["kubectl", "create", "rolebinding", role, "-n", *namespaces, f"--role={role}", subject])
        else:
            binding = shlex.join(["kubectl", "create", "rolebinding", role, f"--clusterrole={role}", subject])
            yield shlex.join(["kubectl", "create", "clusterrole", role, *rule])
            yield f'for ns in {shlex.join(namespaces)}; do {binding} -n "$ns"; done'


def _check(cluster: ConnectedCluster, need: RbacNeed) -> DoctorCheck:
    name = f"rights to {need.purpose}"
    if not need.namespaces:
        return DoctorCheck(name, CheckStatus.UNCHECKED, "there is no namespace to check them in", "Name one with -n.")
    try:
        lacks, unasked = _ask(cluster.access, need)
    except ClusterError as error:
        return DoctorCheck(
            name, CheckStatus.FAILED, f"could not ask: {error}", "Run `pawl doctor` again once it answers."
        )
    rest = f"{len(unasked)} more namespaces were not asked about"
    if lacks:
        told = [f"may not {_in_words(rights)} {_where(places)}" for rights, places in lacks.items()]
        losses = need.losses_without(right for rights in lacks for right in rights)
        detail = "; ".join([*told, f"so {losses[0]}", *losses[1:], *([rest] if unasked else [])])
        fix = f"Have an administrator of the cluster run the commands below. {need.way_around}".strip()
        commands = tuple(line for lack in lacks.items() for line in _granting(cluster.user, need.purpose, *lack))
        return DoctorCheck(name, need.if_missing, detail, fix, commands)
    if unasked:
        held = f"held in {len(need.namespaces) - len(unasked)} namespaces, but {rest}"
        return DoctorCheck(name, CheckStatus.UNCHECKED, held, "Name them with -n.")
    return DoctorCheck(name, CheckStatus.OK, f"held {_where(need.namespaces)}")


def _ask(access: AccessReviewer, need: RbacNeed) -> tuple[MissingRights, Sequence[str]]:
    """Asks the API server which rights are missing where. Also returns the namespaces that were not asked about."""
    with ThreadPoolExecutor(ACCESS_REVIEW_THREADS) as pool:

        def denied(rights: Sequence[Permission], namespace: str) -> tuple[Permission, ...]:
            answers = pool.map(lambda right: access.allows(right, namespace), rights)
            return tuple(right for right, allowed in zip(rights, answers, strict=True) if not allowed)

        if not (in_doubt := denied(need.rights, "")):
            return {}, []
        lacks: MissingRights = defaultdict(list)
        asked = min(MAX_NAMESPACES, max(MAX_QUESTIONS // len(in_doubt), 1))
        for namespace in need.namespaces[:asked]:
            if missing := denied(in_doubt, namespace) if namespace else in_doubt:
                lacks[missing].append(namespace)
    return lacks, need.namespaces[asked:]


def _by_verbs(rights: Iterable[Permission]) -> dict[tuple[str, str], list[str]]:
    """Groups resources by their verbs, and by their object's name if they have one."""
    verbs, resources = defaultdict(list), defaultdict(list)
    for right in rights:
        verbs[right.resource, right.name].append(right.verb)
    for (resource, name), own in verbs.items():
        resources[",".join(own), name].append(resource)
    return resources


def _in_words(rights: Iterable[Permission]) -> str:
    def plurals(resources: list[str]) -> str:
        return a_few_of([re.sub(r"[.][^/]*", "", each) for each in resources], MOST_RESOURCES)

    return ", nor ".join(
        f"{verbs.replace(',', ' or ')} {plurals(resources)} {name}".strip()
        for (verbs, name), resources in _by_verbs(rights).items()
    )


def _where(namespaces: Sequence[str]) -> str:
    return f"in {a_few_of(namespaces)}" if any(namespaces) else "in the cluster"
