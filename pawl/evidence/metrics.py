"""Reads a namespace's SLOs, alerts and traffic from Prometheus, and turns the series into readings."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import pairwise

from pawl.config import PrometheusConfig, Slo
from pawl.domain.alerts import is_actionable
from pawl.domain.errors import TelemetryError
from pawl.domain.objects import Json, Ref
from pawl.domain.redaction import redact_text
from pawl.domain.signals import Reading, SignalKind, Trend
from pawl.domain.stats import RequestTotals
from pawl.evidence.alert_attribution import (
    could_be_in,
    is_from,
    names_in,
    namespaces_in,
    node_in,
    series_labels,
    source_of,
    subject_of,
    why_no_symptom,
)
from pawl.evidence.alert_list import ActiveAlerts, AlertList, is_firing
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.history import OwnWork
from pawl.evidence.scrapes import Scrapes
from pawl.evidence.signal_queries import RuleCatalog, SignalQuery, is_a_bad_query
from pawl.tools.prometheus import Prometheus, Series

Subject = Ref | None


class QueryResults:
    """Reads the results of one signal's queries: picks the namespace's series and attributes each to an object."""

    def __init__(
        self, signal: SignalQuery, view: ClusterState, is_this_cluster: Callable[[Mapping[str, str]], bool]
    ) -> None:
        self._signal, self._view, self._is_this_cluster = signal, view, is_this_cluster
        # An hour of answers repeats the same few series.
        self._subjects = cache(lambda labels: self._subjects_of(dict(labels)))

    def worst(self, answer: Sequence[Series]) -> dict[Subject, float | None]:
        """The worst value of each subject's series, signed so that higher is worse."""
        signal = self._signal
        worst: dict[Subject, float | None] = {}
        for subject, series in self._ours(answer):
            value = 1 if signal.by_presence else signal.sign * series.value
            known = [v for v in (worst.get(subject), value) if v is not None and not math.isnan(v)]
            worst[subject] = max(-1e18, min(1e18, max(known))) if known else None
        return worst

    def requests(self, ratios: Sequence[Series], denominators: Sequence[Series]) -> dict[Subject, RequestTotals]:
        """Each subject's total and failed requests in one scrape interval, judged by its worst series."""
        signal = self._signal
        if not (signal.ratio and signal.ends):
            return {}
        (best, worst), found = signal.ends, dict[Subject, list[RequestTotals]]()
        for subject, rate in self._ours(denominators):
            values = [s.value for s in ratios if _agree(rate.labels, s.labels) and math.isfinite(s.value)]
            value = max(signal.sign * each for each in values or [signal.ratio.at_none])
            total = round(max(0, rate.value) * signal.scrapes.shortest, 3) if math.isfinite(rate.value) else 0
            failed = total * min(1, max(0, (value - best) / (worst - best)))
            found.setdefault(subject, []).append(
                RequestTotals(total=total, failed=failed, allowed=self.no_requests.allowed)
            )
        return {subject: RequestTotals.of_worst(parts) for subject, parts in found.items()}

    @property
    def no_requests(self) -> RequestTotals:
        best, worst = self._signal.ends or (0, 1)
        return RequestTotals(allowed=(self._signal.limit - best) / (worst - best))

    def total(self, answer: Sequence[Series]) -> float:
        def counts(labels: dict[str, str]) -> bool:
            wanted = all(labels.get(label, value) == value for label, value in self._signal.required.items())
            here = self._signal.kind is SignalKind.SLO or could_be_in(labels, self._view.namespace)
            return wanted and here and self._is_this_cluster(labels)

        return sum(series.events for series in answer if counts(series.labels) and math.isfinite(series.events))

    def key(self, subject: Subject) -> str:
        return f"{self._signal.key} on {subject}" if subject else self._signal.key

    def reading(
        self, subject: Subject, value: float | None, instant: float | None = None, requests: RequestTotals | None = None
    ) -> Reading:
        signal, key = self._signal, self.key(subject)
        absent = "has had no requests" if requests else "has no data"
        state = absent if value is None else self._state_at(value)
        return Reading(
            key=key,
            kind=signal.kind,
            summary=f"{key} {state}",
            subject=subject,
            value=value,
            limit=signal.limit,
            instant=value if instant is None else instant,
            lookback=signal.lookback,
            lag=signal.lag,
            interval=signal.scrapes.longest,
            requests=requests,
            counts_requests=signal.counts_requests,
            alert=signal.alert_name,
        )

    def _state_at(self, value: float) -> str:
        signal = self._signal
        shown, limit = signal.sign * value, round(signal.sign * signal.limit, 9) + 0.0
        if signal.kind is SignalKind.SLO:
            is_share = signal.ends in ((0, 1), (-1, 0))
            now, bound = (f"{round(100 * each, 3):.4g}%" if is_share else f"{each:.3g}" for each in (shown, limit))
            side = "within" if value <= signal.limit else "over" if signal.sign > 0 else "under"
            return f"is at {now}, {side} its limit of {bound}"
        state = "is firing" if value > signal.limit else "is within its limit"
        is_a_flag = signal.by_presence or {shown, limit} <= {0, 1}
        return state if is_a_flag else f"{state}, at {shown:.3g} against a limit of {limit:.3g}"

    def is_ours(self, labels: Mapping[str, str]) -> bool:
        """Whether a series with these labels is about the namespace."""
        return bool(self.subjects(labels))

    def subjects(self, labels: Mapping[str, str]) -> list[Subject]:
        return self._subjects(frozenset(labels.items()))

    def _ours(self, answer: Sequence[Series]) -> Iterator[tuple[Subject, Series]]:
        return ((subject, series) for series in answer for subject in self._subjects(frozenset(series.labels.items())))

    def _subjects_of(self, labels: dict[str, str]) -> list[Subject]:
        """The subject of a series as a list of one, or an empty list if the series is not the namespace's."""
        signal, labels = self._signal, labels | self._signal.added
        labels |= {label: labels[source] for label, source in signal.copied.items() if source in labels}
        if not (signal.required.items() <= labels.items() and self._is_this_cluster(labels)):
            return []
        if signal.kind is SignalKind.SLO:
            return [None]
        view = self._view
        if signal.about_nodes and (node := node_in(labels, view)):
            return [node]  # Its namespace, if it has one, is the exporter's.
        if named := namespaces_in(labels) or signal.namespaces:
            return [subject_of(labels, view)] if view.namespace in named else []
        subject = subject_of(labels, view) or node_in(labels, view)
        return [subject] if subject else []


