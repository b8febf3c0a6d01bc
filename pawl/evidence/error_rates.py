"""Each pod's share of failed requests, now and before the symptoms, from whatever counters it exports."""

import math
import re
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from pawl.domain.errors import TelemetryError
from pawl.domain.objects import Ref, name_of
from pawl.evidence.alert_attribution import POD_LABELS
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.promql import label_name, quoted, unless_another
from pawl.evidence.signal_queries import is_a_bad_query
from pawl.tools.prometheus import Prometheus, Series

COUNTERS = r".*(request|response|handled|call).*_(total|count)"
HISTOGRAMS = r".*(request|response|server).*duration(_seconds|_milliseconds)?"
OUTCOME_LABELS = ("code", "status", "status_code", "response_code", "http_response_status_code", "grpc_code")
MAX_COUNTERS = 4
RISE = 0.1
_FAILED = re.compile(r"5(\d\d|xx)|error|fail\w*|internal|unavailable|unknown|deadline_?exceeded", re.IGNORECASE)
_OUTGOING = re.compile(r"client|outbound|outgoing|upstream|promhttp")


@dataclass(frozen=True)
class Naming:
    """The labels under which a way of collecting metrics gives a series's namespace, pod and outcome."""

    namespace: str
    pods: tuple[str, ...]
    outcomes: tuple[str, ...]

    def pod_of(self, series: Series) -> str:
        return next((series.labels[label] for label in self.pods if label in series.labels), "")


NAMINGS = (
    Naming("namespace", POD_LABELS, OUTCOME_LABELS),
    Naming("kubernetes_namespace", POD_LABELS, OUTCOME_LABELS),
    Naming("k8s_namespace_name", ("k8s_pod_name",), OUTCOME_LABELS),
    Naming("k8s.namespace.name", ("k8s.pod.name",), ("http.response.status_code", "http.status_code")),
)
_OUTCOMES = {label for naming in NAMINGS for label in naming.outcomes}


@dataclass(frozen=True)
class ErrorRate:
    pod: str
    workload: Ref
    counter: str
    now: float
    before: float | None
    """The whole workload's share, since the pod may be new. None without traffic, or if the onset is unknown."""

    @property
    def has_risen(self) -> bool:
        return self.now >= (self.before or 0) + RISE

    def __str__(self) -> str:
        past = "no earlier rate is known" if self.before is None else f"{self.before:.0%} did before the symptoms"
        return f"{self.now:.0%} of the requests to pod/{self.pod} fail, and {past} (from {self.counter})"


def read_error_rates(
    prometheus: Prometheus, view: ClusterState, scrape: float, onset: float | None, cluster: Mapping[str, str]
) -> list[ErrorRate]:
    """The error rate of each pod with traffic, worst first. `cluster` holds this cluster's labels, if any."""
    ours, window = [unless_another(label, value) for label, value in cluster.items()], math.ceil(max(10, 4 * scrape))
    for naming in NAMINGS:
        here = ",".join([f"{label_name(naming.namespace)}={quoted(view.namespace)}", *ours])
        if counters := _counters(prometheus, naming, here):
            break

    def rates_of(counter: str) -> list[ErrorRate]:
        by = ",".join(map(label_name, [*naming.pods, *naming.outcomes]))
        query = f"sum by ({by}) (rate({{__name__={quoted(counter)},{here}}}[{window}s]))"
        now: dict[str, list[Series]] = {}
        past: dict[str, list[Series]] = {}
        for series in _counted(counter, prometheus.query(query)):
            now.setdefault(naming.pod_of(series), []).append(series)
        for series in _counted(counter, prometheus.query(query, onset - window) if onset else []):
            # By name, because the pod may be gone.
            for stem in {naming.pod_of(series).rsplit("-", suffixes)[0] for suffixes in (1, 2)}:
                past.setdefault(stem, []).append(series)
        before = {stem: _share(answer) for stem, answer in past.items()}
        return [
            ErrorRate(name_of(pod), Ref.of(workload), counter, share, before.get(name_of(workload)))
            for workload in view.workloads
            for pod in view.pods_of(workload)
            if (share := _share(now.get(name_of(pod), []))) is not None
        ]

    with ThreadPoolExecutor(MAX_COUNTERS) as pool:
        rates = sorted((rate for found in pool.map(rates_of, counters) for rate in found), key=lambda r: r.now)
    return list(reversed({rate.pod: rate for rate in rates}.values()))


def _counters(prometheus: Prometheus, naming: Naming, here: str) -> list[str]:
    """The metrics that count answered requests by their outcome."""
    selectors = (f'{{__name__=~"{COUNTERS}|{HISTOGRAMS}",{here},{label_name(each)}!=""}}' for each in naming.outcomes)
    try:
        listed = prometheus.query(f"count by (__name__) ({' or '.join(selectors)})")
    except TelemetryError as error:
        if "." in naming.namespace and is_a_bad_query(error):
            return []  # A server from before Prometheus 3 has no such names.
        raise
    names = {series.labels["__name__"] for series in listed}
    return sorted(name for name in names if not _OUTGOING.search(name) and f"{name}_count" not in names)[:MAX_COUNTERS]


def _counted(metric: str, answer: list[Series]) -> list[Series]:
    """A duration counts requests only if it is a native histogram."""
    return [series for series in answer if series.count is not None or re.fullmatch(COUNTERS, metric)]


def _share(answer: Iterable[Series]) -> float | None:
    counted = [series for series in answer if math.isfinite(series.events)]
    failed = [s for s in counted if any(_FAILED.fullmatch(s.labels.get(label, "")) for label in _OUTCOMES)]
    total = sum(series.events for series in counted)
    return sum(series.events for series in failed) / total if total else None
