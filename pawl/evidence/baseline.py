"""The baseline: the signals that a change is judged against, measured before the first write.

It is stored with the transaction. `verifier.take_baseline` reads the signals, and `baseline_for` builds it from them.
"""

import statistics
from collections.abc import Iterable, Iterator, Sequence

from pawl.config import Timing
from pawl.domain.diff import read
from pawl.domain.objects import Json, Ref, Value, epoch_seconds
from pawl.domain.plans import DryRun, ModelCheck, Write
from pawl.domain.signals import OUTLAST, Reading, SignalBaseline, SignalKind, Trend, Weights, severity
from pawl.evidence.affected_signals import Reach, curable_signals
from pawl.evidence.call_baseline import CallBaseline, Caller
from pawl.evidence.capacity import Expectations, capacity_readings
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.evidence import Evidence
from pawl.evidence.expectations import expectations
from pawl.evidence.health import health_of, kinds_behind_health
from pawl.evidence.history import earlier_versions_of
from pawl.evidence.metrics import Metrics
from pawl.evidence.networking import mismatched_ports, routes_to_pods, serving_behind
from pawl.evidence.pod_warnings import pod_warnings_of
from pawl.evidence.pods import BACK_OFF_RESET, Crash, condition_of, crashes_of, created_at, is_leaving, is_ready
from pawl.evidence.references import what_a_new_pod_lacks
from pawl.evidence.workloads import StartAllowance, live_pods_of, status_of, time_to_start, wanted_replicas

A_DAY = 86_400


class Baseline(Value):
    """Every signal that a change can affect, as it was before the first write."""

    taken_at: float
    expected: Expectations
    baselines: dict[str, SignalBaseline]
    traffic: dict[str, float] = {}
    """The usual rate of requests behind each query."""
    reach: Reach = Reach(everywhere=True)
    doubtful_ports: list[Ref] = []
    """The Services for which a check asks only whether anything listens."""
    model_checks: list[ModelCheck] = []
    least_time: float = 0
    """Seconds from the landing until a gain can be certain: the dependents' back-off, the scrapes and the hold."""
    callers: list[Caller] = []
    """The pod owners whose logs are followed."""
    caveats: list[str] = []
    """What their logs cannot show."""
    mid_rollout: dict[str, int] = {}
    """The changed workloads whose rollout had neither finished nor failed yet, each with its serving pods."""
    elsewhere: dict[str, "Baseline"] = {}
    """The baseline of each namespace whose calls to this one fail. Its signals are among `baselines` too."""

    @property
    def readings(self) -> list[Reading]:
        return [base.reading for base in self.baselines.values()]

    @property
    def symptoms(self) -> list[SignalBaseline]:
        """The violated signals that the plan could cure."""
        return [base for base in self.baselines.values() if base.is_symptom]

    @property
    def proposed_for(self) -> list[str]:
        """The keys of the symptoms that the plan most surely targets. An inferred check may never have passed."""
        readings = [symptom.reading for symptom in self.symptoms]
        sure = [reading for reading in readings if not reading.inferred] or readings
        return [reading.key for reading in [reading for reading in sure if reading.subject] or sure]

    @property
    def unrelated_alerts(self) -> set[str]:
        """The alerts that the change has no bearing on. One about a changed object is always related."""
        others = [b.reading for b in self.baselines.values() if b.reading.alert and not b.own]
        return {r.key for r in others if not (r.subject in self.reach.changed if r.subject else r.counts_requests)}

    def severity(self, readings: Iterable[Reading], weights: Weights) -> float:
        """The symptom score. Where only inferred checks show the fault, each failing Service counts as unavailable."""
        readings, keys = list(readings), self.proposed_for
        failing = {each.subject for each in readings if each.inferred and each.violated and each.key in keys}
        return round(severity(readings, weights) + weights.capacity * len(failing), 2)

    def with_callers(self, calls: CallBaseline) -> "Baseline":
        """This baseline, which was built with `calls.metrics`, plus what it takes to follow their logs."""
        details = {"baselines": calls.applied_to(self.baselines), "callers": calls.callers, "caveats": calls.caveats}
        return self.model_copy(update=details)

    def with_elsewhere(self, namespace: str, other: "Baseline") -> "Baseline":
        """This baseline, plus that of a namespace whose calls to this one fail."""
        return self.model_copy(
            update={
                "baselines": self.baselines | in_namespace(other.baselines, namespace),
                "elsewhere": {**self.elsewhere, namespace: other},
                "least_time": max(self.least_time, other.least_time),
                "caveats": [*self.caveats, *other.caveats],
            }
        )

    def extended(self, other: "Baseline") -> "Baseline":
        """This baseline, plus what a further plan can affect and the symptoms that it could cure."""
        baselines = other.baselines | self.baselines
        for key in self.baselines.keys() & other.baselines.keys():
            baselines[key] = baselines[key].model_copy(update={"own": baselines[key].own or other.baselines[key].own})
        return self.model_copy(
            update={
                "baselines": baselines,
                "expected": self.expected.joined(other.expected),
                "reach": self.reach.joined(other.reach),
                "mid_rollout": other.mid_rollout | self.mid_rollout,
                "elsewhere": other.elsewhere
                | {name: each.extended(other.elsewhere.get(name, each)) for name, each in self.elsewhere.items()},
                "doubtful_ports": [*self.doubtful_ports, *other.doubtful_ports],
                "model_checks": [*other.model_checks, *self.model_checks],
                "callers": list({caller.ref: caller for caller in (*other.callers, *self.callers)}.values()),
            }
        )


