"""The collector: gathers a namespace's evidence, with clients that cannot write.

Nodes, volumes and policies can also keep its pods from working, and are read only when something points to them.
"""

import re
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from pawl.config import Config
from pawl.domain.errors import ClusterError, TelemetryError
from pawl.domain.objects import Json, Ref, dig
from pawl.evidence.checks import FOR_A_BASELINE, FOR_AN_INVESTIGATION, Checks, read_checks
from pawl.evidence.cluster_state import ClusterState, read_cluster_state
from pawl.evidence.dependencies import TracedCall, read_calls
from pawl.evidence.error_rates import ErrorRate, read_error_rates
from pawl.evidence.evidence import Evidence
from pawl.evidence.history import History, OwnWork
from pawl.evidence.logs import AUTH_FAILURE, UNANSWERED, Logs, read_logs
from pawl.evidence.metrics import ActiveSignals, Metrics, Telemetry
from pawl.evidence.networking import mismatched_ports, routes_to_pods, serving_behind
from pawl.evidence.pods import is_serving
from pawl.evidence.signal_queries import SignalQuery
from pawl.evidence.workloads import status_of
from pawl.tools.jaeger import Jaeger
from pawl.tools.kube.client import KubeReader
from pawl.tools.prometheus import Prometheus

MAX_NODES = 12
WEBHOOK_KINDS = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")


def with_related_objects(kube: KubeReader, view: ClusterState, logs: Logs) -> ClusterState:
    """Adds the nodes in use, and any volumes, webhooks, RoleBindings or NetworkPolicies that a failure points to."""
    unplaced = any(not pod["spec"].get("nodeName") for pod in view.all("Pod"))
    unbound = any(dig(claim, "status", "phase") != "Bound" for claim in view.all("PersistentVolumeClaim"))
    refusals = " ".join(e.get("message", "") for e in view.all("Event") if e.get("reason") == "FailedCreate")
    kinds = [
        *(["Node"] if unplaced else []),
        *(["PersistentVolume", "StorageClass"] if unbound else []),
        *(WEBHOOK_KINDS if re.search(r"\bwebhook\b", refusals) else []),
        *(["RoleBinding"] if any("system:serviceaccount:" in c.text for c in logs.log_patterns) else []),
        *(["NetworkPolicy"] if any(UNANSWERED.search(c.text) for c in logs.log_patterns) else []),
    ]
    view = view.including(_nodes_in_use(kube, view))
    if not kinds:
        return view
    outside = read_cluster_state(kube, view.namespace, kinds)
    return view.joined(outside)


def _nodes_in_use(kube: KubeReader, view: ClusterState) -> list[Json]:
    """The nodes of the namespace's pods, those of failing pods first."""

    def get_if_allowed(name: str) -> Json | None:
        try:
            return kube.get(Ref(kind="Node", name=name))
        except ClusterError as error:
            if error.status == 403:
                return None  # The pods' own events still show a failing node.
            raise

    pods = sorted(view.all("Pod"), key=lambda pod: is_serving(pod, view.taken_at))
    names = list(dict.fromkeys(filter(None, (pod["spec"].get("nodeName") for pod in pods))))
    with ThreadPoolExecutor(4) as pool:
        return list(filter(None, pool.map(get_if_allowed, names[:MAX_NODES])))


PAST_SAMPLES = 3
NO_PROMETHEUS = (
    "no Prometheus or check is configured, so only Kubernetes state is judged: failing requests can go unseen"
)


