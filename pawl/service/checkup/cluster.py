"""Whether the cluster answers, to whom, and whether it holds what the configuration names."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pawl.config import Config
from pawl.domain.errors import ClusterError, UsageError
from pawl.domain.redaction import redact_text
from pawl.sensing.view import is_gone
from pawl.service.checkup.checks import Check, Status, some_of
from pawl.service.namespaces import visible_namespaces
from pawl.tools.access import Access, Right
from pawl.tools.connection import load_credentials
from pawl.tools.kube import KubeReader


@dataclass(frozen=True)
class Cluster:
    """Clients for a cluster that has answered, and who Pawl is there."""

    kube: KubeReader
    access: Access
    user: str
    """Empty if the cluster does not tell."""
    own_namespace: str


def connect(context: str | None) -> tuple[Cluster | None, Check]:
    try:
        credentials = load_credentials(context)
        access = Access(credentials)
        access.allows(Right("list", "Pod"), credentials.namespace)  # Everyone who is logged in may ask.
        cluster = Cluster(KubeReader(credentials), access, _user(access), credentials.namespace)
    except UsageError as error:
        fix = "Set KUBECONFIG to the file that kubectl uses, and pick one of its contexts with --context."
        return None, Check("cluster", Status.FAILED, str(error), fix, ("kubectl config get-contexts",))
    except ClusterError as error:
        fix = (
            "Log in again, or repair the user in the kubeconfig, until this works:"
            if error.status in (401, 403)
            else "Check the server's address and CA in the kubeconfig, and your network or VPN, until this works:"
        )
        probe = shlex.join(["kubectl", *(["--context", context] if context else []), "auth", "can-i", "list", "pods"])
        return None, Check("cluster", Status.FAILED, str(error), fix, (probe,))
    where = f"context {credentials.context} ({redact_text(cluster.kube.server)})"
    return cluster, Check("cluster", Status.OK, f"{where} answers" + (f" to {cluster.user}" if cluster.user else ""))


def choose_namespaces(cluster: Cluster, config: Config, asked: Sequence[str]) -> tuple[list[str], list[Check]]:
    """The namespaces to check rights in, explicitly named ones first, and any problems with those names."""
    patterns = config.service.namespaces
    configured = [
        *(config.writes.namespaces or []),
        *(slo.namespace for slo in config.slos),
        *(check.namespace for check in config.checks),
        *(runbook.namespace for runbook in config.runbooks),
        *(pattern for pattern in patterns if "*" not in pattern),
    ]
    named, visible = list(dict.fromkeys(asked or configured)), visible_namespaces(cluster.kube)
    absent = [name for name in named if (is_gone(cluster.kube, name) if visible is None else name not in visible)]
    findings = []
    if absent:
        fix = f"Correct the name in {'-n' if asked else 'the configuration'}, or choose the cluster with --context."
        findings.append(Check("namespaces", Status.FAILED, f"the cluster has no namespace {some_of(absent)}", fix))
    if visible is None and not asked and any("*" in pattern for pattern in patterns):
        named = named or [cluster.own_namespace]
        detail = f"they may not be listed, so rights are checked only in {some_of(named)}"
        findings.append(Check("namespaces", Status.UNCHECKED, detail, "Name yours with -n, or in service.namespaces."))
    matched = [] if asked else filter(config.service.covers, visible or [])
    return [name for name in dict.fromkeys([*named, *matched]) if name not in absent], findings


def check_runbooks(config: Config, kube: KubeReader | None) -> Iterator[Check]:
    for runbook in config.runbooks:
        name, target = f"runbook {runbook.namespace}/{runbook.name}", runbook.workload
        if kube is None:
            yield Check(name, Status.UNCHECKED, "the cluster has to answer first")
            continue
        try:
            found = kube.get(target)
        except ClusterError as error:
            yield Check(name, Status.UNCHECKED, str(error))
            continue
        if found:
            yield Check(name, Status.OK, f"its target {target} exists. Its commands were not run")
        else:
            listing = f"kubectl get deployments,statefulsets,daemonsets -n {runbook.namespace}"
            yield Check(name, Status.FAILED, f"there is no {target}", "Set its target to one of these:", (listing,))


def _user(access: Access) -> str:
    try:
        return access.user()
    except ClusterError as error:
        if error.status not in (403, 404):
            raise
        return ""