def in_namespace(baselines: dict[str, SignalBaseline], namespace: str) -> dict[str, SignalBaseline]:
    """That namespace's baselines, as they are named among those of another."""
    named = [base.model_copy(update={"reading": base.reading.in_namespace(namespace)}) for base in baselines.values()]
    return {base.reading.key: base for base in named}


def baseline_for(evidence: Evidence, metrics: Metrics, preview: DryRun, timing: Timing) -> Baseline:
    """Builds the baseline for a dry run's writes from the evidence and freshly read metrics."""
    view, reach, needed = evidence.view, Reach.of(evidence, preview), expectations(evidence)
    shrunk = {write.target: write for write in preview.writes if _removes_pods(write)}
    checked = {r.subject for r in metrics.readings.values() if r.kind is SignalKind.CHECK and r.value is not None}
    landing_time = min(max(step.lands_in for step in preview.steps), timing.deadline / 2)
    expected = _expected(evidence, needed, reach, shrunk, checked, landing_time)
    measured = [r for r in metrics.readings.values() if _is_watched(r)]
    readings = [*capacity_readings(view, expected), *measured]
    slow = {r.key for r in measured if r.lag > (timing.deadline - timing.hold) / 2}
    own = curable_signals(evidence, metrics, preview, reach, needed, readings, set(shrunk)) - slow
    baselines = [
        SignalBaseline.of(r, evidence.past_of(r.key), r.key in own, metrics.trends.get(r.key)) for r in readings
    ]
    symptoms = [base for base in baselines if base.is_symptom]
    crashes = [crash for pod in _pods_of(symptoms, view) for crash in crashes_of(pod, view.taken_at)]
    hold, age = _hold(symptoms, crashes, timing), _fault_age(symptoms, view)

    def timed(base: SignalBaseline) -> SignalBaseline:
        reading, is_slow = base.reading, base.reading.key in slow
        behind = bool(symptoms and reading.interval) and (is_slow or age < reading.lag)
        return base.model_copy(update={"hold": hold, "slow": is_slow, "behind": behind})

    waiting = [b for b in symptoms if b.reading.subject not in reach.changed]
    back_offs = [crash.back_off for pod in _pods_of(waiting, view) for crash in crashes_of(pod, view.taken_at)]
    lags = [b.reading.lag for b in symptoms if b.reading.interval]
    statuses = {str(Ref.of(w)): status_of(view, w) for w in view.workloads if Ref.of(w) in reach.changed}
    return Baseline(
        taken_at=view.taken_at,
        expected=expected,
        baselines={base.reading.key: timed(base) for base in baselines},
        traffic=_usual_traffic(evidence, metrics, own),
        reach=reach,
        doubtful_ports=doubtful_ports(view, reach, preview),
        model_checks=preview.plan.checks,
        least_time=max(back_offs, default=0) + max(lags, default=0) + max(hold, timing.hold),
        mid_rollout={name: each.serving for name, each in statuses.items() if each.rolling and not each.problems},
    )


def doubtful_ports(view: ClusterState, reach: Reach, preview: DryRun) -> list[Ref]:
    """The Services whose target ports the change sets, or whose pods do not declare them."""
    patched = {write.target for write in preview.writes for change in write.changes if "ports" in change.path}
    services = [ref for ref in reach.changed if ref.group_kind == "Service" and ref in view.objects]
    return [ref for ref in services if ref in patched or mismatched_ports(view, view.objects[ref])]


def _is_watched(reading: Reading) -> bool:
    if reading.inferred:
        return reading.value is not None
    return reading.violated or not reading.alert


