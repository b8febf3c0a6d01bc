"""Drafts SLOs from the request metrics that common meshes, ingresses and libraries export.

A query is kept only if it has just returned a number.
"""

import json
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import takewhile

from pawl.config import Slo
from pawl.domain.alerts import OWN_NAMESPACE_LABELS
from pawl.domain.errors import TelemetryError
from pawl.evidence.scrapes import Scrapes
from pawl.tools.prometheus import Prometheus, Series

HTTP_STATUS = ("code", "status", "status_code", "http_response_status_code", "http_status_code")
GRPC_FAULTS = "Unknown|DeadlineExceeded|Unimplemented|Internal|Unavailable|DataLoss"


@dataclass(frozen=True)
class RequestMetrics:
    """The request metrics that one mesh, ingress or library exports."""

    layer: str
    """Where requests are counted. For each such place, a namespace gets SLOs from the first metrics that it has."""
    source: str
    counter: str
    histogram: str = ""
    per_second: int = 1
    """The histogram's unit: 1000 for milliseconds."""
    outcomes: tuple[str, ...] = HTTP_STATUS
    failed: str = '=~"5.."'
    namespaces: tuple[str, ...] = OWN_NAMESPACE_LABELS
    only: str = ""
    """Further matchers."""


def _timer(layer: str, source: str, histogram: str, per_second: int = 1, only: str = "") -> RequestMetrics:
    return RequestMetrics(layer, source, f"{histogram}_count", histogram, per_second, only=only)


def _istio(reporter: str, namespace: str) -> RequestMetrics:
    return RequestMetrics(
        "mesh", "Istio", "istio_requests_total", "istio_request_duration_milliseconds", 1000,
        outcomes=("response_code",), namespaces=(namespace,), only=f'reporter="{reporter}"',
    )  # fmt: skip


KNOWN_METRICS = (
    RequestMetrics(
        "ingress",
        "ingress-nginx",
        "nginx_ingress_controller_requests",
        "nginx_ingress_controller_request_duration_seconds",
    ),
    # The caller's proxy comes first, because it still counts failures when no pod is left to answer.
    _istio("source", "destination_service_namespace"),
    _istio("destination", "destination_workload_namespace"),
    RequestMetrics(
        "mesh",
        "Linkerd",
        "response_total",
        "response_latency_ms",
        1000,
        outcomes=("classification",),
        failed='="failure"',
        only='direction="inbound"',
    ),
    _timer("http", "OpenTelemetry", "http_server_request_duration_seconds"),
    _timer("http", "OpenTelemetry", "http_server_duration_milliseconds", 1000),
    _timer("http", "Micrometer", "http_server_requests_seconds", only='uri!~"/actuator.*"'),
    RequestMetrics("http", "a Prometheus client", "http_requests_total", "http_request_duration_seconds"),
    _timer("http", "a Prometheus client", "http_request_duration_seconds"),
    RequestMetrics("http", "Flask", "flask_http_request_total", "flask_http_request_duration_seconds"),
    RequestMetrics(
        "http",
        "Django",
        "django_http_responses_total_by_status_total",
        "django_http_requests_latency_including_middlewares_seconds",
    ),
    RequestMetrics(
        "grpc",
        "gRPC",
        "grpc_server_handled_total",
        "grpc_server_handling_seconds",
        outcomes=("grpc_code",),
        failed=f'=~"(?i){GRPC_FAULTS}|DEADLINE_EXCEEDED|DATA_LOSS"',
    ),
    # A call that gets no answer has no status.
    RequestMetrics(
        "client",
        "an HTTP client",
        "http_client_requests_total",
        "http_client_request_duration_seconds",
        failed='!~"[1-4].."',
    ),
)


SHORTEST_WINDOW = 30
FEWEST_REQUESTS = 10
"""The least traffic in one window. With less, a ratio jumps at each failure and often has no value."""
MAX_ERRORS = 0.01
LATENCY_HEADROOM = 3
LOWEST_LATENCY_LIMIT = 0.5
QUERY_THREADS = 4
SERVICE_LABELS = ("destination_service_name", "exported_service", "service_name", "service", "deployment", "app", "job")
SMALL_SHARE, MAX_ERRORS_OF_SMALL = 0.05, 0.2
"""A service below this share of requests gets its own SLO with this max. A larger one shows in its namespace's."""
MOST_SMALL = 20


