"""Each pod's share of failed requests, now and before the symptoms, from whatever counters it exports."""

import json
import math
import re
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from pawl.domain.objects import Ref
from pawl.evidence.alert_attribution import POD_LABELS
from pawl.evidence.cluster_state import ClusterState
from pawl.tools.prometheus import Prometheus, Series

COUNTERS = r".*(request|response|handled|call).*_(total|count)"
OUTCOME_LABELS = ("code", "status", "status_code", "response_code", "http_response_status_code", "grpc_code")
MAX_COUNTERS = 4
RISE = 0.1
_FAILED = re.compile(r"5(\d\d|xx)|error|fail\w*|internal|unavailable|unknown|deadline_?exceeded", re.IGNORECASE)
_OUTGOING = re.compile(r"client|outbound|outgoing|upstream|promhttp")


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
    ours = [f"{label}=~{json.dumps(re.escape(value) + '|')}" for label, value in cluster.items()]
    here, window = ",".join([f'namespace="{view.namespace}"', *ours]), math.ceil(max(10, 4 * scrape))
    listing = " or ".join(f'{{__name__=~"{COUNTERS}",{here},{label}!=""}}' for label in OUTCOME_LABELS)
    names = sorted(series.labels["__name__"] for series in prometheus.query(f"count by (__name__) ({listing})"))
    counters = [name for name in names if re.fullmatch(r"[\w:]+", name) and not _OUTGOING.search(name)][:MAX_COUNTERS]

    def rates_of(counter: str) -> list[ErrorRate]:
        query = f"sum by ({','.join([*POD_LABELS, *OUTCOME_LABELS])}) (rate({counter}{{{here}}}[{window}s]))"
        now, past = prometheus.query(query), prometheus.query(query, onset - window) if onset else []
        return [
            ErrorRate(pod.name, Ref.of(w), counter, share, _share(s for s in past if _is_of(s, Ref.of(w))))
            for w in view.workloads
            for pod in map(Ref.of, view.pods_of(w))
            if (share := _share(series for series in now if _pod(series) == pod.name)) is not None
        ]

    with ThreadPoolExecutor(MAX_COUNTERS) as pool:
        rates = sorted((rate for found in pool.map(rates_of, counters) for rate in found), key=lambda r: r.now)
    return list(reversed({rate.pod: rate for rate in rates}.values()))


def _pod(series: Series) -> str:
    return next((series.labels[label] for label in POD_LABELS if label in series.labels), "")


def _is_of(series: Series, workload: Ref) -> bool:
    """Whether the series is from a pod of this workload. It goes by name, because the pod may be gone."""
    return workload.name in (_pod(series).rsplit("-", suffixes)[0] for suffixes in (1, 2))


def _share(answer: Iterable[Series]) -> float | None:
    counted = [series for series in answer if math.isfinite(series.value)]
    failed = [s for s in counted if any(_FAILED.fullmatch(s.labels.get(label, "")) for label in OUTCOME_LABELS)]
    total = sum(series.value for series in counted)
    return sum(series.value for series in failed) / total if total else None
