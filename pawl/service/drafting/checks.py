"""Drafts a check for each Service that speaks HTTP. One is kept only if it has just passed."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from pawl.config import Check
from pawl.domain.errors import ClusterError
from pawl.domain.objects import Json
from pawl.sensing.capacity import routes_to_pods
from pawl.sensing.checks import CheckResult, Checks
from pawl.sensing.readiness import readiness_checks, root_check, tcp_ports
from pawl.sensing.view import HEALTH_KINDS, View, look
from pawl.tools.kube import KubeReader

MAX_NAMESPACES = 50
MAX_IN_A_NAMESPACE = 20
MOST_NOTES = 10
CONCURRENCY = 4


def draft_checks(kube: KubeReader, namespaces: Sequence[str]) -> tuple[list[Check], list[str]]:
    """Drafts a check for each HTTP Service that passes it now. Also returns notes on what was left out."""
    with ThreadPoolExecutor(CONCURRENCY) as pool:
        parts = list(pool.map(lambda namespace: _draft_in(kube, namespace), namespaces[:MAX_NAMESPACES]))
    notes = [note for _, part in parts for note in part]
    if notes[MOST_NOTES:]:
        notes[MOST_NOTES:] = [f"{len(notes) - MOST_NOTES} more notes on checks are left out: give -n to see them"]
    if namespaces[MAX_NAMESPACES:]:
        notes.append(f"checks were drafted in only {MAX_NAMESPACES} of {len(namespaces)} namespaces: give -n")
    return [check for part, _ in parts for check in part], notes


def _draft_in(kube: KubeReader, namespace: str) -> tuple[list[Check], list[str]]:
    try:
        view = look(kube, namespace, HEALTH_KINDS)
    except ClusterError as error:
        return [], [f"{namespace} gets no checks: {error}"]
    likely = [check for service in view.all("Service") if (check := _likely(view, service))]
    tried = likely[:MAX_IN_A_NAMESPACE]
    results = list(zip(tried, Checks(kube, tried).declared(view), strict=True))
    notes = [_left_out(check, result) for check, result in results if not result.passed]
    if likely != tried:
        notes.append(f"only {len(tried)} of {len(likely)} HTTP Services in {namespace} were asked: add the others")
    return [check for check, result in results if result.passed], notes


def _likely(view: View, service: Json) -> Check | None:
    """A check of the readiness path of the Service's pods, or else of `/` on a port that is declared as HTTP."""
    if not routes_to_pods(service):
        return None
    roots = [root_check(view, service, port) for port in tcp_ports(service) if _says_http(port)]
    return next(iter([*readiness_checks(view, service), *roots]), None)


def _says_http(port: Json) -> bool:
    return bool(port.get("appProtocol", port.get("name", "").partition("-")[0]) == "http")


def _left_out(check: Check, result: CheckResult) -> str:
    return f"{check.namespace}/{check.service} gets no check: {result.detail}"
