"""Measures the baseline's signals every second while a change or its undo rolls out, and notes when it has landed."""

import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from pawl.domain.errors import ClusterError, TelemetryError
from pawl.domain.objects import Json, Ref, dig, epoch_seconds
from pawl.domain.plans import Step
from pawl.domain.signals import Reading, SignalBaseline, SignalKind
from pawl.domain.stats import SIGNIFICANT
from pawl.domain.verdict import Sample
from pawl.evidence.baseline import Baseline, in_namespace
from pawl.evidence.capacity import capacity_readings, key_of
from pawl.evidence.cluster_state import ClusterState, reread
from pawl.evidence.collector import Collector
from pawl.evidence.metrics import ALERT_LIST, Metrics, Telemetry
from pawl.evidence.references import pod_subjects
from pawl.evidence.runs import RUN_KINDS, has_ended_in_failure
from pawl.evidence.workloads import WorkloadStatus, is_draining, status_of
from pawl.transaction.call_sampler import CallSampler

SLOW_ANSWER = 5
"""Seconds after which the API server counts as stalled, if that is also ten times its quickest answer."""
ASK_EVERY = 2
NODES_ASKED = 5


class StallDetector:
    """Detects that the API server, a node or Prometheus's scrapes have stalled, which is not the change's fault."""

    def __init__(self, collector: Collector, baseline: Baseline) -> None:
        self._collector, self._baseline = collector, baseline
        self._quickest, self._asked_at, self._found = math.inf, -math.inf, ""

    def find(self, view: ClusterState | None, took: float, all_is_well: bool) -> str:
        """What has stalled, or "". `took` is the seconds that the API server needed to give `view`, or to fail."""
        self._quickest = min(self._quickest, took)
        if took > max(SLOW_ANSWER, 10 * self._quickest):
            return f"the API server took {took:.0f} s to answer"
        if view is None or all_is_well:
            return ""
        if time.monotonic() - self._asked_at > ASK_EVERY:
            self._asked_at, self._found = time.monotonic(), self._on_nodes(view) or self._in_scrapes(view)
        return self._found

    def _on_nodes(self, view: ClusterState) -> str:
        reach = self._baseline.reach
        pods = [pod for w in pod_subjects(view) if reach.covers(Ref.of(w)) for pod in view.pods_of(w)]
        names = dict.fromkeys(name for pod in pods if (name := pod["spec"].get("nodeName")))
        for ref in [Ref(kind="Node", name=name) for name in names][:NODES_ASKED]:
            try:
                node = None if ref in reach.changed else self._collector.kube.get(ref)
            except ClusterError:
                return ""  # Without proof of a stall, harm counts against the change.
            for condition in dig(node, "status", "conditions", default=[]):
                kind, status, turned = condition["type"], condition["status"], condition.get("lastTransitionTime")
                is_bad = status != "True" if kind == "Ready" else kind.endswith("Pressure") and status == "True"
                if is_bad and turned and epoch_seconds(turned) > self._baseline.taken_at:
                    return f"{ref} has turned {kind}={status}"
        return ""

    def _in_scrapes(self, view: ClusterState) -> str:
        try:
            return self._collector.telemetry.scrapes.stall_outside(view.namespace) if self._collector.telemetry else ""
        except TelemetryError:
            return ""  # The same error leaves Prometheus's signals without data, and is reported there.


TRAFFIC_LOST = 0.9
"""Traffic has vanished once this share of it is gone."""


@dataclass(frozen=True)
class Measurement:
    view: ClusterState | None
    readings: dict[str, Reading]
    """A signal that cannot be read is left out, and the verdict treats it as missing."""
    stall: str


