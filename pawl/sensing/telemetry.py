"""Reads a namespace's SLOs, alerts and traffic from Prometheus."""

import math
from collections.abc import Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import pairwise

from pawl.config import PrometheusConfig, Slo
from pawl.domain.errors import TelemetryError
from pawl.domain.objects import Json, Ref
from pawl.domain.signals import Kind, Reading
from pawl.domain.trends import Trend
from pawl.sensing.answers import Answers
from pawl.sensing.firing import is_firing, is_from, series_labels, why_no_symptom
from pawl.sensing.gauges import Catalog, Gauge
from pawl.sensing.own_work import OwnWork
from pawl.sensing.scrapes import Scrapes
from pawl.sensing.subjects import names_in, namespace_in, subject_of
from pawl.sensing.view import View
from pawl.tools.prometheus import Prometheus, Series

HOUR = 3600
ALERT_LIST = "the list of alerts"


@dataclass(frozen=True)
class Rate:
    """Requests per second."""

    windowed: float
    instant: float


@dataclass(frozen=True)
class Metrics:
    readings: dict[str, Reading] = field(default_factory=dict)
    """Every SLO and declared check, and each firing alert's value for its subject."""
    traffic: dict[str, Rate] = field(default_factory=dict)
    gauges: list[Gauge] = field(default_factory=list)
    meters: set[Ref] = field(default_factory=set)
    """The workloads that export the request counters behind the signals."""
    trends: dict[str, Trend] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    as_declared: dict[str, Reading] = field(default_factory=dict)
    """The ratios that are violated over their declared window, and not over the shorter one."""

    def including(self, other: "Metrics") -> "Metrics":
        return replace(self, readings=self.readings | other.readings, trends=self.trends | other.trends)


@dataclass(frozen=True)
class Stirrings:
    """Where an alert fires or an SLO is unmet or unreadable. Any other namespace's metrics need not be read."""

    everywhere: bool = False
    namespaces: set[str] = field(default_factory=set)
    names: set[str] = field(default_factory=set)
    """The names of the objects that an alert without a namespace could be about."""

    def concern(self, view: View) -> bool:
        """Whether this namespace's metrics need reading."""
        named = bool(self.names) and any(ref.name in self.names for ref in view.objects)
        return self.everywhere or view.namespace in self.namespaces or named


