"""What a change will be measured against. It is fixed before the first write, and stored with the transaction."""

import statistics

from pawl.domain.fields import read
from pawl.domain.objects import WORKLOAD_KINDS, Json, Ref, Value
from pawl.domain.plans import Preview, Write
from pawl.domain.signals import Baseline, Kind, Reading
from pawl.sensing.capacity import Expectations, capacity_readings, mismatched_ports, routes_to_pods, serving_behind
from pawl.sensing.evidence import Evidence
from pawl.sensing.history import formers_of
from pawl.sensing.needs import expectations
from pawl.sensing.telemetry import Metrics
from pawl.sensing.workloads import wanted_replicas

TRAFFIC_LOST = 0.9
"""Traffic has vanished once this share of it is gone."""


class Yardstick(Value):
    taken_at: float
    expected: Expectations
    baselines: dict[str, Baseline]
    traffic: dict[str, float] = {}
    """The usual rate of requests behind each query."""
    left_out: list[str] = []

    @property
    def readings(self) -> list[Reading]:
        return [baseline.reading for baseline in self.baselines.values()]

    def extended(self, other: "Yardstick") -> "Yardstick":
        """The same baselines, with the symptoms that a further plan could cure."""
        own = {key for key, baseline in other.baselines.items() if baseline.own}
        baselines = {k: b.model_copy(update={"own": b.own or k in own}) for k, b in self.baselines.items()}
        return self.model_copy(update={"baselines": baselines})


def yardstick_for(evidence: Evidence, metrics: Metrics, preview: Preview, longest_lookback: float) -> Yardstick:
    shrunk = {write.target: write for write in preview.writes if _removes_pods(write)}
    expected = _expected(evidence, shrunk)
    measured = [r for r in metrics.readings.values() if r.kind is Kind.SLO or r.violated or not r.alert]
    readings = [*capacity_readings(evidence.view, expected), *(r for r in measured if r.lookback <= longest_lookback)]
    own = _own(evidence, preview, readings, set(shrunk))
    baselines = {r.key: Baseline.of(r, evidence.past_of(r.key), r.key in own) for r in readings}
    # A moment without traffic, as before the first scrape, must not switch off the watch on it.
    rates = {
        key: [
            m.traffic[key].windowed for m in (*evidence.past, metrics) if key in m.traffic and m.traffic[key].windowed
        ]
        for key in metrics.traffic
        if any(own_key == key or own_key.startswith(f"{key} on ") for own_key in own)
    }
    traffic = {key: statistics.median(seen) for key, seen in rates.items() if seen}
    left_out = [r.key for r in measured if r.key not in baselines]
    return Yardstick(
        taken_at=evidence.view.taken_at, expected=expected, baselines=baselines, traffic=traffic, left_out=left_out
    )


def _expected(evidence: Evidence, shrunk: dict[Ref, Write]) -> Expectations:
    view, needed = evidence.view, expectations(evidence)
    replicas = [
        (ref, _floor(evidence, view.objects[ref]) if ref in shrunk else wanted) for ref, wanted in needed.replicas
    ]
    working = [s for s in view.all("Service") if routes_to_pods(s) and serving_behind(view, s)]
    # What pods declare is only a hint of what they serve, so it is not asked where requests are measured.
    matching = [] if evidence.metric_symptoms else [s for s in working if not mismatched_ports(view, s)]
    return Expectations(
        replicas=replicas,
        endpoints=[*needed.endpoints, *map(Ref.of, working)],
        ports=[*needed.ports, *map(Ref.of, matching)],
    )


def _removes_pods(write: Write) -> bool:
    return any(change.path == ("spec", "replicas") and change.new < change.old for change in write.changes)


def _floor(evidence: Evidence, workload: Json) -> int:
    """How few pods a workload may be left with, without that alone being harm."""
    view = evidence.view
    services = view.services_of(workload)
    others = [[w for w in view.workloads_behind(s) if w is not workload and wanted_replicas(w)] for s in services]
    if services and all(others):
        return 0
    declared = [read(former.obj, ("spec", "replicas")) for former in formers_of(workload, evidence.snapshot)]
    return min([wanted_replicas(workload), *[count for count in declared if isinstance(count, int) and count][:1]])


def _own(evidence: Evidence, preview: Preview, readings: list[Reading], shrunk: set[Ref]) -> set[str]:
    targets = {step.call.target for step in preview.steps}
    behind = {ref for target in targets if target.kind == "Service" for ref in evidence.dependencies.direct(target)}
    reach = evidence.dependencies.affected_by({*targets, *behind})
    everywhere = any(target.kind not in (*WORKLOAD_KINDS, "Service", "ConfigMap") for target in targets)

    def could_cure(reading: Reading) -> bool:
        if reading.subject in shrunk:
            return False  # Its trouble would go with its pods, and that is no gain.
        if reading.subject is None:
            return reading.kind is Kind.SLO or reading.counts_requests
        return everywhere or reading.subject in reach

    own = [reading for reading in readings if could_cure(reading)]
    if preview.plan.causes and not any(reading.violated for reading in own):
        # The graph of calls is never complete. A diagnosis claims to explain the only alerts there are.
        own += [reading for reading in readings if reading.alert and reading.subject not in shrunk]
    return {reading.key for reading in own}
