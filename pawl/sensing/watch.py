"""Takes the same measurements again and again while a change is in the cluster."""

import math
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from pawl.domain.errors import ClusterError, TelemetryError
from pawl.domain.objects import Json, Ref
from pawl.domain.ratios import SURE
from pawl.domain.signals import Baseline, Kind, Reading
from pawl.sensing.capacity import capacity_readings, key_of
from pawl.sensing.senses import Senses
from pawl.sensing.stalls import Stalls
from pawl.sensing.telemetry import ALERT_LIST, Metrics, Telemetry
from pawl.sensing.view import HEALTH_KINDS, View, look
from pawl.sensing.workloads import Status, status_of
from pawl.sensing.yardstick import Yardstick

TRAFFIC_LOST = 0.9
"""Traffic has vanished once this share of it is gone."""


@dataclass(frozen=True)
class Measurement:
    view: View | None
    readings: dict[str, Reading]
    """A signal that cannot be read is left out, and the verdict treats it as missing."""
    stall: str


class Watch:
    """Measures the baseline's signals again on each call, while a change or its undo is in the cluster."""

    def __init__(self, senses: Senses, namespace: str, baseline: Yardstick) -> None:
        self._senses, self._baseline, self._stalls = senses, baseline, Stalls(senses, baseline)
        self._last_view = View(namespace, {})
        self.baselines, self.reach = dict(baseline.baselines), baseline.reach
        # An alert can name its workload through an autoscaler.
        self._kinds = (*HEALTH_KINDS, "HorizontalPodAutoscaler") if senses.telemetry else HEALTH_KINDS
        self._looked_up: set[str] = set()
        self._last_busy: dict[str, float] = {}
        self.gap = ""
        """Why the latest measurement is incomplete."""
        self.changed_by_others: set[Ref] = set()
        """The dependents that someone else has deployed or deleted meanwhile."""

    def measure(self, landed_at: float = math.inf) -> Measurement:
        """Reads every signal once. `landed_at` is when the change reached the pods, in seconds since the epoch."""
        self.gap, began = "", time.monotonic()
        try:
            view = self._last_view = look(self._senses.kube, self._last_view.namespace, self._kinds)
        except ClusterError as error:
            self.gap, view = str(error), None
        took = time.monotonic() - began
        readings = self._capacity(view, landed_at) if view else []
        if self._last_view.objects:
            with ThreadPoolExecutor(1) as pool:
                checking = pool.submit(self._checks)
                readings += [*self._metrics(), *checking.result()]
        stall = self._stalls.find(view, took, all_is_well=not any(reading.violated for reading in readings))
        return Measurement(view, {reading.key: reading for reading in readings}, stall)

    def status_of(self, view: View, workload: Json) -> Status:
        return status_of(view, workload, self._baseline.expected.new_pods.get(str(Ref.of(workload))))

    def _capacity(self, view: View, landed_at: float) -> list[Reading]:
        expected, reach = self._baseline.expected, self.reach
        replicas, as_before = [], []
        for ref, wanted in expected.replicas:
            before, workload = self.baselines[key_of("capacity", ref)].reading, view.objects.get(ref)
            if reach.is_changed_by_another(ref, view):
                self.changed_by_others.add(ref)
            status = status_of(view, workload) if workload and ref not in reach.changed else None
            is_starting = status and status.rolling and not status.troubles
            # Harm or a cure that follows someone else's deploy is not this change's doing.
            if ref in self.changed_by_others or (is_starting and not before.violated):
                as_before.append(before)
            else:
                replicas.append((ref, reach.still_wanted(ref, wanted, view) or (wanted if before.violated else 0)))
        return [*as_before, *capacity_readings(view, expected.model_copy(update={"replicas": replicas}), landed_at)]

    def _checks(self) -> list[Reading]:
        inferred = [b.reading.subject for b in self.baselines.values() if b.reading.inferred and b.reading.subject]
        checks = self._senses.check(self._last_view, 1, inferred, self._baseline.doubtful_ports)
        return [reading for key, reading in checks.readings.items() if key in self.baselines]

    def _metrics(self) -> list[Reading]:
        if (telemetry := self._senses.telemetry) is None:
            return []
        tracked = [base.reading for base in self.baselines.values() if base.reading.alert]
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
        gauges = [gauge for gauge in metrics.gauges if gauge.alert_name in {reading.alert for reading in late}]
        step = max(reading.interval for reading in late)
        moments = [self._baseline.taken_at - back * step for back in (1, 0)]
        past = [telemetry.read_at(self._last_view, gauges, at).readings for at in moments]
        for reading in late:
            self._looked_up.add(key := reading.key)
            then = [readings[key] for readings in past if key in readings and readings[key].value is not None]
            worst = max((value for r in then for value in (r.value, r.instant) if value is not None), default=None)
            # An alert about the original fault may lag behind it, as the other signals did.
            behind = any(base.behind for base in self.baselines.values())
            if worst is not None and worst > reading.limit:
                before = reading.model_copy(update={"value": max(worst, reading.instant or worst)})
                self.baselines[key] = Baseline.of(before, then, own=False).model_copy(update={"behind": behind})
            elif behind:
                before = reading.model_copy(update={"value": reading.limit, "instant": None})
                self.baselines[key] = Baseline.of(before, [], own=False).model_copy(update={"behind": True})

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
        scraped = {key: b for key, b in self.baselines.items() if b.reading.kind in (Kind.SLO, Kind.ALERT)}
        known = [self._present_reading(base, metrics.readings.get(key)) for key, base in scraped.items()]
        return [*filter(None, known), *self._new_alerts(metrics)]

    def _present_reading(self, base: Baseline, now: Reading | None) -> Reading | None:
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
        view, expected = self._last_view, dict(self._baseline.expected.replicas)
        if reading.subject is None or reading.subject not in expected:
            return True
        workload = view.objects.get(reading.subject)
        wanted = self.reach.still_wanted(reading.subject, expected[reading.subject], view)
        return workload is not None and status_of(view, workload).serving >= max(1, wanted)

    def _traffic(self, metrics: Metrics) -> list[Reading]:
        """A reading for each signal whose traffic has vanished for longer than chance explains at its usual rate."""
        readings, at = [], time.monotonic()
        for gauge in metrics.gauges:
            usual, now = self._baseline.traffic.get(gauge.key), metrics.traffic.get(gauge.key)
            if not (usual and now):
                continue
            lost = max(0, 1 - now.instant / usual)
            if lost <= TRAFFIC_LOST or gauge.key not in self._last_busy:
                self._last_busy[gauge.key] = at
            elif usual * (at - self._last_busy[gauge.key] + gauge.scrapes.shortest) > 2 * SURE:
                readings.append(
                    Reading(
                        key=f"traffic of {gauge.key}",
                        kind=Kind.TRAFFIC,
                        summary=f"the traffic behind {gauge.key} fell from {usual:.3g} to {now.instant:.3g} a second",
                        value=lost,
                        limit=TRAFFIC_LOST,
                        lag=gauge.lag,
                        interval=gauge.scrapes.longest,
                    )
                )
        return readings
