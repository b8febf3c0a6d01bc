"""The collector: gathers a namespace's evidence, with clients that cannot write."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from pawl.config import Config
from pawl.domain.errors import TelemetryError
from pawl.domain.objects import Ref, dig, name_of
from pawl.domain.plans import ModelCheck
from pawl.evidence.checks import FOR_A_BASELINE, FOR_AN_INVESTIGATION, Checks, as_check, read_checks
from pawl.evidence.cluster_state import ClusterState, read_cluster_state
from pawl.evidence.coverage import gaps_in, gaps_of_neighbours
from pawl.evidence.dependencies import TracedCall, read_calls
from pawl.evidence.error_rates import ErrorRate, read_error_rates
from pawl.evidence.evidence import Evidence
from pawl.evidence.health import looks_suspect
from pawl.evidence.history import History, OwnWork
from pawl.evidence.log_signals import needs_logs, with_logs
from pawl.evidence.logs import AUTH_FAILURE
from pawl.evidence.managed_by import with_repairs_credited
from pawl.evidence.metrics import ActiveSignals, Metrics, Telemetry
from pawl.evidence.neighbours import notes_on_neighbours, with_neighbours
from pawl.evidence.networking import mismatched_ports
from pawl.evidence.pods import statuses_of
from pawl.evidence.related_objects import (
    targets_of_health,
    with_cluster_role_bindings,
    with_missing_secrets,
    with_related_objects,
    with_secrets,
    with_targets,
)
from pawl.evidence.signal_queries import SignalQuery
from pawl.tools.jaeger import Jaeger
from pawl.tools.kube.client import KubeReader
from pawl.tools.kube.service_proxy import REFUSED
from pawl.tools.prometheus import Prometheus

PAST_SAMPLES = 3
_ABOUT_A_SECRET = re.compile(r"\bsecret\b", re.IGNORECASE)
NO_PROMETHEUS = (
    "no Prometheus or check is configured, so only Kubernetes state and logs are judged: failures can go unseen"
)


class Collector:
    """Collects a namespace's `Evidence`, with clients that cannot write."""

    def __init__(self, kube: KubeReader, config: Config) -> None:
        self.kube = kube
        self.config = config
        self.telemetry = None
        if config.prometheus:
            self.telemetry = Telemetry(Prometheus(config.prometheus, kube), config.slos, config.prometheus)
        self.checks = Checks(kube, config.checks)
        self._jaeger = Jaeger(config.jaeger, kube) if config.jaeger else None

    def gather(
        self, namespace: str, history: History | None = None, not_before: float = 0, own_work: OwnWork | None = None
    ) -> Evidence:
        """Reads the objects, metrics, checks and logs. If anything looks wrong, it reads along the references too.

        Metrics from `not_before` and earlier show an earlier change's effects, and are left out of the past.
        """
        evidence = self.gather_for(read_cluster_state(self.kube, namespace), history, not_before, own_work)
        notes = [] if evidence.neighbours else notes_on_neighbours(self.kube, evidence)
        return replace(evidence, notes=[*evidence.notes, *notes]) if notes else evidence

    def gather_for(
        self, view: ClusterState, history: History | None = None, not_before: float = 0, own_work: OwnWork | None = None
    ) -> Evidence:
        """Like `gather`, for a namespace whose objects have just been listed."""
        history = history or History()
        evidence = Evidence(
            with_repairs_credited(view, history.own_writes), history=history, own_work=own_work or OwnWork()
        )
        evidence = self._with_signals(evidence, not_before)
        is_suspect = bool(evidence.metric_symptoms) or looks_suspect(evidence.view)
        if is_suspect:
            evidence = with_logs(self.kube, self._with_related_objects(evidence))
        elif needs_logs(evidence):
            evidence = with_logs(self.kube, evidence)
            evidence = self._with_related_objects(evidence) if evidence.metric_symptoms else evidence
        if is_suspect or evidence.metric_symptoms:
            evidence = with_neighbours(self.kube, self._with_clues(evidence), self._gather_neighbour)
        if _a_secret_may_hide_a_fault(evidence):
            evidence = self.with_secret_times(evidence, on_a_lead=True)
        return _with_gaps_noted(evidence)

    def with_callers(self, evidence: Evidence, others: Sequence[Evidence]) -> Evidence:
        """Adds those of the other namespaces whose failing path leads here, and what it takes to seek their cause."""
        here = evidence.view.namespace
        callers = {each.view.namespace: each for each in others if each.references_into(here)}
        if not callers:
            return evidence
        called = {each.target: each.source for caller in callers.values() for each in caller.references_into(here)}
        onset = evidence.onset or max(filter(None, (caller.onset for caller in callers.values())), default=None)
        evidence = replace(evidence, callers=callers, called_from_outside=called, onset=onset)
        return evidence if evidence.logs.read else with_logs(self.kube, self._with_related_objects(evidence))

    def active_signals(self) -> ActiveSignals:
        """The namespaces whose signals need reading: where Prometheus shows something, or a check is declared."""
        active_signals = self.telemetry.active_signals() if self.telemetry else ActiveSignals()
        return replace(active_signals, namespaces=active_signals.namespaces | self._checked)

    def check(
        self,
        view: ClusterState,
        times: int,
        services: Sequence[Ref] = (),
        doubtful: Sequence[Ref] = (),
        named: Sequence[ModelCheck] = (),
    ) -> Metrics:
        """Runs the declared checks, those that a model has `named`, and one inferred for each Service.

        A `doubtful` one need only accept a connection.
        """
        declared = read_checks(lambda: self.checks.declared(view), times if view.namespace in self._checked else 0)
        inferred = read_checks(lambda: self.checks.inferred(view, services, doubtful), times if services else 0)
        return self._read_model_checks(view, named, times).including(declared).including(inferred)

    def with_model_checks(self, evidence: Evidence, named: Sequence[ModelCheck]) -> Evidence:
        """Adds the readings of the checks that a model has named."""
        if not named:
            return evidence
        readings = self._read_model_checks(evidence.view, named, FOR_A_BASELINE)
        return replace(evidence, metrics=evidence.metrics.including(readings))

    def _read_model_checks(self, view: ClusterState, named: Sequence[ModelCheck], times: int) -> Metrics:
        checks = {each.name: as_check(each) for each in named}.values()
        return read_checks(lambda: self.checks.results_of(checks, view), times if checks else 0)

    def evidence_if_healthy(self, view: ClusterState, active_signals: ActiveSignals) -> Evidence | None:
        """The evidence of a namespace whose objects and signals show no trouble, without its logs. Otherwise None."""
        if active_signals.concern(view) or looks_suspect(view := self._with_targets_of_health(view)):
            return None
        return _with_gaps_noted(Evidence(view, notes=[*active_signals.notes] if self.telemetry else [NO_PROMETHEUS]))

    def with_secret_times(self, evidence: Evidence, on_a_lead: bool = False) -> Evidence:
        """Adds the Secrets' outlines, and when each was last written, if the configuration and RBAC allow it."""
        wanted = on_a_lead if self.config.secret_times is None else self.config.secret_times
        view = evidence.view
        if not wanted or evidence.secret_times is not None or "Secret" in view.forbidden:
            return evidence
        view = view if "Secret" in (view.listed or ()) else with_secrets(self.kube, view)
        times = {name_of(secret): secret["metadata"]["lastWritten"] for secret in view.all("Secret")}
        return _with_gaps_noted(replace(evidence, view=view, secret_times=times if view.was_read("Secret") else None))

    def _gather_neighbour(self, namespace: str) -> Evidence:
        evidence = self._with_signals(Evidence(read_cluster_state(self.kube, namespace)), not_before=0)
        return self._with_clues(with_logs(self.kube, self._with_related_objects(evidence)))

    def _with_related_objects(self, evidence: Evidence) -> Evidence:
        return replace(evidence, view=with_related_objects(self.kube, evidence.view))

    def _with_targets_of_health(self, view: ClusterState) -> ClusterState:
        targets = targets_of_health(view)
        view = with_targets(self.kube, view, targets)
        return view if self.config.secret_times is False else with_missing_secrets(self.kube, view, targets)

    def _with_signals(self, evidence: Evidence, not_before: float) -> Evidence:
        view = self._with_targets_of_health(evidence.view)
        runbooks = [runbook for runbook in self.config.runbooks if runbook.namespace == view.namespace]
        evidence = replace(evidence, view=view, runbooks=runbooks)
        if self.telemetry:
            metrics = self.telemetry.read(view, confirm=True)
            with ThreadPoolExecutor(1) as pool:
                looking_back = pool.submit(_past, self.telemetry, view, metrics, not_before)
                metrics = self.telemetry.with_trends(view, metrics, evidence.own_work, self.config.timing.hold, False)
            past = looking_back.result()
            evidence = _with_onset(self.telemetry, replace(evidence, metrics=metrics, past=past, notes=metrics.notes))
        elif view.namespace not in self._checked:
            evidence = replace(evidence, notes=[NO_PROMETHEUS])
        return self._with_checks(evidence)

    def _with_clues(self, evidence: Evidence) -> Evidence:
        """Adds what only a diagnosis needs: error rates, traces, and the rights and Secrets that logs point to."""
        with ThreadPoolExecutor(2) as pool:
            rating, tracing = pool.submit(self._error_rates, evidence), pool.submit(self._calls, evidence.view)
            is_denied = any("system:serviceaccount:" in pattern.text for pattern in evidence.logs.log_patterns)
            wider = with_cluster_role_bindings(self.kube, evidence.view) if is_denied else evidence.view
            (rates, unrated), (calls, untraced) = rating.result(), tracing.result()
        notes = [*evidence.notes, *unrated, *untraced]
        evidence = replace(evidence, view=wider, error_rates=rates, calls=calls, notes=notes)
        return self.with_secret_times(evidence, on_a_lead=_points_to_a_secret(evidence))

    @property
    def _checked(self) -> set[str]:
        return {check.namespace for check in self.config.checks}

    def _with_checks(self, evidence: Evidence) -> Evidence:
        view = evidence.view
        checks = self.check(view, FOR_AN_INVESTIGATION)
        if any(reading.value for reading in checks.readings.values()):
            checks = self.check(view, FOR_A_BASELINE)
        services = [] if evidence.slos_are_met else view.all("Service")
        doubtful = [Ref.of(service) for service in services if mismatched_ports(view, service)]
        results = self.checks.inferred(view, doubtful, doubtful)
        answering = frozenset(r.subject for r in results if r.subject and r.passed)
        refusing = frozenset(r.subject for r in results if r.subject and REFUSED.search(r.detail))
        return replace(evidence, metrics=evidence.metrics.including(checks), answering=answering, refusing=refusing)

    def _error_rates(self, evidence: Evidence) -> tuple[list[ErrorRate], list[str]]:
        if not (self.telemetry and evidence.metric_symptoms):
            return [], []
        prometheus, scrape = self.telemetry.prometheus, _longest_interval(self.telemetry, evidence.metrics)
        cluster = self.config.prometheus.labels if self.config.prometheus else {}
        try:
            return read_error_rates(prometheus, evidence.view, scrape, evidence.onset, cluster), []
        except TelemetryError as error:
            return [], [f"could not read the error rates of pods: {error}"]

    def _calls(self, view: ClusterState) -> tuple[list[TracedCall], list[str]]:
        try:
            return read_calls(self._jaeger, view) if self._jaeger else ([], [])
        except TelemetryError as error:
            return [], [f"could not read traces: {error}"]