class Telemetry:
    """Reads SLOs, alerts and their history from Prometheus."""

    def __init__(self, prometheus: Prometheus, slos: list[Slo], settings: PrometheusConfig | None = None) -> None:
        self.prometheus, self.scrapes = prometheus, Scrapes(prometheus)
        self._slos, self._settings = slos, settings
        self._catalog: Catalog | None = None
        self._sought: set[str] = set()

    def read(
        self, view: View, tracked: Collection[Reading] = (), confirm: bool = False, every_slo: bool = False
    ) -> Metrics:
        """Reads a namespace's SLOs and firing alerts now.

        `tracked` alerts are read even if they have stopped firing. `confirm` also queries each declared window.
        """
        fresh = self._is_fresh()
        alerts = [alert for alert in self._firing() if namespace_in(alert["labels"]) in (None, view.namespace)]
        names = {alert["labels"]["alertname"] for alert in alerts}
        catalog = self.catalog(names)
        slos = [slo for slo in self._slos if slo.namespace == view.namespace]
        if every_slo:
            slos += [s.model_copy(update={"name": f"{s.namespace}/{s.name}"}) for s in self._slos if s not in slos]
        rules = list(catalog.alerts({*names, *(reading.alert for reading in tracked)}, view.namespace))
        metrics = self.read_at(view, [*map(catalog.slo, slos), *rules], None, confirm)
        wanted, notes = {reading.key for reading in tracked}, []
        for gauge, alert in ((gauge, alert) for gauge in rules for alert in alerts if is_from(alert, gauge)):
            key = self._answers(gauge, view).key(subject_of(series_labels(alert, gauge), view))
            if key in metrics.readings and (reason := why_no_symptom(alert, gauge, view)):
                notes.append(f"{key} is firing, and is no symptom: {reason}")
            else:
                wanted.add(key)
        readings = {key: reading for key, reading in metrics.readings.items() if key in wanted or not reading.alert}
        delay, interval = catalog.alert_delay, self.scrapes.usual_interval
        readings[ALERT_LIST] = Reading(key=ALERT_LIST, kind=Kind.ALERT, value=0, lag=delay, interval=interval)
        if not fresh:
            blank = {"value": None, "instant": None, "requests": None}
            return Metrics({key: r.model_copy(update=blank) for key, r in readings.items()}, {}, metrics.gauges)
        return replace(metrics, readings=readings, notes=notes)

    def read_at(self, view: View, gauges: list[Gauge], at: float | None, confirm: bool = False) -> Metrics:
        """Reads signals at one time. An alert's expression is read for every subject, whether or not it has fired."""
        queries = list({query for gauge in gauges for query in _queries(gauge, confirm) if query})
        with ThreadPoolExecutor(6) as pool:
            answers = dict(zip(queries, pool.map(lambda query: self.prometheus.query(query, at), queries), strict=True))
        metrics = Metrics(gauges=gauges)
        for gauge in gauges:
            self._add(metrics, gauge, view, answers, confirm)
        return metrics

    def with_trends(self, view: View, metrics: Metrics, own_work: OwnWork, hold: float, of_all: bool) -> Metrics:
        """Adds the last hour of each signal that is violated or has no value. `of_all` adds every ratio's too."""
        readings, trends = dict(metrics.readings), dict(metrics.trends)
        for gauge in metrics.gauges:
            answers = self._answers(gauge, view)
            ours = [r for key, r in readings.items() if gauge.gives(key)]
            in_doubt = [r for r in ours if of_all or r.violated or r.value is None or r.key in metrics.as_declared]
            if counted := [reading for reading in in_doubt if reading.requests]:
                trends |= self._trends_of_requests(view, gauge, counted, own_work, hold)
            if violated := [r for r in ours if r.violated and not r.requests]:
                trends |= self._trends_of_levels(view, gauge, violated, own_work, hold)
            for reading in (r for r in counted if r.value is None and not trends[r.key].is_silent):
                # Thin traffic leaves some windows empty.
                (best, worst), requests = gauge.ends or (0, 1), trends[reading.key].requests
                value = best + (worst - best) * (requests.share if requests else 0)
                readings[reading.key] = answers.reading(reading.subject, value, value, reading.requests)
        # A short window of thin traffic can be clean by chance.
        readings |= {key: r for key, r in metrics.as_declared.items() if key in trends and not trends[key].has_ended}
        return replace(metrics, readings=readings, trends=trends)

    def stirrings(self) -> Stirrings:
        """Screens all namespaces at once, with one list of alerts and one or two queries for each SLO."""
        try:
            if not self._is_fresh():
                return Stirrings(everywhere=True)
            alerts = [alert["labels"] for alert in self._firing()]
            names = {labels["alertname"] for labels in alerts}
            gauges = list(self.catalog(names).alerts(names))
        except TelemetryError:
            return Stirrings(everywhere=True)  # Each namespace's own reading meets the error, and reports it.
        judged = {gauge.alert_name for gauge in gauges}
        alerts = [labels for labels in alerts if labels["alertname"] in judged]
        without_namespace = [labels for labels in alerts if not namespace_in(labels)]
        rules = {labels["alertname"] for labels in without_namespace}
        with ThreadPoolExecutor(6) as pool:
            met = zip(self._slos, pool.map(self._is_met, self._slos), strict=True)
            namespaces = {
                *(slo.namespace for slo, is_met in met if not is_met),
                *filter(None, map(namespace_in, alerts)),
                *(namespace for gauge in gauges if gauge.alert_name in rules for namespace in gauge.namespaces),
            }
        return Stirrings(
            namespaces=namespaces, names={name for labels in without_namespace for name in names_in(labels)}
        )

    def onset(self, gauge: Gauge, now: float) -> float | None:
        """When the present violation began, if that was within the last hour."""
        step = math.ceil(max(5, gauge.scrapes.shortest))
        series = self.prometheus.sample_times(f"({_violations(gauge, gauge.query)})[{HOUR}s:{step}s]")
        if not series and gauge.kind is Kind.ALERT:
            return None  # It fires on its own window, which is longer than the one asked here.
        times = sorted({now, *(at for one in series for at in one)})  # It may be newer than the last step.
        starts = [*times[:1], *(later for earlier, later in pairwise(times) if later - earlier > 1.5 * step)]
        return starts[-1] if times[-1] - starts[-1] < HOUR - 2 * step else None

    def catalog(self, alerts: Collection[str] = ()) -> Catalog:
        """Prometheus's rules, cached so that a change cannot weaken the rule that judges it.

        They are read again only for an unknown alert.
        """
        if self._catalog is None or {*alerts} - self._catalog.alert_names - self._sought:
            cluster = self._settings.labels if self._settings else None
            self._catalog = Catalog(self.prometheus.rule_groups(), self.scrapes.intervals_of, cluster)
            self._sought |= {*alerts}
        return self._catalog

    def _add(
        self, metrics: Metrics, gauge: Gauge, view: View, answered: Mapping[str, list[Series]], confirm: bool
    ) -> None:
        answers, traffic = self._answers(gauge, view), answered.get(gauge.traffic or "", [])
        if gauge.instant_traffic:
            metrics.traffic[gauge.key] = Rate(answers.total(traffic), answers.total(answered[gauge.instant_traffic]))
            local = [s.labels for s in traffic if namespace_in(s.labels) in (None, view.namespace)]
            metrics.meters.update(filter(None, (subject_of(labels, view) for labels in local)))
        latest = answered.get(gauge.instant or "", [])
        values, instants = answers.worst(answered[gauge.query]), answers.worst(latest)
        requests = answers.requests(latest, answered.get(gauge.ratio.denominator, [])) if gauge.ratio else {}
        declared = answers.worst(answered[gauge.declared]) if confirm and gauge.declared != gauge.query else {}
        # A counter of errors does not exist until the first error.
        at_none = gauge.sign * gauge.ratio.at_none if gauge.ratio else 0
        values = {subject: at_none for subject, counted in requests.items() if counted.total} | values
        if gauge.kind is Kind.ALERT:
            # The shorter window may hold too few samples, or no request.
            values |= {subject: value for subject, value in declared.items() if values.get(subject) is None}
        elif not values:
            values[None] = at_none if answers.total(traffic) else None
        for subject, value in values.items():
            counted = requests.get(subject, answers.no_requests if gauge.ends and traffic else None)
            longer, instant = declared.get(subject), instants.get(subject)
            lower = value if value is None or longer is None else min(value, longer)
            reading = metrics.readings[answers.key(subject)] = answers.reading(subject, lower, instant, counted)
            if counted and longer is not None and longer > gauge.limit and not reading.violated:
                metrics.as_declared[reading.key] = answers.reading(subject, longer, instant, counted)

    def _trends_of_requests(
        self, view: View, gauge: Gauge, readings: list[Reading], own_work: OwnWork, hold: float
    ) -> dict[str, Trend]:
        answers, denominator = self._answers(gauge, view), gauge.ratio.denominator if gauge.ratio else ""
        ratios, totals = (self._last_hour(view, gauge, q, own_work, hold) for q in (gauge.instant or "", denominator))
        hour = [answers.requests(*scrape) for scrape in zip(ratios, totals, strict=True)]
        trends = {}
        for reading in readings:
            first = next((index for index, scrape in enumerate(hour) if reading.subject in scrape), len(hour) - 1)
            scrapes = [scrape.get(reading.subject, answers.no_requests) for scrape in hour[first:]]
            trends[reading.key] = Trend.of_requests(scrapes, gauge.scrapes.longest)
        return trends

    def _trends_of_levels(
        self, view: View, gauge: Gauge, readings: list[Reading], own_work: OwnWork, hold: float
    ) -> dict[str, Trend]:
        answers, query = self._answers(gauge, view), _violations(gauge, gauge.instant or gauge.query)
        hour = [answers.worst(answer) for answer in self._last_hour(view, gauge, query, own_work, hold)]
        return {r.key: Trend.of_levels([r.subject in each for each in hour], gauge.scrapes.longest) for r in readings}

    def _last_hour(self, view: View, gauge: Gauge, query: str, own_work: OwnWork, hold: float) -> list[list[Series]]:
        """One answer for each scrape, without those that Pawl's own changes account for. Never empty."""
        step, steps = gauge.scrapes.longest, math.ceil(HOUR / gauge.scrapes.longest)
        answers = self.prometheus.query_range(query, view.taken_at, step, steps)
        moments = [view.taken_at - step * back for back in reversed(range(steps))]
        kept = [a for at, a in zip(moments, answers, strict=True) if not own_work.accounts_for(at, gauge.lag, hold)]
        return kept or answers[-1:]

    def _answers(self, gauge: Gauge, view: View) -> Answers:
        return Answers(gauge, view, self._is_this_cluster)

    def _is_this_cluster(self, labels: Mapping[str, str]) -> bool:
        return self._settings is None or self._settings.is_this_cluster(labels)

    def _firing(self) -> list[Json]:
        return [a for a in self.prometheus.alerts() if is_firing(a) and self._is_this_cluster(a["labels"])]

    def _is_met(self, slo: Slo) -> bool:
        try:
            gauge = self.catalog().slo(slo)
            answers = self._answers(gauge, View(slo.namespace, {}))
            values = answers.worst(self.prometheus.query(gauge.query))
            if not values and gauge.traffic and answers.total(self.prometheus.query(gauge.traffic)):
                values[None] = gauge.ratio.at_none if gauge.ratio else 0
        except TelemetryError:
            return False
        return (value := values.get(None)) is not None and value <= gauge.limit

    def _is_fresh(self) -> bool:
        """Whether Prometheus's data is current. Pushed metrics have no `up`, so each SLO must then show its own."""
        fresh = self.scrapes.are_fresh()
        return bool(self._slos) if fresh is None else fresh


def _queries(gauge: Gauge, confirm: bool) -> Iterable[str | None]:
    traffic = gauge.traffic, gauge.instant_traffic
    denominator = gauge.ratio.denominator if gauge.ratio and gauge.ends else None
    return gauge.query, gauge.instant, gauge.declared if confirm else None, denominator, *traffic


def _violations(gauge: Gauge, query: str) -> str:
    return query if gauge.by_presence else f"({query}) * {gauge.sign} > {gauge.limit!r}"