class Collector:
    """Collects a namespace's `Evidence`, with clients that cannot write."""

    def __init__(self, kube: KubeReader, config: Config) -> None:
        self.kube = kube
        self.config = config
        self.telemetry = None
        if config.prometheus:
            self.telemetry = Telemetry(Prometheus(config.prometheus, kube), config.slos, config.prometheus)
        self._checks = Checks(kube, config.checks)
        self._jaeger = Jaeger(config.jaeger, kube) if config.jaeger else None

    def gather(
        self, namespace: str, history: History | None = None, not_before: float = 0, own_work: OwnWork | None = None
    ) -> Evidence:
        """Reads the objects, metrics and checks, and if anything looks wrong, the logs, traces and nodes too.

        Metrics from `not_before` and earlier show an earlier change's effects, and are left out of the past.
        """
        view = read_cluster_state(self.kube, namespace)
        notes = _not_allowed(view.forbidden)
        runbooks = [runbook for runbook in self.config.runbooks if runbook.namespace == namespace]
        evidence = Evidence(
            view, history=history or History(), notes=notes, runbooks=runbooks, own_work=own_work or OwnWork()
        )
        if self.telemetry:
            metrics = self.telemetry.read(view, confirm=True)
            if any(r.alert and r.violated and not (r.subject or r.counts_requests) for r in metrics.readings.values()):
                # The alert may be about a Job, and only the Job itself says for certain when it failed.
                metrics = self.telemetry.read(
                    view.including(read_cluster_state(self.kube, namespace, ["Job"]).all("Job")), confirm=True
                )
            metrics = self.telemetry.with_trends(view, metrics, evidence.own_work, self.config.timing.hold, False)
            notes += metrics.notes
            evidence = replace(evidence, metrics=metrics, past=_past(self.telemetry, view, metrics, not_before))
            evidence = _with_onset(self.telemetry, evidence)
        elif namespace not in self._checked:
            notes.append(NO_PROMETHEUS)
        evidence = self._with_checks(evidence)
        if not evidence.metric_symptoms and not looks_suspect(view):
            return evidence
        with ThreadPoolExecutor(2) as pool:
            rating, tracing = pool.submit(self._error_rates, evidence), pool.submit(self._calls, view)
            logs = read_logs(self.kube, view, evidence.onset, [r.symptom.log for r in runbooks if r.symptom.log])
            wider = with_related_objects(self.kube, view, logs)
            (rates, unrated), (calls, untraced) = rating.result(), tracing.result()
        notes = [*evidence.notes, *_not_allowed(wider.forbidden - view.forbidden), *logs.gaps, *unrated, *untraced]
        evidence = replace(evidence, view=wider, logs=logs, error_rates=rates, calls=calls, notes=notes)
        return self.with_secret_times(evidence, on_a_lead=any(AUTH_FAILURE.search(c.text) for c in logs.log_patterns))

    def active_signals(self) -> ActiveSignals:
        """The namespaces whose signals need reading: where Prometheus shows something, or a check is declared."""
        active_signals = self.telemetry.active_signals() if self.telemetry else ActiveSignals()
        return replace(active_signals, namespaces=active_signals.namespaces | self._checked)

    def check(
        self, view: ClusterState, times: int, services: Sequence[Ref] = (), doubtful: Sequence[Ref] = ()
    ) -> Metrics:
        """Runs the declared checks, and one inferred for each Service.

        A `doubtful` one need only accept a connection.
        """
        declared = read_checks(lambda: self._checks.declared(view), times if view.namespace in self._checked else 0)
        inferred = read_checks(lambda: self._checks.inferred(view, services, doubtful), times if services else 0)
        return declared.including(inferred)

    def evidence_if_healthy(self, view: ClusterState, active_signals: ActiveSignals) -> Evidence | None:
        """The evidence of a namespace that is plainly healthy, with no further request. Otherwise None."""
        if active_signals.concern(view) or looks_suspect(view):
            return None
        return Evidence(view, notes=[*_not_allowed(view.forbidden), *([] if self.telemetry else [NO_PROMETHEUS])])

    def with_secret_times(self, evidence: Evidence, on_a_lead: bool = False) -> Evidence:
        wanted = on_a_lead if self.config.secret_times is None else self.config.secret_times
        if not wanted or evidence.secret_times is not None:
            return evidence
        try:
            secrets = self.kube.secret_outlines(evidence.view.namespace)
            times = {each["metadata"]["name"]: each["metadata"]["lastWritten"] for each in secrets}
            return replace(evidence, secret_times=times)
        except ClusterError as error:
            if error.status != 403:
                raise
            return replace(evidence, notes=list(dict.fromkeys([*evidence.notes, *_not_allowed({"Secret"})])))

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
        answering = {r.subject for r in self._checks.inferred(view, doubtful, doubtful) if r.passed and r.subject}
        return replace(evidence, metrics=evidence.metrics.including(checks), answering=frozenset(answering))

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


def _not_allowed(kinds: Collection[str]) -> list[str]:
    return [f"not allowed to list: {', '.join(sorted(kinds))}"] if kinds else []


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


def looks_suspect(view: ClusterState) -> bool:
    """Whether Kubernetes state alone shows a workload or Service that may be failing."""
    services = [service for service in view.all("Service") if routes_to_pods(service)]
    if any(not serving_behind(view, service) or mismatched_ports(view, service) for service in services):
        return True
    return any(
        status.problems or status.serving < status.wanted for status in (status_of(view, w) for w in view.workloads)
    )