def _expected(
    evidence: Evidence,
    needed: Expectations,
    reach: Reach,
    shrunk: dict[Ref, Write],
    checked: set[Ref | None],
    landing_time: float,
) -> Expectations:
    view = evidence.view
    replicas = [
        (ref, _fewest_replicas(evidence, view.objects[ref]) if ref in shrunk else wanted)
        for ref, wanted in needed.replicas
        if reach.covers(ref)
    ]
    # A dependent's Service adds nothing to the dependent's own signal.
    services = [s for s in view.all("Service") if Ref.of(s) in reach.changed]
    working = [s for s in services if routes_to_pods(s) and serving_behind(view, s)]
    # Declared ports are only a hint of what pods serve, so they are ignored where requests are measured.
    unmeasured = [] if evidence.metric_symptoms else [s for s in working if Ref.of(s) not in checked]
    changed = [w for w in view.workloads if Ref.of(w) in reach.changed]
    health = [(ref, loss) for ref, loss in needed.health if reach.covers(ref)]
    next_pods = list(filter(reach.covers, needed.next_pods))
    lacking = [each.target for ref in next_pods for each in what_a_new_pod_lacks(view.objects[ref], view)]
    judged = [view.objects[ref] for ref in (*dict(health), *filter(reach.covers, needed.endpoints))]
    kinds = {kind for obj in judged for kind in kinds_behind_health(view, obj)}
    absent = [each.target for obj in judged for each in health_of(view, obj).broken if not each.part]
    return Expectations(
        replicas=replicas,
        endpoints=list(dict.fromkeys([*filter(reach.covers, needed.endpoints), *map(Ref.of, working)])),
        ports=[Ref.of(service) for service in unmeasured if not mismatched_ports(view, service)],
        new_pods=dict(_already_in_doubt(view))
        | {
            str(Ref.of(w)): StartAllowance(since=view.taken_at, time_to_start=min(time_to_start(view, w), landing_time))
            for w in changed
        },
        health=health,
        with_pods=list(filter(reach.covers, needed.with_pods)),
        next_pods=next_pods,
        kinds=sorted(kinds | {each.group_kind for each in lacking} - {"Secret"}),
        absent=[*absent, *filter(view.lacks, lacking)],
    )


def _already_in_doubt(view: ClusterState) -> Iterator[tuple[str, StartAllowance]]:
    """The workloads whose starting pods have a warning before the write, each with time enough for any transaction.

    If their own time ran out meanwhile, that would look like harm. A crash or the loss of a serving pod still is.
    """
    for workload in view.workloads:
        status, starting = status_of(view, workload), [p for p in live_pods_of(view, workload) if not is_ready(p)]
        if starting and status.rolling and not status.problems and pod_warnings_of(view, workload):
            yield str(Ref.of(workload)), StartAllowance(since=min(map(created_at, starting)), time_to_start=A_DAY)


def _removes_pods(write: Write) -> bool:
    """A custom resource may leave its count out, and then has one pod."""
    counts = [(change.old, change.new) for change in write.changes if change.path == ("spec", "replicas")]
    return any((1 if new is None else new) < (1 if old is None else old) for old, new in counts)


def _fewest_replicas(evidence: Evidence, workload: Json) -> int:
    """How few pods a workload may be left with, without that alone being harm."""
    view = evidence.view
    services = view.services_of(workload)
    others = [[w for w in view.workloads_behind(s) if w is not workload and wanted_replicas(w)] for s in services]
    if services and all(others):
        return 0
    declared = [
        read(earlier_version.obj, ("spec", "replicas"))
        for earlier_version in earlier_versions_of(workload, evidence.history)
    ]
    return min([wanted_replicas(workload), *[count for count in declared if isinstance(count, int) and count][:1]])


def _hold(symptoms: Sequence[SignalBaseline], crashes: Sequence[Crash], timing: Timing) -> float:
    """Seconds that a cure has to last: longer than a crashing container's last run, and than the gap between bursts."""

    def longest_gap(trend: Trend) -> float:
        # One gap that is too long to wait out is more likely the calm between two incidents than a rhythm.
        if trend.gaps and OUTLAST * trend.gaps[0] > timing.deadline / 2:
            return max(trend.gaps[1:], default=0)
        return max(trend.gaps, default=0)

    # If another container is in a crash loop, a long last run only means that this one met the fault later.
    lives = [crash.life for crash in crashes if crash.life < BACK_OFF_RESET] or [crash.life for crash in crashes]
    return OUTLAST * max([0, *lives, *(longest_gap(symptom.trend) for symptom in symptoms)])


def _fault_age(symptoms: Sequence[SignalBaseline], view: ClusterState) -> float:
    """For how many seconds the fault is known to have lasted."""
    unready = [condition_of(pod, "Ready") for pod in _pods_of(symptoms, view) if not is_ready(pod)]
    turned = [view.taken_at - epoch_seconds(at) for each in unready if (at := each.get("lastTransitionTime"))]
    return max([0, *turned, *(symptom.trend.lasted for symptom in symptoms)])


def _pods_of(symptoms: Sequence[SignalBaseline], view: ClusterState) -> Iterator[Json]:
    subjects = {symptom.reading.subject for symptom in symptoms if symptom.reading.kind is SignalKind.CAPACITY}
    owners = (view.objects[ref] for ref in subjects if ref in view.objects and ref)
    return (pod for owner in owners for pod in view.pods_of(owner) if not is_leaving(pod))


def _usual_traffic(evidence: Evidence, metrics: Metrics, own: set[str]) -> dict[str, float]:
    """The usual request rate of each curable signal, discounting both an idle moment and a storm of retries."""
    usual = {}
    for signal in metrics.signal_queries:
        key, watched = signal.key, list(filter(signal.gives, own))
        seen = [m.traffic[key].windowed for m in (*evidence.past, metrics) if key in m.traffic]
        if watched and any(seen):
            hourly = sum(metrics.trends[each].rate for each in watched if each in metrics.trends)
            usual[key] = min(filter(None, [statistics.median(filter(None, seen)), hourly]))
    return usual