def _with_gaps_noted(evidence: Evidence) -> Evidence:
    """Notes what was not examined. Detection notes what bars health, and the logs have notes of their own."""
    gaps = [*gaps_in(evidence.view), *evidence.gaps, *gaps_of_neighbours(evidence)]
    notes = [*(str(gap) for gap in gaps if not gap.bars_health), *evidence.notes]
    return replace(evidence, notes=list(dict.fromkeys(notes))) if gaps else evidence


def _a_secret_may_hide_a_fault(evidence: Evidence) -> bool:
    """A Secret that was lost or edited along with a repaired fault shows only when its pods next start."""
    has_a_repair = any(work.stands for work in evidence.own_work.transactions)
    return has_a_repair and any(each.target.kind == "Secret" for each in evidence.dependencies.references)


def _points_to_a_secret(evidence: Evidence) -> bool:
    """Whether a log says that a login was refused, or a container cannot start for want of a Secret or its key."""
    view = evidence.view
    waiting = [pod for pod in view.all("Pod") if dig(pod, "status", "phase") == "Pending"]
    said = [dig(status, "state", "waiting", "message", default="") for pod in waiting for status in statuses_of(pod)]
    said += [event.get("message", "") for pod in waiting for event in view.events_of(pod)]
    is_refused = any(AUTH_FAILURE.search(pattern.text) for pattern in evidence.logs.log_patterns)
    return is_refused or any(_ABOUT_A_SECRET.search(message) for message in said)


