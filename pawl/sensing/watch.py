"""Takes the same measurements again and again while a change is in the cluster."""

from pawl.domain.errors import ClusterError, TelemetryError
from pawl.domain.signals import Baseline, Kind, Reading
from pawl.sensing.capacity import capacity_readings
from pawl.sensing.senses import Senses
from pawl.sensing.telemetry import ALERT_LIST, Metrics, Telemetry
from pawl.sensing.view import HEALTH_KINDS, View, look
from pawl.sensing.workloads import status_of
from pawl.sensing.yardstick import TRAFFIC_LOST, Yardstick


class Watch:
    def __init__(self, senses: Senses, namespace: str, yardstick: Yardstick) -> None:
        self._senses = senses
        self._yardstick = yardstick
        self._last_view = View(namespace, {})
        self.baselines = dict(yardstick.baselines)
        # An alert can name its workload through an autoscaler.
        self._kinds = (*HEALTH_KINDS, "HorizontalPodAutoscaler") if senses.telemetry else HEALTH_KINDS
        self._looked_up: set[str] = set()
        self.gap = ""
        """Why the latest measurement is incomplete."""

    def measure(self) -> tuple[View | None, dict[str, Reading]]:
        """A signal that cannot be read is left out, and the verdict treats it as missing."""
        self.gap = ""
        try:
            view = self._last_view = look(self._senses.kube, self._last_view.namespace, self._kinds)
        except ClusterError as error:
            self.gap, view = str(error), None
        readings = capacity_readings(view, self._yardstick.expected) if view else []
        if self._senses.telemetry and self._last_view.objects:
            tracked = {reading.alert for baseline in self.baselines.values() if (reading := baseline.reading).alert}
            try:
                metrics = self._senses.telemetry.read(self._last_view, tracked)
                self._adopt_latecomers(self._senses.telemetry, metrics)
                readings += [*self._signals(metrics), *self._traffic(metrics)]
            except TelemetryError as error:
                self.gap = str(error)
        return view, {reading.key: reading for reading in readings}

    def _adopt_latecomers(self, telemetry: Telemetry, metrics: Metrics) -> None:
        """An alert that was already on its way before the first write is no harm of that write's."""
        known = {*self.baselines, *self._looked_up, *self._yardstick.left_out}
        late = [reading for key, reading in metrics.readings.items() if reading.violated and key not in known]
        if not late:
            return
        gauges = [gauge for gauge in metrics.gauges if gauge.alert_name in {reading.alert for reading in late}]
        moments = [self._yardstick.taken_at - back * telemetry.scrape_interval for back in (1, 0)]
        past = [telemetry.read_at(self._last_view, gauges, at).readings for at in moments]
        for key in (reading.key for reading in late):
            self._looked_up.add(key)
            then = [readings[key] for readings in past if key in readings and readings[key].value is not None]
            if any(r.violated or (r.instant is not None and r.instant > r.limit) for r in then):
                self.baselines[key] = Baseline.of(then[-1], then[:-1], own=False)

    def _signals(self, metrics: Metrics) -> list[Reading]:
        baselines = self.baselines
        new = [r for key, r in metrics.readings.items() if key not in baselines and r.violated]
        if metrics.readings[ALERT_LIST].value is None:
            return []
        known = [
            self._again(b, metrics.readings.get(key))
            for key, b in baselines.items()
            if b.reading.kind is not Kind.CAPACITY
        ]
        return [*filter(None, known), *(reading for reading in new if reading.key not in self._yardstick.left_out)]

    def _again(self, baseline: Baseline, now: Reading | None) -> Reading | None:
        before = baseline.reading
        if not before.alert or (now and (now.value is not None or baseline.own)):
            return now
        # An alert whose series went with its pods has not recovered.
        if now or not self._is_whole(before):
            return before
        return before.model_copy(update={"value": before.limit, "instant": before.limit, "summary": ""})

    def _is_whole(self, reading: Reading) -> bool:
        view, expected = self._last_view, dict(self._yardstick.expected.replicas)
        if reading.subject is None or reading.subject not in expected:
            return True
        workload = view.objects.get(reading.subject)
        return workload is not None and status_of(view, workload).serving >= max(1, expected[reading.subject])

    def _traffic(self, metrics: Metrics) -> list[Reading]:
        readings = []
        for gauge in metrics.gauges:
            usual, now = self._yardstick.traffic.get(gauge.key), metrics.traffic.get(gauge.key)
            if usual and now:
                readings.append(
                    Reading(
                        key=f"traffic of {gauge.key}",
                        kind=Kind.TRAFFIC,
                        summary=f"the traffic behind {gauge.key} fell from {usual:.3g} to {now.windowed:.3g} a second",
                        value=max(0, 1 - now.windowed / usual),
                        instant=max(0, 1 - now.instant / usual),
                        limit=TRAFFIC_LOST,
                        lookback=gauge.lookback,
                        lag=gauge.lag,
                    )
                )
        return readings
