"""Finds Prometheus among the cluster's Services, by asking the likely ones through the API server's proxy."""

import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from pawl.config import PrometheusConfig
from pawl.domain.errors import ClusterError, TelemetryError
from pawl.domain.objects import Json, dig, labels_of, name_of
from pawl.tools.kube import KubeReader
from pawl.tools.prometheus import Prometheus

USUAL_NAMESPACES = ("monitoring", "prometheus", "observability")
MAX_CANDIDATES = 12
LIKELY = re.compile(r"prometheus|thanos-quer|vmsingle|victoria-metrics-single")
# Charts put their own name before that of each thing that they install.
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
    if (everywhere := _listed(kube, "")) is not None:
        return everywhere, []
    lists = {namespace: _listed(kube, namespace) for namespace in (*USUAL_NAMESPACES, *own)}
    searched = ", ".join(namespace for namespace, found in lists.items() if found is not None)
    note = f"Services may not be listed everywhere, so Prometheus was looked for in: {searched or 'no namespace'}"
    return [service for found in lists.values() for service in found or []], [note]


def _listed(kube: KubeReader, namespace: str) -> list[Json] | None:
    try:
        return kube.list_all("Service", namespace)
    except ClusterError as error:
        if error.status != 403:
            raise
        return None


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