def _longest_interval(telemetry: Telemetry, metrics: Metrics) -> float:
    return (
        max((signal.scrapes.longest for signal in metrics.signal_queries), default=0)
        or telemetry.scrapes.usual_interval
    )


def _past(telemetry: Telemetry, view: ClusterState, now: Metrics, not_before: float) -> list[Metrics]:
    step = max([_longest_interval(telemetry, now), *(min(signal.lookback, 60) / 4 for signal in now.signal_queries)])
    moments = [view.taken_at - step * back for back in range(PAST_SAMPLES, 0, -1)]
    return [telemetry.read_at(view, now.signal_queries, at) for at in moments if at > not_before]


def _onset_of(telemetry: Telemetry, evidence: Evidence, signal: SignalQuery) -> float | None:
    """When a signal turned bad.

    A window joins a fault to any failures shortly before it, so a ratio's single scrapes are used to tell them apart.
    """
    onset = telemetry.onset(signal, evidence.view, evidence.own_work)
    trend = evidence.metrics.trends.get(signal.key)
    # A trend leaves out the time of Pawl's own changes.
    if not (onset and trend and trend.requests and trend.lasted) or trend.gaps or evidence.own_work.transactions:
        return onset
    return max(onset, evidence.view.taken_at - trend.lasted)


def _with_onset(telemetry: Telemetry, evidence: Evidence) -> Evidence:
    """Adds the latest of the symptoms' onsets. An older one may be chronic, or unrelated."""
    signal_queries = [
        g for g in evidence.metrics.signal_queries if any(g.gives(reading.key) for reading in evidence.metric_symptoms)
    ]
    try:
        onsets = [(onset, signal) for signal in signal_queries if (onset := _onset_of(telemetry, evidence, signal))]
        if not onsets:
            return evidence
        onset, signal = onsets[0]
        before = telemetry.read_at(evidence.view, [signal], onset - min(signal.lookback, 60) / 2).traffic.get(
            signal.key
        )
        now = evidence.metrics.traffic.get(signal.key)
        usual = max(before.windowed, before.instant) if before else 0
        return replace(
            evidence,
            onset=max(at for at, _ in onsets),
            traffic_growth=max(now.windowed, now.instant) / usual if usual and now else None,
        )
    except TelemetryError as error:
        return replace(evidence, notes=[*evidence.notes, f"could not tell when the symptoms began: {error}"])