def _agree(one: Mapping[str, str], other: Mapping[str, str]) -> bool:
    """Whether two series match on the labels that both have.

    A division may drop some of its denominator's labels, and keep others from its numerator.
    """
    return all(other.get(label, value) == value for label, value in one.items())


HOUR = 3600
ALERT_LIST = "the list of alerts"


@dataclass(frozen=True)
class RequestRate:
    """Requests per second."""

    windowed: float
    instant: float


@dataclass(frozen=True)
class Metrics:
    readings: dict[str, Reading] = field(default_factory=dict)
    """Every SLO and declared check, and each firing alert's value for its subject."""
    traffic: dict[str, RequestRate] = field(default_factory=dict)
    signal_queries: list[SignalQuery] = field(default_factory=list)
    meters: set[Ref] = field(default_factory=set)
    """The workloads that export the request counters behind the signals."""
    trends: dict[str, Trend] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    as_declared: dict[str, Reading] = field(default_factory=dict)
    """The ratios that are violated over their declared window, and not over the shorter one."""

    def including(self, other: "Metrics") -> "Metrics":
        return replace(self, readings=self.readings | other.readings, trends=self.trends | other.trends)


@dataclass(frozen=True)
class ActiveSignals:
    """Where an alert fires or an SLO is unmet or unreadable. Any other namespace's metrics need not be read."""

    everywhere: bool = False
    namespaces: set[str] = field(default_factory=set)
    names: set[str] = field(default_factory=set)
    """The names of the objects that an alert without a namespace could be about."""
    notes: list[str] = field(default_factory=list)
    """What could not be read, in any namespace."""

    def concern(self, view: ClusterState) -> bool:
        """Whether this namespace's metrics need reading."""
        named = bool(self.names) and any(ref.name in self.names for ref in view.objects)
        return self.everywhere or view.namespace in self.namespaces or named


