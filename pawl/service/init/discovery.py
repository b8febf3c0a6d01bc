"""Searches the cluster's Services for Prometheus, and for HTTP endpoints to draft checks of."""

import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from pawl.config import Check, PrometheusConfig
from pawl.domain.errors import ClusterError, TelemetryError
from pawl.domain.objects import Json, dig, labels_of, name_of
from pawl.evidence.checks import CheckResult, Checks, readiness_checks, root_check, tcp_ports
from pawl.evidence.cluster_state import HEALTH_KINDS, ClusterState, read_cluster_state
from pawl.evidence.networking import routes_to_pods
from pawl.service.namespaces import list_if_allowed
from pawl.tools.kube.client import KubeReader
from pawl.tools.prometheus import Prometheus

USUAL_NAMESPACES = ("monitoring", "prometheus", "observability")
MAX_CANDIDATES = 12
LIKELY = re.compile(r"prometheus|thanos-quer|vmsingle|victoria-metrics-single")
# What a Prometheus chart installs beside Prometheus. Their names begin with the chart's, so they match LIKELY too.
COMPANION = re.compile(
    r"(exporter|operator|alertmanager|pushgateway|state-metrics|adapter|grafana|webhook|discovery|coredns|kube-dns"
    r"|kubelet|etcd|kube-proxy|scheduler|controller-manager)(-headless)?$"
)
WEB_PORTS = (9090, 80, 10902, 8428, 8429)
WEB_PORT_NAMES = ("web", "http", "http-web")


def find_prometheus(kube: KubeReader, own: Sequence[str]) -> tuple[PrometheusConfig | None, list[str]]:
    """Queries the likely Services through the API server's proxy, and picks the one with the most targets.

    Also returns notes on the others. `own` are further namespaces to search.
    """
    services, notes = _services(kube, own)
    candidates = [address for service in services for address in _addresses(service)]
    if candidates[MAX_CANDIDATES:]:
        notes.append(f"only {MAX_CANDIDATES} of {len(candidates)} likely Services were asked")
    asked = candidates[:MAX_CANDIDATES]
    with ThreadPoolExecutor(MAX_CANDIDATES) as pool:
        answers = dict(zip(asked, pool.map(lambda address: _targets(kube, address), asked), strict=True))
    working = {address: count for address, count in answers.items() if isinstance(count, float)}
    if not working:
        return None, [*notes, *map(str, answers.values())]
    best = max(working, key=working.__getitem__)
    if others := [address for address in working if address != best]:
        notes.append(f"{best} has the most targets. These answer too, for --prometheus: {', '.join(others)}")
    return PrometheusConfig(service=best), notes


def _services(kube: KubeReader, own: Sequence[str]) -> tuple[list[Json], list[str]]:
    if (everywhere := list_if_allowed(kube, "Service")) is not None:
        return everywhere, []
    lists = {namespace: list_if_allowed(kube, "Service", namespace) for namespace in (*USUAL_NAMESPACES, *own)}
    searched = ", ".join(namespace for namespace, found in lists.items() if found is not None)
    note = f"Services may not be listed everywhere, so Prometheus was looked for in: {searched or 'no namespace'}"
    return [service for found in lists.values() for service in found or []], [note]


def _addresses(service: Json) -> Iterator[str]:
    name, labels = name_of(service), labels_of(service)
    names = [name, labels.get("app.kubernetes.io/name", ""), labels.get("app", "")]
    if any(map(LIKELY.search, names)) and not COMPANION.search(name):
        ports = dig(service, "spec", "ports", default=[])
        for port in ports:
            if port["port"] in WEB_PORTS or port.get("name") in WEB_PORT_NAMES or len(ports) == 1:
                yield f"{service['metadata']['namespace']}/{name}:{port['port']}"


def _targets(kube: KubeReader, address: str) -> float | TelemetryError:
    try:
        answer = Prometheus(PrometheusConfig(service=address), kube).query("count(up)")
    except TelemetryError as error:
        return error
    return float(sum(series.value for series in answer))


MAX_NAMESPACES = 50
MAX_IN_A_NAMESPACE = 20
MOST_NOTES = 10
PROBE_THREADS = 4


def draft_checks(kube: KubeReader, namespaces: Sequence[str]) -> tuple[list[Check], list[str]]:
    """Drafts a check for each HTTP Service that passes it now. Also returns notes on what was left out."""
    with ThreadPoolExecutor(PROBE_THREADS) as pool:
        parts = list(pool.map(lambda namespace: _draft_in(kube, namespace), namespaces[:MAX_NAMESPACES]))
    notes = [note for _, part in parts for note in part]
    if notes[MOST_NOTES:]:
        notes[MOST_NOTES:] = [f"{len(notes) - MOST_NOTES} more notes on checks are left out: give -n to see them"]
    if namespaces[MAX_NAMESPACES:]:
        notes.append(f"checks were drafted in only {MAX_NAMESPACES} of {len(namespaces)} namespaces: give -n")
    return [check for part, _ in parts for check in part], notes


def _draft_in(kube: KubeReader, namespace: str) -> tuple[list[Check], list[str]]:
    try:
        view = read_cluster_state(kube, namespace, HEALTH_KINDS)
    except ClusterError as error:
        return [], [f"{namespace} gets no checks: {error}"]
    likely = [check for service in view.all("Service") if (check := _likely(view, service))]
    tried = likely[:MAX_IN_A_NAMESPACE]
    results = list(zip(tried, Checks(kube, tried).declared(view), strict=True))
    notes = [_left_out(check, result) for check, result in results if not result.passed]
    if likely != tried:
        notes.append(f"only {len(tried)} of {len(likely)} HTTP Services in {namespace} were asked: add the others")
    return [check for check, result in results if result.passed], notes


def _likely(view: ClusterState, service: Json) -> Check | None:
    """A check of the readiness path of the Service's pods, or else of `/` on a port that is declared as HTTP."""
    if not routes_to_pods(service):
        return None
    roots = [root_check(view, service, port) for port in tcp_ports(service) if _says_http(port)]
    return next(iter([*readiness_checks(view, service), *roots]), None)


def _says_http(port: Json) -> bool:
    return bool(port.get("appProtocol", port.get("name", "").partition("-")[0]) == "http")


def _left_out(check: Check, result: CheckResult) -> str:
    return f"{check.namespace}/{check.service} gets no check: {result.detail}"
