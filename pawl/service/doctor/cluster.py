"""Checks that the cluster answers, that the configured namespaces and runbook targets exist, and that HTTP checks
pass.
"""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pawl.config import Config
from pawl.domain.errors import ClusterError, UsageError, suppress_status
from pawl.domain.redaction import redact_text
from pawl.domain.reports import a_few_of
from pawl.evidence.checks import Checks
from pawl.evidence.cluster_state import ClusterState, is_gone, read_cluster_state
from pawl.service.doctor.results import CheckStatus, DoctorCheck
from pawl.service.namespaces import visible_namespaces
from pawl.tools.kube.access_review import AccessReviewer, Permission
from pawl.tools.kube.client import KubeReader
from pawl.tools.kube.connection import load_credentials


@dataclass(frozen=True)
class ConnectedCluster:
    """Clients for a cluster that has answered, and who Pawl is there."""

    kube: KubeReader
    access: AccessReviewer
    user: str
    """Empty if the cluster does not tell."""
    own_namespace: str


def connect(context: str | None) -> tuple[ConnectedCluster | None, DoctorCheck]:
    try:
        credentials = load_credentials(context)
        access = AccessReviewer(credentials)
        access.allows(Permission("list", "Pod"), credentials.namespace)  # Everyone who is logged in may ask.
        cluster = ConnectedCluster(KubeReader(credentials), access, _user(access), credentials.namespace)
    except UsageError as error:
        fix = "Set KUBECONFIG to the file that kubectl uses, and pick one of its contexts with --context."
        return None, DoctorCheck("cluster", CheckStatus.FAILED, str(error), fix, ("kubectl config get-contexts",))
    except ClusterError as error:
        fix = (
            "Log in again, or repair the user in the kubeconfig, until this works:"
            if error.status in (401, 403)
            else "Check the server's address and CA in the kubeconfig, and your network or VPN, until this works:"
        )
        probe = shlex.join(["kubectl", *(["--context", context] if context else []), "auth", "can-i", "list", "pods"])
        return None, DoctorCheck("cluster", CheckStatus.FAILED, str(error), fix, (probe,))
    where = f"context {credentials.context} ({redact_text(cluster.kube.server)})"
    return cluster, DoctorCheck(
        "cluster", CheckStatus.OK, f"{where} answers" + (f" to {cluster.user}" if cluster.user else "")
    )


def choose_namespaces(
    cluster: ConnectedCluster, config: Config, asked: Sequence[str]
) -> tuple[list[str], list[DoctorCheck]]:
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
        findings.append(
            DoctorCheck("namespaces", CheckStatus.FAILED, f"the cluster has no namespace {a_few_of(absent)}", fix)
        )
    if visible is None and not asked and any("*" in pattern for pattern in patterns):
        named = named or [cluster.own_namespace]
        detail = f"they may not be listed, so rights are checked only in {a_few_of(named)}"
        findings.append(
            DoctorCheck("namespaces", CheckStatus.UNCHECKED, detail, "Name yours with -n, or in service.namespaces.")
        )
    matched = [] if asked else filter(config.service.covers, visible or [])
    return [name for name in dict.fromkeys([*named, *matched]) if name not in absent], findings


def check_runbooks(config: Config, kube: KubeReader | None) -> Iterator[DoctorCheck]:
    for runbook in config.runbooks:
        name, target = f"runbook {runbook.namespace}/{runbook.name}", runbook.workload
        if kube is None:
            yield DoctorCheck(name, CheckStatus.UNCHECKED, "the cluster has to answer first")
            continue
        try:
            found = kube.get(target)
        except ClusterError as error:
            yield DoctorCheck(name, CheckStatus.UNCHECKED, str(error))
            continue
        if found:
            yield DoctorCheck(name, CheckStatus.OK, f"its target {target} exists. Its commands were not run")
        else:
            listing = f"kubectl get deployments,statefulsets,daemonsets -n {runbook.namespace}"
            yield DoctorCheck(
                name, CheckStatus.FAILED, f"there is no {target}", "Set its target to one of these:", (listing,)
            )


def _user(access: AccessReviewer) -> str:
    with suppress_status(403, 404):
        return access.user()
    return ""


def check_requests(config: Config, kube: KubeReader | None) -> Iterator[DoctorCheck]:
    """Sends each request that the configuration declares under `checks`, once."""
    if not config.checks:
        fix = "`pawl init` drafts some. They see failing requests within seconds, and need no Prometheus."
        yield DoctorCheck("checks", CheckStatus.OFF, "none is declared", fix)
        return
    if kube is None:
        yield DoctorCheck("checks", CheckStatus.UNCHECKED, "the cluster has to answer first")
        return
    for namespace in dict.fromkeys(check.namespace for check in config.checks):
        declared = [check for check in config.checks if check.namespace == namespace]
        view = _services_in(kube, namespace)
        for check, result in zip(declared, Checks(kube, declared).declared(view), strict=True):
            name = f"check {namespace}/{check.name}"
            if result.passed is None:
                way = "the URL" if check.url else "the right, and that the API server can reach pods. Or give a url"
                yield DoctorCheck(name, CheckStatus.FAILED, result.detail, f"It has no data. Check {way}.")
            elif not result.passed:
                fix = f"While it fails, nothing there is resolved. Correct it, or see `pawl diagnose -n {namespace}`."
                yield DoctorCheck(name, CheckStatus.WARNING, result.detail, fix)
            elif result.subject and result.subject not in view.objects and not view.forbidden:
                detail = f"{result.detail}, but there is no {result.subject}"
                yield DoctorCheck(
                    name, CheckStatus.WARNING, detail, "Set its service to the one that the URL leads to."
                )
            else:
                yield DoctorCheck(name, CheckStatus.OK, result.detail)


def _services_in(kube: KubeReader, namespace: str) -> ClusterState:
    with suppress_status(403):
        return read_cluster_state(kube, namespace, ["Service"])
    return ClusterState(namespace, {}, forbidden=frozenset({"Service"}))