class Telemetry:
    """Reads SLOs, alerts and their history from Prometheus."""

    def __init__(self, prometheus: Prometheus, slos: list[Slo], settings: PrometheusConfig | None = None) -> None:
        self.prometheus, self.scrapes = prometheus, Scrapes(prometheus)
        self._slos, self._settings, self._alert_list = slos, settings, AlertList(prometheus)
        self._catalog: RuleCatalog | None = None
        self._sought: set[str] = set()

    def read(
        self, view: ClusterState, tracked: Collection[Reading] = (), confirm: bool = False, every_slo: bool = False
    ) -> Metrics:
        """Reads a namespace's SLOs and firing alerts now.

        `tracked` alerts are read even if they have stopped firing. `confirm` also queries each declared window.
        """
        fresh = self._is_fresh()
        active = self._active_alerts()

        def may_be_ours(labels: dict[str, str]) -> bool:
            is_of_a_node = self.catalog().is_about_nodes(labels["alertname"]) and node_in(labels, view)
            return bool(is_of_a_node) or could_be_in(labels, view.namespace)

        alerts = [alert for alert in active.alerts if is_firing(alert) and may_be_ours(alert["labels"])]
        names = {alert["labels"]["alertname"] for alert in alerts}
        catalog = self.catalog(names)
        slos = [slo for slo in self._slos if slo.namespace == view.namespace]
        if every_slo:
            slos += [s.model_copy(update={"name": f"{s.namespace}/{s.name}"}) for s in self._slos if s not in slos]
        rules = list(catalog.alerts({*names, *(reading.alert for reading in tracked)}, view.namespace))
        metrics = self.read_at(view, [*map(catalog.slo, slos), *rules], None, confirm, active.alerts)
        symptoms, dismissed = self._sort_out(alerts, metrics, view)
        wanted, notes = {*symptoms, *(reading.key for reading in tracked)}, [*metrics.notes, *active.notes, *dismissed]
        readings = {
            key: _with_its_summary(reading, symptoms.get(key, {}))
            for key, reading in metrics.readings.items()
            if key in wanted or not reading.alert
        }
        delay, interval = catalog.alert_delay, self.scrapes.usual_interval
        readings[ALERT_LIST] = Reading(key=ALERT_LIST, kind=SignalKind.ALERT, value=0, lag=delay, interval=interval)
        blank = {"value": None, "instant": None, "requests": None}
        for address, why in active.unanswered.items():
            key = f"{ALERT_LIST} at {address}"
            readings[key] = Reading(key=key, kind=SignalKind.ALERT, value=None)
            notes.append(why)
            # An alert that nobody could be asked about has not ended.
            unasked = (r for r in tracked if r.alert and r.alert not in catalog.alert_names and r.key not in readings)
            readings |= {reading.key: reading.model_copy(update=blank) for reading in unasked}
        if not fresh:
            return Metrics({key: r.model_copy(update=blank) for key, r in readings.items()}, {}, metrics.signal_queries)
        return replace(metrics, readings=readings, notes=list(dict.fromkeys(notes)))

    def _sort_out(self, alerts: list[Json], metrics: Metrics, view: ClusterState) -> tuple[dict[str, Json], list[str]]:
        """The firing alerts that are symptoms, by the keys of their readings, and a note on each of the others."""
        symptoms: dict[str, Json] = {}
        dismissed: dict[str, str] = {}
        for signal in metrics.signal_queries:
            answers = self._answers(signal, view)
            for alert in (alert for alert in alerts if is_from(alert, signal)):
                for subject in answers.subjects(series_labels(alert, signal)):
                    if (key := answers.key(subject)) in symptoms or key not in metrics.readings:
                        continue
                    if reason := why_no_symptom(alert, signal, view, subject):
                        dismissed[key] = f"{key} is firing, and is no symptom: {reason}"
                    else:
                        symptoms[key] = alert
        return symptoms, [note for key, note in dismissed.items() if key not in symptoms]

    def read_at(
        self,
        view: ClusterState,
        signal_queries: list[SignalQuery],
        at: float | None,
        confirm: bool = False,
        active: list[Json] | None = None,
    ) -> Metrics:
        """Reads signals at one time. An alert's expression is read for every subject, whether or not it has fired.

        The `active` alerts answer for a rule that cannot be evaluated. A pending one counts there, since an alert
        starts over whenever its pod is replaced.
        """

        def ask(query: str) -> list[Series] | TelemetryError:
            try:
                return self.prometheus.query(query, at)
            except TelemetryError as error:
                if not is_a_bad_query(error):
                    raise
                return error

        asked = [signal for signal in signal_queries if active is None or not signal.is_listed]
        queries = list({query for signal in asked for query in _queries(signal, confirm) if query})
        with ThreadPoolExecutor(6) as pool:
            results = dict(zip(queries, pool.map(ask, queries), strict=True))
        answers = {query: result for query, result in results.items() if isinstance(result, list)}
        metrics = Metrics()
        for signal in signal_queries:
            own = (results.get(query or "") for query in _queries(signal, confirm))
            if refusal := next((result for result in own if isinstance(result, TelemetryError)), None):
                if signal.kind is SignalKind.SLO or active is None:
                    raise refusal
                metrics.notes.append(f"{signal.key} is taken from the list of alerts, as its query failed: {refusal}")
            read = signal.as_listed() if refusal else signal
            if read.is_listed and active is not None:
                answers[read.query] = [Series(alert["labels"], 1) for alert in active if is_from(alert, read)]
            metrics.signal_queries.append(read)
            self._add(metrics, read, view, answers, confirm)
        return metrics

    def with_trends(
        self, view: ClusterState, metrics: Metrics, own_work: OwnWork, hold: float, of_all: bool
    ) -> Metrics:
        """Adds the last hour of each signal that is violated or has no value. `of_all` adds every ratio's too."""
        readings, trends = dict(metrics.readings), dict(metrics.trends)
        for signal in metrics.signal_queries:
            answers = self._answers(signal, view)
            ours = [r for key, r in readings.items() if signal.gives(key)]
            in_doubt = [r for r in ours if of_all or r.violated or r.value is None or r.key in metrics.as_declared]
            if counted := [reading for reading in in_doubt if reading.requests]:
                trends |= self._trends_of_requests(view, signal, counted, own_work, hold)
            if violated := [r for r in ours if r.violated and not r.requests]:
                trends |= self._trends_of_levels(view, signal, violated, own_work, hold)
            for reading in (r for r in counted if r.value is None and not trends[r.key].is_silent):
                # Thin traffic leaves some windows empty.
                (best, worst), requests = signal.ends or (0, 1), trends[reading.key].requests
                value = best + (worst - best) * (requests.share if requests else 0)
                readings[reading.key] = answers.reading(reading.subject, value, value, reading.requests)
        # A short window of thin traffic can be clean by chance.
        readings |= {key: r for key, r in metrics.as_declared.items() if key in trends and not trends[key].has_ended}
        return replace(metrics, readings=readings, trends=trends)

    def active_signals(self) -> ActiveSignals:
        """Screens all namespaces at once, with one list of alerts and one or two queries for each SLO."""
        try:
            if not self._is_fresh():
                return ActiveSignals(everywhere=True)
            active = self._active_alerts()
            if active.unanswered:
                return ActiveSignals(everywhere=True)
            alerts = [alert["labels"] for alert in active.alerts if is_firing(alert)]
            names = {labels["alertname"] for labels in alerts}
            signal_queries = list(self.catalog(names).alerts(names))
        except TelemetryError:
            return ActiveSignals(everywhere=True)  # Each namespace's own reading meets the error, and reports it.
        judged = {signal.alert_name for signal in signal_queries}
        alerts = [labels for labels in alerts if labels["alertname"] in judged]
        without_namespace = [labels for labels in alerts if not namespaces_in(labels)]
        rules = {labels["alertname"] for labels in without_namespace}
        with ThreadPoolExecutor(6) as pool:
            met = zip(self._slos, pool.map(self._is_met, self._slos), strict=True)
            namespaces = {
                *(slo.namespace for slo, is_met in met if not is_met),
                *(namespace for labels in alerts for namespace in namespaces_in(labels)),
                *(
                    namespace
                    for signal in signal_queries
                    if signal.alert_name in rules
                    for namespace in signal.namespaces
                ),
            }
        named = {name for labels in without_namespace for name in names_in(labels)}
        return ActiveSignals(namespaces=namespaces, names=named, notes=active.notes)

    def onset(self, signal: SignalQuery, view: ClusterState, own_work: OwnWork) -> float | None:
        """When the namespace's present violation began, if that was within the last hour.

        A repair that was undone, as after a crash, only interrupted it.
        """
        step = math.ceil(max(5, signal.scrapes.shortest))
        last_hour, now = f"({_violations(signal, signal.query)})[{HOUR}s:{step}s]", view.taken_at
        series = self.prometheus.sample_times(last_hour, self._answers(signal, view).is_ours)
        if not series and signal.kind is SignalKind.ALERT:
            return None  # It fires on its own window, which is longer than the one asked here.
        times = sorted({now, *(at for one in series for at in one)})  # It may be newer than the last step.
        lulls = [(start, end) for start, end in pairwise(times) if end - start > 1.5 * step]
        starts = [times[0], *(end for start, end in lulls if not own_work.explains_lull(start, end, signal.lag + step))]
        return starts[-1] if times[-1] - starts[-1] < HOUR - 2 * step else None

    def catalog(self, alerts: Collection[str] = ()) -> RuleCatalog:
        """Prometheus's rules, cached so that a change cannot weaken the rule that judges it.

        They are read again only for an unknown alert.
        """
        if self._catalog is None or {*alerts} - self._catalog.alert_names - self._sought:
            cluster = self._settings.labels if self._settings else None
            self._catalog = RuleCatalog(self._alert_list.rule_groups(), self.scrapes.intervals_of, cluster)
            self._sought |= {*alerts}
        return self._catalog

    def _add(
        self,
        metrics: Metrics,
        signal: SignalQuery,
        view: ClusterState,
        answered: Mapping[str, list[Series]],
        confirm: bool,
    ) -> None:
        answers, traffic = self._answers(signal, view), answered.get(signal.traffic or "", [])
        if signal.instant_traffic:
            metrics.traffic[signal.key] = RequestRate(
                answers.total(traffic), answers.total(answered[signal.instant_traffic])
            )
            local = [s.labels for s in traffic if could_be_in(s.labels, view.namespace)]
            metrics.meters.update(filter(None, (source_of(labels, view) for labels in local)))
        latest = answered.get(signal.instant or "", [])
        values, instants = answers.worst(answered[signal.query]), answers.worst(latest)
        requests = answers.requests(latest, answered.get(signal.ratio.denominator, [])) if signal.ratio else {}
        declared = answers.worst(answered[signal.declared]) if confirm and signal.declared != signal.query else {}
        # A counter of errors does not exist until the first error.
        at_none = signal.sign * signal.ratio.at_none if signal.ratio else 0
        values = {subject: at_none for subject, counted in requests.items() if counted.total} | values
        if signal.kind is SignalKind.ALERT:
            # The shorter window may hold too few samples, or no request.
            values |= {subject: value for subject, value in declared.items() if values.get(subject) is None}
        elif not values:
            values[None] = at_none if answers.total(traffic) else None
        for subject, value in values.items():
            counted = requests.get(subject, answers.no_requests if signal.ends and traffic else None)
            longer, instant = declared.get(subject), instants.get(subject)
            lower = value if value is None or longer is None else min(value, longer)
            reading = metrics.readings[answers.key(subject)] = answers.reading(subject, lower, instant, counted)
            if counted and longer is not None and longer > signal.limit and not reading.violated:
                metrics.as_declared[reading.key] = answers.reading(subject, longer, instant, counted)

    def _trends_of_requests(
        self, view: ClusterState, signal: SignalQuery, readings: list[Reading], own_work: OwnWork, hold: float
    ) -> dict[str, Trend]:
        answers, denominator = self._answers(signal, view), signal.ratio.denominator if signal.ratio else ""
        ratios, totals = (self._last_hour(view, signal, q, own_work, hold) for q in (signal.instant or "", denominator))
        hour = [answers.requests(*scrape) for scrape in zip(ratios, totals, strict=True)]
        trends = {}
        for reading in readings:
            first = next((index for index, scrape in enumerate(hour) if reading.subject in scrape), len(hour) - 1)
            scrapes = [scrape.get(reading.subject, answers.no_requests) for scrape in hour[first:]]
            trends[reading.key] = Trend.of_requests(scrapes, signal.scrapes.longest)
        return trends

    def _trends_of_levels(
        self, view: ClusterState, signal: SignalQuery, readings: list[Reading], own_work: OwnWork, hold: float
    ) -> dict[str, Trend]:
        answers, query = self._answers(signal, view), _violations(signal, signal.instant or signal.query)
        hour = [answers.worst(answer) for answer in self._last_hour(view, signal, query, own_work, hold)]
        return {r.key: Trend.of_levels([r.subject in each for each in hour], signal.scrapes.longest) for r in readings}

    def _last_hour(
        self, view: ClusterState, signal: SignalQuery, query: str, own_work: OwnWork, hold: float
    ) -> list[list[Series]]:
        """One answer for each scrape, without those that Pawl's own changes account for. Never empty."""
        step, steps = signal.scrapes.longest, math.ceil(HOUR / signal.scrapes.longest)
        # The hour ends when the view was taken, so an SLO, its alert and a baseline can all share one answer.
        hours: dict[tuple[str, float], list[list[Series]]] = view.own_memos.setdefault("last hour", {})
        if (query, step) not in hours:
            hours[query, step] = self.prometheus.query_range(query, view.taken_at, step, steps)
        answers = hours[query, step]
        moments = [view.taken_at - step * back for back in reversed(range(steps))]
        kept = [a for at, a in zip(moments, answers, strict=True) if not own_work.accounts_for(at, signal.lag, hold)]
        return kept or answers[-1:]

    def _answers(self, signal: SignalQuery, view: ClusterState) -> QueryResults:
        return QueryResults(signal, view, self._is_this_cluster)

    def _is_this_cluster(self, labels: Mapping[str, str]) -> bool:
        return self._settings is None or self._settings.is_this_cluster(labels)

    def _active_alerts(self) -> ActiveAlerts:
        """This cluster's alerts that call for action."""
        active = self._alert_list.read(has_rules=bool(self.catalog().alert_names))
        ours = (alert for alert in active.alerts if self._is_this_cluster(alert["labels"]))
        return replace(active, alerts=[a for a in ours if is_actionable(a["labels"]["alertname"], a["labels"])])

    def _is_met(self, slo: Slo) -> bool:
        try:
            signal = self.catalog().slo(slo)
            answers = self._answers(signal, ClusterState(slo.namespace, {}))
            values = answers.worst(self.prometheus.query(signal.query))
            if not values and signal.traffic and answers.total(self.prometheus.query(signal.traffic)):
                values[None] = signal.ratio.at_none if signal.ratio else 0
        except TelemetryError:
            return False
        return (value := values.get(None)) is not None and value <= signal.limit

    def _is_fresh(self) -> bool:
        """Whether Prometheus's data is current. Pushed metrics have no `up`, so each SLO must then show its own."""
        fresh = self.scrapes.are_fresh()
        return bool(self._slos) if fresh is None else fresh


def _queries(signal: SignalQuery, confirm: bool) -> Iterable[str | None]:
    traffic = signal.traffic, signal.instant_traffic
    denominator = signal.ratio.denominator if signal.ratio and signal.ends else None
    return signal.query, signal.instant, signal.declared if confirm else None, denominator, *traffic


def _with_its_summary(reading: Reading, alert: Json) -> Reading:
    """Adds what the rule's author says of the alert."""
    annotations = alert.get("annotations") or {}
    said = " ".join(redact_text(annotations.get("summary") or annotations.get("description") or "").split())[:200]
    summary = f"{reading.summary}: {said}" if said and reading.violated else reading.summary
    return reading.model_copy(update={"summary": summary})


def _violations(signal: SignalQuery, query: str) -> str:
    return query if signal.by_presence else f"({query}) * {signal.sign} > {signal.limit!r}"
