"""The RBAC rights that Pawl needs under a configuration, and what it loses without each.

It asks the API server about each right, and gives the commands that grant exactly the missing ones.
"""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from pawl.config import Config
from pawl.domain.errors import ClusterError
from pawl.domain.objects import WORKLOAD_KINDS, Json, name_of
from pawl.domain.plans import digest
from pawl.evidence.checks import tcp_ports
from pawl.evidence.cluster_state import EVIDENCE_KINDS, HEALTH_KINDS
from pawl.evidence.managed_by import CLUSTER_LEASE, WRITER_LEASE
from pawl.evidence.networking import routes_to_pods
from pawl.evidence.related_objects import WEBHOOK_KINDS
from pawl.service.controller.informers import KINDS as WATCHED_KINDS
from pawl.service.doctor.cluster import ConnectedCluster
from pawl.service.doctor.results import CheckStatus, DoctorCheck, some_of
from pawl.service.namespaces import is_writable
from pawl.tools.kube.access_review import AccessReviewer, Permission
from pawl.transaction.rights import lease_rights

CLUSTER_WIDE = ("",)
MOST_PORTS = 30
FEWER_WRITES = "Or set `writes: {enabled: false}`, or list only the namespaces to repair in writes.namespaces."


@dataclass(frozen=True)
class RbacNeed:
    """The RBAC rights that one feature needs, and in which namespaces."""

    purpose: str
    rights: Sequence[Permission]
    namespaces: Sequence[str]
    loss: str = ""
    """What Pawl loses without these rights. Empty if it cannot work without them."""
    way_around: str = ""


def read_needs(config: Config, namespaces: Sequence[str], whole_service: bool) -> Iterator[RbacNeed]:
    fewer = "Or name only the namespaces to watch, with -n or in service.namespaces."
    yield RbacNeed("diagnose", _each(["list"], HEALTH_KINDS), namespaces, way_around=fewer)
    evidence = [
        *_each(["list"], [*EVIDENCE_KINDS, "NetworkPolicy", "RoleBinding"]),
        Permission("get", "Pod", "log"),
        Permission("get", "Lease", name=WRITER_LEASE),
    ]
    yield RbacNeed("gather evidence", evidence, namespaces, "causes that only these show go unexplained")
    if config.service.watcher.enabled:
        loss = "`pawl serve` lists them over and over instead"
        yield RbacNeed("watch", _each(["watch"], WATCHED_KINDS), namespaces, loss)
    outside = _each(["list"], ["Node", "PersistentVolume", "StorageClass", *WEBHOOK_KINDS])
    loss = "a failed node goes unnoticed, and a pod that cannot start may go unexplained"
    yield RbacNeed("look beyond a namespace", outside, CLUSTER_WIDE, loss)
    if not config.cluster_id:
        loss = "the cluster is known by its address, which a colleague's kubeconfig may spell differently"
        identity = [Permission("get", "Namespace", name="kube-system")]
        yield RbacNeed("identify the cluster", identity, CLUSTER_WIDE, loss, "Or set cluster_id.")
    if whole_service and any("*" in pattern for pattern in config.service.namespaces):
        loss = "`pawl diagnose -A` fails, and `pawl serve` watches nothing"
        yield RbacNeed("find namespaces", [Permission("list", "Namespace")], CLUSTER_WIDE, loss, fewer)
    for section, endpoint in (("prometheus", config.prometheus), ("jaeger", config.jaeger)):
        if endpoint and endpoint.service:
            namespace, name, *_ = endpoint.service.split("/")
            proxy = [Permission("get", "Service", "proxy", name)]
            yield RbacNeed(f"reach {section}", proxy, [namespace], "", f"Or give {section}.url in place of service.")
    for namespace in namespaces:
        names = {check.proxy_name for check in config.checks if check.namespace == namespace and not check.url}
        if proxy := [Permission("get", "Service", "proxy", name) for name in sorted(names)]:
            yield RbacNeed(f"send checks in {namespace}", proxy, [namespace], "", "Or give those checks a url.")