class Sampler:
    """Measures the baseline's signals again on each call, while a change or its undo is in the cluster."""

    def __init__(
        self,
        collector: Collector,
        namespace: str,
        baseline: Baseline,
        last_busy: dict[str, float],
        undone: bool = False,
    ) -> None:
        """`last_busy` records when each signal last had its usual traffic.

        A transaction's samplers share it, so that traffic lost during the change still counts as lost after the undo.
        """
        self._collector, self.baseline, self._stalls = collector, baseline, StallDetector(collector, baseline)
        self._last_view = ClusterState(namespace, {}, listed=frozenset(), absent=frozenset(baseline.expected.absent))
        self.baselines, self.reach = dict(baseline.baselines), baseline.reach
        # An alert can name its workload through an autoscaler.
        self._kinds = [*baseline.expected.kinds, *(["HorizontalPodAutoscaler"] if collector.telemetry else [])]
        callers = [(caller, self.baselines[caller.key].reading) for caller in baseline.callers]
        self._calls = CallSampler(collector.kube, callers, time.time())
        self._looked_up: set[str] = set()
        self._last_busy, self._mid_rollout = last_busy, baseline.mid_rollout if undone else {}
        self._elsewhere = {
            name: Sampler(collector, name, each, last_busy, undone) for name, each in baseline.elsewhere.items()
        }
        self.gap = ""
        """Why the latest measurement is incomplete."""
        self.changed_by_others: set[Ref] = set()
        """The dependents that someone else has deployed or deleted meanwhile."""

    def measure(self, landed_at: float = math.inf) -> Measurement:
        """Reads every signal once. `landed_at` is when the change reached the pods, in seconds since the epoch."""
        self.gap, began = "", time.monotonic()
        try:
            view = self._last_view = reread(self._collector.kube, self._last_view, self._kinds)
        except ClusterError as error:
            self.gap, view = str(error), None
        took = time.monotonic() - began
        readings = self._capacity(view, landed_at) if view else []
        if self._last_view.objects:
            with ThreadPoolExecutor(2) as pool:
                checking = pool.submit(self._checks)
                following = pool.submit(lambda: self._calls.measure(view, self.changed_by_others) if view else [])
                readings += [*self._metrics(), *checking.result(), *following.result()]
            self.gap = self.gap or self._calls.gap
        for name, sampler in self._elsewhere.items():
            readings += [each.in_namespace(name) for each in sampler.measure(landed_at).readings.values()]
            self.baselines |= in_namespace(sampler.baselines, name)
            self.changed_by_others |= sampler.changed_by_others
            self.gap = self.gap or sampler.gap
        stall = self._stalls.find(view, took, all_is_well=not any(reading.violated for reading in readings))
        return Measurement(view, {reading.key: reading for reading in readings}, stall)

    def status_of(self, view: ClusterState, workload: Json) -> WorkloadStatus:
        return status_of(view, workload, self.baseline.expected.new_pods.get(str(Ref.of(workload))))

    def _own_baselines(self) -> dict[str, SignalBaseline]:
        """Without those of other namespaces, which have samplers of their own."""
        theirs = {key for name, each in self._elsewhere.items() for key in in_namespace(each.baselines, name)}
        return {key: base for key, base in self.baselines.items() if key not in theirs}

    def _capacity(self, view: ClusterState, landed_at: float) -> list[Reading]:
        expected, reach = self.baseline.expected, self.reach
        replicas, as_before = [], []
        for ref, wanted in expected.replicas:
            before, workload = self.baselines[key_of("capacity", ref)].reading, view.objects.get(ref)
            if reach.is_changed_by_another(ref, view):
                self.changed_by_others.add(ref)
            status = status_of(view, workload) if workload and ref not in reach.changed else None
            is_starting = status and status.rolling and not status.problems
            # An undo resumes the rollout that the change met. Its new pods may fail, as they would have anyway.
            had = self._mid_rollout.get(str(ref))
            is_resumed = workload and had is not None and status_of(view, workload).serving >= had
            # Harm or a cure that follows someone else's deploy is not this change's doing.
            if ref in self.changed_by_others or ((is_starting or is_resumed) and not before.violated):
                as_before.append(before)
            else:
                replicas.append((ref, reach.still_wanted(ref, wanted, view) or (wanted if before.violated else 0)))
        self.changed_by_others |= {ref for ref, _ in expected.health if reach.is_changed_by_another(ref, view)}
        health = [(ref, loss) for ref, loss in expected.health if ref not in self.changed_by_others]
        as_before += [
            self.baselines[key_of("health", r)].reading for r, _ in expected.health if r in self.changed_by_others
        ]
        still_ours = expected.model_copy(update={"replicas": replicas, "health": health})
        return [*as_before, *capacity_readings(view, still_ours, landed_at)]

    def _checks(self) -> list[Reading]:
        inferred = [b.reading.subject for b in self.baselines.values() if b.reading.inferred and b.reading.subject]
        doubtful, named = self.baseline.doubtful_ports, self.baseline.model_checks
        checks = self._collector.check(self._last_view, 1, inferred, doubtful, named)
        return [reading for key, reading in checks.readings.items() if key in self.baselines]

    def _metrics(self) -> list[Reading]:
        if (telemetry := self._collector.telemetry) is None:
            return []
        tracked = [base.reading for base in self._own_baselines().values() if base.reading.alert]
        try:
            metrics = telemetry.read(self._last_view, tracked, every_slo=self.reach.everywhere)
            self._add_late_baselines(telemetry, metrics)
        except TelemetryError as error:
            self.gap = str(error)
            return []
        return [*self._signals(metrics), *self._traffic(metrics)]

    def _add_late_baselines(self, telemetry: Telemetry, metrics: Metrics) -> None:
        """Gives a baseline to each new alert that was building up before the first write, so it is not harm."""
        late = [reading for reading in self._new_alerts(metrics) if reading.key not in self._looked_up]
        if not late:
            return
        signal_queries = [
            signal for signal in metrics.signal_queries if signal.alert_name in {reading.alert for reading in late}
        ]
        step = max(reading.interval for reading in late)
        moments = [self.baseline.taken_at - back * step for back in (1, 0)]
        past = [telemetry.read_at(self._last_view, signal_queries, at).readings for at in moments]
        for reading in late:
            self._looked_up.add(key := reading.key)
            then = [readings[key] for readings in past if key in readings and readings[key].value is not None]
            worst = max((value for r in then for value in (r.value, r.instant) if value is not None), default=None)
            # An alert about the original fault may lag behind it, as the other signals did.
            behind = any(base.behind for base in self.baselines.values())
            if worst is not None and worst > reading.limit:
                before = reading.model_copy(update={"value": max(worst, reading.instant or worst)})
                self.baselines[key] = SignalBaseline.of(before, then, own=False).model_copy(update={"behind": behind})
            elif behind:
                before = reading.model_copy(update={"value": reading.limit, "instant": None})
                self.baselines[key] = SignalBaseline.of(before, [], own=False).model_copy(update={"behind": True})

    def _new_alerts(self, metrics: Metrics) -> list[Reading]:
        new = [r for key, r in metrics.readings.items() if r.alert and r.violated and key not in self.baselines]
        return [reading for reading in new if self._is_within_reach(reading)]

    def _is_within_reach(self, reading: Reading) -> bool:
        """Whether the change could cause this alert.

        One that names no workload, such as a Job's, is unrelated unless it counts requests.
        """
        if reading.subject is None:
            return reading.counts_requests
        return self.reach.covers(reading.subject) and reading.subject not in self.changed_by_others

    def _signals(self, metrics: Metrics) -> list[Reading]:
        if metrics.readings[ALERT_LIST].value is None:
            return []
        own = self._own_baselines()
        scraped = {key: b for key, b in own.items() if b.reading.kind in (SignalKind.SLO, SignalKind.ALERT)}
        known = [self._present_reading(base, metrics.readings.get(key)) for key, base in scraped.items()]
        return [*filter(None, known), *self._new_alerts(metrics)]

    def _present_reading(self, base: SignalBaseline, now: Reading | None) -> Reading | None:
        """The present reading of a baseline's SLO or alert, allowing for an alert whose series has gone."""
        before = base.reading
        if before.alert and not base.own and not self._is_within_reach(before):
            return before
        if not before.alert or (now and (now.value is not None or base.own)):
            return now
        # An alert whose series went with its pods has not recovered.
        if now or not self._has_all_pods(before):
            return before.model_copy(update={"requests": None})
        return before.model_copy(
            update={"value": before.limit, "instant": before.limit, "summary": "", "requests": None}
        )

    def _has_all_pods(self, reading: Reading) -> bool:
        """Whether the reading's workload has all its pods serving."""
        view, expected = self._last_view, dict(self.baseline.expected.replicas)
        if reading.subject is None or reading.subject not in expected:
            return True
        workload = view.objects.get(reading.subject)
        wanted = self.reach.still_wanted(reading.subject, expected[reading.subject], view)
        return workload is not None and status_of(view, workload).serving >= max(1, wanted)

    def _traffic(self, metrics: Metrics) -> list[Reading]:
        """A reading for each signal whose traffic has vanished for longer than chance explains at its usual rate."""
        readings, at = [], time.monotonic()
        for signal in metrics.signal_queries:
            usual, now = self.baseline.traffic.get(signal.key), metrics.traffic.get(signal.key)
            if not (usual and now):
                continue
            lost = max(0, 1 - now.instant / usual)
            if lost <= TRAFFIC_LOST or signal.key not in self._last_busy:
                self._last_busy[signal.key] = at
            elif usual * (at - self._last_busy[signal.key] + signal.scrapes.shortest) > 2 * SIGNIFICANT:
                readings.append(
                    Reading(
                        key=f"traffic of {signal.key}",
                        kind=SignalKind.TRAFFIC,
                        summary=f"the traffic behind {signal.key} fell from {usual:.3g} to {now.instant:.3g} a second",
                        value=lost,
                        limit=TRAFFIC_LOST,
                        lag=signal.lag,
                        interval=signal.scrapes.longest,
                    )
                )
        return readings