@dataclass(frozen=True)
class DraftedSlo:
    """A drafted SLO, with its present value and a description."""

    slo: Slo
    value: float
    about: str


@dataclass
class DraftedSlos:
    slos: list[DraftedSlo] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class NamespaceTraffic:
    """One namespace's requests, as one set of metrics counts them."""

    family: RequestMetrics
    namespace: str
    matchers: str
    outcome: str
    per_second: float
    clusters: int


def draft_slos(prometheus: Prometheus, wanted: Callable[[str], bool], ours: Mapping[str, str]) -> DraftedSlos:
    """Drafts SLOs for the `wanted` namespaces. `ours` are the labels that mark this cluster's series.

    Raises if Prometheus does not answer at all.
    """
    scrapes = Scrapes(prometheus)
    window = math.ceil(max(SHORTEST_WINDOW, *(4 * scrapes.intervals_of([f.counter]).longest for f in KNOWN_METRICS)))
    result = DraftedSlos()
    candidates: dict[tuple[str, str], list[NamespaceTraffic]] = defaultdict(list)
    for family in KNOWN_METRICS:
        try:
            for traffic in _traffic_of(prometheus, family, window, ours):
                if wanted(traffic.namespace):
                    candidates[traffic.namespace, family.layer].append(traffic)
        except TelemetryError as error:
            result.notes.append(f"{family.counter} could not be read: {error}")
    with ThreadPoolExecutor(QUERY_THREADS) as pool:
        for part in pool.map(
            lambda key: _draft_from_first_usable(prometheus, candidates[key], window), sorted(candidates)
        ):
            result.slos += part.slos
            result.notes += part.notes
    return result


def _traffic_of(
    prometheus: Prometheus, family: RequestMetrics, window: int, ours: Mapping[str, str]
) -> Iterator[NamespaceTraffic]:
    labels = ",".join(["cluster", *family.namespaces, *family.outcomes])
    # A series without the label is ours too: Prometheus adds its external labels only on the way out.
    here = [f"{label}=~{json.dumps(re.escape(value) + '|')}" for label, value in ours.items()]
    only = ",".join(filter(None, [family.only, *here]))
    rates = prometheus.query(f"sum by ({labels}) (rate({family.counter}{{{only}}}[{window}s]))")
    groups: dict[tuple[str, str, str], list[Series]] = defaultdict(list)
    for series in rates:
        label, outcome = (_first_of(names, series) for names in (family.namespaces, family.outcomes))
        if label and outcome and math.isfinite(series.value):
            groups[series.labels[label], label, outcome].append(series)
    for (namespace, label, outcome), group in groups.items():
        # An exporter's own namespace must not take in the applications that it reports on.
        outranking = takewhile(label.__ne__, family.namespaces)
        beside = [series for series in rates if series.labels.get(label) == namespace]
        unset = [f'{other}=""' for other in outranking if any(other in series.labels for series in beside)]
        matchers = ",".join(filter(None, [f'{label}="{namespace}"', *unset, only]))
        # Nor may a library that spells the status differently count as all failures, or as none.
        if any(_first_of(family.outcomes, series) not in ("", outcome) for series in beside):
            matchers += f',{outcome}!=""'
        clusters = {series.labels.get("cluster") for series in group}
        yield NamespaceTraffic(
            family, namespace, matchers, outcome, sum(series.value for series in group), len(clusters)
        )


def _first_of(labels: tuple[str, ...], series: Series) -> str:
    return next((label for label in labels if label in series.labels), "")