def write_needs(config: Config, namespaces: Sequence[str]) -> Iterator[RbacNeed]:
    writable = [namespace for namespace in namespaces if is_writable(config.writes, namespace)]
    if not writable:
        return
    repairs = _each(["get", "patch"], [*WORKLOAD_KINDS, "Service", "ConfigMap"])
    yield RbacNeed("repair", repairs, writable, way_around=FEWER_WRITES)
    yield RbacNeed("hold the Lease", lease_rights(WRITER_LEASE), writable, way_around=FEWER_WRITES)
    if config.lock_scope == "cluster":
        elsewhere = "Or set `lock_scope: namespace`, or point writes.lease_namespace at a namespace of yours."
        yield RbacNeed(
            "hold the cluster's Lease", lease_rights(CLUSTER_LEASE), [config.writes.lease_namespace], "", elsewhere
        )
    rarer = [
        *_each(["get", "patch"], ["HorizontalPodAutoscaler", "Pod"]),
        *_each(["create", "delete"], ["Service", "ConfigMap"]),
        Permission("create", "Pod", "eviction"),
    ]
    loss = "a person has to scale under an autoscaler, evict, change a StatefulSet's pods or re-create a lost object"
    yield RbacNeed("make rarer repairs", rarer, writable, loss)
    if with_runbooks := [name for name in writable if any(each.namespace == name for each in config.runbooks)]:
        yield RbacNeed("run runbooks", _each(["create", "get"], ["Job"]), with_runbooks, "", "Or remove the runbooks.")
    if allowed := config.writes.cluster_objects:
        rights = _each(["get", "patch"], ["Node", "PersistentVolume"] if allowed is True else allowed)
        loss = "a cordoned node or a released volume is left to a person"
        yield RbacNeed(
            "repair nodes and volumes", rights, CLUSTER_WIDE, loss, "Or set `writes: {cluster_objects: false}`."
        )


def inferred_check_needs(config: Config, namespace: str, services: Sequence[Json]) -> Iterator[RbacNeed]:
    """The rights to send requests to the Services that no declared check covers."""
    covered = {check.service for check in config.checks if check.namespace == namespace}
    bare = [service for service in services if routes_to_pods(service) and name_of(service) not in covered]
    names = [f"{name_of(service)}:{port['port']}" for service in bare for port in tcp_ports(service)]
    if rights := [Permission("get", "Service", "proxy", name) for name in names[:MOST_PORTS]]:
        loss = "a repair that only a request could verify, as of a target port, needs an SLO or is left to a person"
        other = "Or declare checks. In the Helm chart, list the Services in read.services."
        yield RbacNeed(f"infer checks in {namespace}", rights, [namespace], loss, other)


def _each(verbs: Iterable[str], kinds: Sequence[str]) -> list[Permission]:
    return [Permission(verb, kind) for verb in verbs for kind in kinds]


MAX_NAMESPACES = 50
"""The most that are asked about one by one. A right that holds cluster-wide takes only one question."""
ACCESS_REVIEW_THREADS = 8

MissingRights = dict[tuple[Permission, ...], list[str]]
"""For each set of missing rights, the namespaces where just those are missing."""


def check_rights(
    cluster: ConnectedCluster, config: Config | None, namespaces: Sequence[str], whole_service: bool
) -> Iterator[DoctorCheck]:
    for need in read_needs(config or Config(), namespaces, whole_service):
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
        detail = "; ".join([*told, *([f"so {need.loss}"] if need.loss else []), *([rest] if unasked else [])])
        fix = f"Have an administrator of the cluster run the commands below. {need.way_around}".strip()
        commands = tuple(line for lack in lacks.items() for line in _granting(cluster.user, need.purpose, *lack))
        return DoctorCheck(name, CheckStatus.WARNING if need.loss else CheckStatus.FAILED, detail, fix, commands)
    if unasked:
        return DoctorCheck(
            name, CheckStatus.UNCHECKED, f"held in {MAX_NAMESPACES} namespaces, but {rest}", "Name them with -n."
        )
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
        for namespace in need.namespaces[:MAX_NAMESPACES]:
            if missing := denied(in_doubt, namespace) if namespace else in_doubt:
                lacks[missing].append(namespace)
    return lacks, need.namespaces[MAX_NAMESPACES:]


def _by_verbs(rights: Iterable[Permission]) -> dict[tuple[str, str], list[str]]:
    """Groups resources by their verbs, and by their object's name if they have one."""
    verbs, resources = defaultdict(list), defaultdict(list)
    for right in rights:
        verbs[right.resource, right.name].append(right.verb)
    for (resource, name), own in verbs.items():
        resources[",".join(own), name].append(resource)
    return resources


def _in_words(rights: Iterable[Permission]) -> str:
    return ", nor ".join(
        f"{verbs.replace(',', ' or ')} {', '.join(re.sub(r'[.][^/]*', '', each) for each in resources)} {name}".strip()
        for (verbs, name), resources in _by_verbs(rights).items()
    )


def _where(namespaces: Sequence[str]) -> str:
    return f"in {some_of(namespaces)}" if any(namespaces) else "in the cluster"