SAMPLE_INTERVAL = 1.0


class LandingTracker:
    """Samples a change or an undo, and notes when it has landed: it has reached the pods, and the old ones are gone."""

    def __init__(self, sampler: Sampler, steps: list[Step], shows_arrival: Callable[[Sample], bool]) -> None:
        self._sampler, self._steps, self._shows_arrival = sampler, steps, shows_arrival
        self.started_at = time.monotonic()
        self.landed_at: float | None = None
        self.samples: list[Sample] = []
        self.view: ClusterState | None = None

    def sample(self, held: bool = False) -> Sample:
        """Waits for the next poll, and measures.

        `held` means that a Job is still running, so the clock has not started.
        """
        if self.samples:
            time.sleep(max(0, self.samples[-1].at + SAMPLE_INTERVAL - time.monotonic()))
        at = time.monotonic()
        self.started_at = at if held else self.started_at
        measured = self._sampler.measure(math.inf if self.landed_at is None else time.time() - at + self.landed_at)
        view = self.view = measured.view
        # Besides the steps' own rollouts, a controller may restart the readers of a ConfigMap.
        refs = {*(ref for step in self._steps for ref in step.rollouts), *self._sampler.reach.changed}
        workloads = [owner for owner in pod_subjects(view) if Ref.of(owner) in refs] if view else []
        rolling = [status for w in workloads if view and (status := self._sampler.status_of(view, w)).rolling]
        draining = view is not None and any(is_draining(view, workload) for workload in workloads)
        in_time = at - self.started_at < max(step.lands_in for step in self._steps)
        under_way = [step for step in self._steps if at - self.started_at < step.propagation]
        if view and self._is_decided_by_a_failed_run(view):
            under_way = []
        dipping = in_time and any(status.serving < status.wanted for status in rolling)
        sample = Sample(at, measured.readings, bool(rolling) or draining, dipping, bool(under_way), measured.stall)
        has_arrived = not under_way or (all(step.lands_early for step in under_way) and self._shows_arrival(sample))
        if self.landed_at is None and view and has_arrived and not (sample.rolling or held):
            self.landed_at = at
        self.samples.append(sample)
        return sample

    def _is_decided_by_a_failed_run(self, view: ClusterState) -> bool:
        """Whether only runs can show a gain, and each Job that the change started has failed. Waiting mends none."""
        jobs = [write.target for step in self._steps for write in step.writes if write.target.group_kind == "Job"]
        subjects = [base.reading.subject for base in self._sampler.baseline.symptoms]
        only_runs = all(subject and subject.group_kind in RUN_KINDS for subject in subjects)
        return bool(jobs) and only_runs and all(has_ended_in_failure(view, job) for job in jobs)