def _draft_from_first_usable(prometheus: Prometheus, candidates: list[NamespaceTraffic], window: int) -> DraftedSlos:
    """Drafts SLOs from the first candidate that has enough traffic and whose query returns a number."""
    notes = []
    for traffic in candidates:
        left_out = f"{traffic.namespace} gets no SLO from {traffic.family.counter}"
        if traffic.clusters > 1:
            notes.append(f"{left_out}: its series have several values of `cluster`, so name yours with --label")
        elif traffic.per_second * window < FEWEST_REQUESTS:
            notes.append(f"{left_out}: it counted under {FEWEST_REQUESTS} requests in the last {window} s")
        else:
            try:
                if errors := _errors(prometheus, traffic, window):
                    others = [_latency(prometheus, traffic, window), *_small_services(prometheus, traffic, window)]
                    return DraftedSlos([errors, *filter(None, others)])
                notes.append(f"{left_out}: its query returned no number")
            except TelemetryError as error:
                notes.append(f"{left_out}: {error}")
    return DraftedSlos(notes=notes)


def _small_services(prometheus: Prometheus, traffic: NamespaceTraffic, window: int) -> Iterator[DraftedSlo]:
    """An SLO for each service that could fail unseen in its namespace's sum."""
    rates = f"rate({traffic.family.counter}{{{traffic.matchers}}}[{window}s])"
    rows = prometheus.query(f"sum by ({','.join(SERVICE_LABELS)}) ({rates})")
    label = next((label for label in SERVICE_LABELS if len({row.labels.get(label) for row in rows}) > 1), "")
    per_second: dict[str, float] = defaultdict(float)
    for row in rows:
        per_second[row.labels.get(label, "")] += row.value
    small = [
        name for name, rate in per_second.items() if FEWEST_REQUESTS / window <= rate < SMALL_SHARE * traffic.per_second
    ]
    for name in sorted(name for name in small if re.fullmatch(r"[-\w./]+", name))[:MOST_SMALL]:
        own = replace(traffic, matchers=f'{traffic.matchers},{label}="{name}"', per_second=per_second[name])
        if drafted := _errors(prometheus, own, window, may_idle=True):
            changes = {"name": f"{drafted.slo.name}-of-{name}", "max": MAX_ERRORS_OF_SMALL}
            yield replace(drafted, slo=drafted.slo.model_copy(update=changes))


def _errors(
    prometheus: Prometheus, traffic: NamespaceTraffic, window: int, may_idle: bool = False
) -> DraftedSlo | None:
    """Drafts an SLO on the error ratio.

    With `may_idle`, no traffic counts as healthy. The namespace's own SLO notices if all requests stop.
    """
    family = traffic.family
    failed = f"sum(rate({family.counter}{{{traffic.matchers},{traffic.outcome}{family.failed}}}[{window}s]))"
    # A series of failures does not exist until the first one.
    total = f"sum(rate({family.counter}{{{traffic.matchers}}}[{window}s]))"
    query = f"({failed} or vector(0)) / " + (f"clamp_min({total}, 1e-9)" if may_idle else total)
    if (value := _number(prometheus, query)) is None:
        return None
    slo = Slo(name=f"{family.layer}-errors", namespace=traffic.namespace, query=query, max=MAX_ERRORS)
    return DraftedSlo(
        slo, value, f"share of {traffic.per_second:.3g} requests a second that fail, from {family.source}"
    )


def _latency(prometheus: Prometheus, traffic: NamespaceTraffic, window: int) -> DraftedSlo | None:
    family = traffic.family
    buckets = f"sum by (le) (rate({family.histogram}_bucket{{{traffic.matchers}}}[{window}s]))"
    query = f"histogram_quantile(0.95, {buckets})" + (f" / {family.per_second}" if family.per_second > 1 else "")
    if (value := _number(prometheus, query)) is None:
        return None
    limit = max(LOWEST_LATENCY_LIMIT, float(f"{LATENCY_HEADROOM * value:.2g}"))
    # A quantile never exceeds the highest finite bucket, so a limit above that could never be broken.
    bounds = [float(series.labels.get("le", "inf")) / family.per_second for series in prometheus.query(buckets)]
    if not any(limit < bound < math.inf for bound in bounds):
        return None
    slo = Slo(name=f"{family.layer}-latency", namespace=traffic.namespace, query=query, max=limit)
    return DraftedSlo(slo, value, f"seconds within which 95% of requests end, from {family.source}")


def _number(prometheus: Prometheus, query: str) -> float | None:
    return next((series.value for series in prometheus.query(query) if math.isfinite(series.value)), None)
