"""Observes one namespace for the watcher.

It finds faults before any alert does, records which versions are good, and ends the incidents that have recovered.
"""

import math
from dataclasses import dataclass, field
from datetime import UTC, datetime

from pawl.agents.incident_scope import IncidentScope, reach_of
from pawl.agents.pipeline import detect, missing_data_notes
from pawl.domain.objects import WORKLOAD_KINDS, Ref, epoch_seconds
from pawl.domain.reports import Detection
from pawl.domain.signals import Reading, SignalKind
from pawl.domain.states import Outcome
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.evidence import Evidence
from pawl.evidence.health import looks_suspect
from pawl.evidence.history import digest_of_specs
from pawl.evidence.known_good import seen_failing, seen_healthy
from pawl.evidence.log_signals import needs_logs
from pawl.evidence.pods import condition_of, is_leaving, is_ready
from pawl.ledger.incidents import COOLDOWN, Incident
from pawl.ledger.locks import namespace_scope, runs_scope
from pawl.ledger.observed_states import ObservedState, SymptomDuration
from pawl.ledger.queue import Job, JobKind
from pawl.orchestrator.recording import record_recovery, record_symptoms
from pawl.service.controller.storms import stranded_in
from pawl.transaction.context import ClusterContext
from pawl.transaction.drift import reverted_commits

SWEEPS_WHILE_SERVING = 4
SWEEPS_WHILE_DOWN = 1
"""For how many sweeps a symptom has to last, if its workload still serves and if it does not."""
LONGEST_PASSING = 900
"""Seconds for which symptoms may count as passing. Pods that are replaced over and over always seem to be starting."""


def durations_after(
    before: dict[str, SymptomDuration], symptoms: list[Reading], now: float, interval: float
) -> dict[str, SymptomDuration]:
    """Adds one observation to the time for which each symptom has been seen.

    It adds at most one interval, so neither a gap between two blips nor a second replica's observations count.
    """
    durations = {key: duration for key, duration in before.items() if now - duration.last_seen < COOLDOWN}
    for symptom in symptoms:
        last = durations.get(symptom.key, SymptomDuration(last_seen=now))
        durations[symptom.key] = SymptomDuration(
            last_seen=now, seconds=last.seconds + min(max(now - last.last_seen, 0), interval)
        )
    return durations


def lasting_symptoms(symptoms: list[Reading], durations: dict[str, SymptomDuration], interval: float) -> list[Reading]:
    """The symptoms that have lasted long enough to investigate.

    Kubernetes state and checks have no `for` as an alerting rule does, so this gives them one. An alert has already
    waited out its own `for`, and an SLO its window.
    """

    def has_lasted(symptom: Reading) -> bool:
        still_serves = symptom.kind is SignalKind.CAPACITY and symptom.magnitude < 1
        sweeps = SWEEPS_WHILE_SERVING if still_serves else SWEEPS_WHILE_DOWN
        # Allow half a sweep, since observations are never exactly an interval apart.
        return (
            symptom.kind in (SignalKind.ALERT, SignalKind.SLO)
            or durations[symptom.key].seconds >= (sweeps - 0.5) * interval
        )

    return list(filter(has_lasted, symptoms))


POLL_PERIOD = 60
"""Seconds between observations of a healthy namespace that could fail in a way that no watch would show."""


@dataclass(frozen=True)
class Observation:
    """The result of observing one namespace: the state to store, and the jobs to queue."""

    observed_state: ObservedState | None = None
    jobs: list[Job] = field(default_factory=list)
    why_unknown: str = ""
    """Why the namespace's health is unknown, if it is."""
    failed: bool = False
    skip_for: float = 0
    """For how many seconds another observation would show the same, unless an object or a metric changes."""
    readable: list[str] | None = None
    """The kinds that could be listed, those of which there is an object first. None if nothing was read."""
    needs_logs: bool = False


def observe(ctx: ClusterContext, namespace: str) -> Observation:
    """Reads a namespace's health, and compares it with the last observed state."""
    ledger, before = ctx.ledger, _idle_since(ctx, namespace)
    evidence = ctx.gather(namespace)
    found, drill = detect(evidence, ctx.config.weights), ledger.drills.open_in(ctx.cluster, namespace)
    if not found.passing:
        failing = {} if drill else _failing(ctx, evidence, found)
        ledger.storms.note_failing(ctx.cluster, namespace, failing, no_others=True)
    if before is None or before != _idle_since(ctx, namespace):
        return Observation()  # A change that Pawl is still trying is neither a fault nor known to be good.
    last, live = ledger.observed_states.last(ctx.cluster, namespace), ledger.incidents.live(ctx.cluster, namespace)
    for incident in live:
        ledger.charts.sample(incident.id, found.measured_severity)
    to_queue = [(JobKind.SETTLE, "")] if reverted_commits(ctx, evidence.view) else []
    skip_for, interval = 0.0, ctx.config.service.watcher.interval
    now = evidence.view.taken_at
    since = max(last.symptoms_since or now, before) if found.symptoms else None
    passing = found.passing and (since is None or now - since < LONGEST_PASSING)
    durations = durations_after(last.spells, [] if passing else found.symptoms, now, interval)
    if passing or found.outcome is Outcome.UNKNOWN:
        observed_state = last.model_copy(update={"healthy_since": None})
    elif found.outcome is Outcome.HEALTHY:
        observed_state, skip_for = _while_healthy(ctx, evidence, last)
        # What kept a repair from counting as `resolved` also keeps its incident open. It may pass with time alone.
        in_doubt = [each for each in live if each.outcome is Outcome.IMPROVED and found.coverage.why_unresolved]
        skip_for = min(skip_for, POLL_PERIOD) if in_doubt else skip_for
        ended = [each for each in live if each not in in_doubt]
        to_queue += _end_incidents(ctx, evidence, ended, "the watcher found the namespace healthy")
    else:
        symptoms = lasting_symptoms(found.symptoms, durations, interval)
        ledger.histories.note_health(ctx.cluster, namespace, seen_failing(evidence, symptoms))
        observed_state = _while_unhealthy(ctx, evidence, symptoms, last, drill)
        to_queue += _update_incidents(ctx, evidence, found, live)
        if _needs_review(ctx, evidence, symptoms, last, observed_state, [each for each in live if not each.root]):
            to_queue.append((JobKind.REVIEW, drill or ""))
    jobs = [Job(cluster=ctx.cluster, namespace=namespace, kind=kind, subject=subject) for kind, subject in to_queue]
    why_unknown = next(iter(missing_data_notes(evidence)), "") if found.outcome is Outcome.UNKNOWN else ""
    observed_state = observed_state.model_copy(update={"spells": durations, "symptoms_since": since})
    readable = sorted(evidence.view.listed or (), key=lambda kind: (kind not in evidence.view.kinds, kind))
    return Observation(
        observed_state,
        jobs,
        why_unknown,
        skip_for=0 if to_queue else skip_for,
        readable=readable,
        needs_logs=needs_logs(evidence),
    )


def observe_deleted(ctx: ClusterContext, namespace: str) -> Observation:
    """Cleans up after a namespace that has been deleted."""
    ctx.ledger.storms.note_failing(ctx.cluster, namespace, {}, no_others=True)
    ctx.ledger.observed_states.forget(ctx.cluster, namespace)
    orphans = ctx.ledger.incidents.live(ctx.cluster, namespace)
    return Observation(jobs=[Job(cluster=ctx.cluster, namespace=namespace, kind=JobKind.SETTLE)] if orphans else [])


def _idle_since(ctx: ClusterContext, namespace: str) -> float | None:
    """When a transaction last ended in the namespace. None while a run is active there, or has left one open."""
    ledger = ctx.ledger
    busy = (ctx.cluster, runs_scope(namespace)) in ledger.locks.held(ctx.cluster) or any(
        record.namespace == namespace for record in ledger.transactions.unsettled(ctx.cluster)
    )
    return None if busy else ledger.transactions.last_change(ctx.cluster, namespace)


def _while_healthy(ctx: ClusterContext, evidence: Evidence, last: ObservedState) -> tuple[ObservedState, float]:
    """Records which versions are good, and returns the observed state and how long the namespace may be skipped.

    A change may take minutes to do harm, so specs count as known-good only once they have stood for a while.
    """
    view, specs = evidence.view, digest_of_specs(evidence.view)
    since = last.healthy_since if last.healthy_since and last.specs == specs else view.taken_at
    trial = ctx.config.service.watcher.known_good_after
    update = seen_healthy(evidence, trial)
    is_first = not any(evidence.history.last_good(Ref.of(workload)) for workload in view.workloads)
    until_proven = 0 if is_first else since + trial - view.taken_at
    if until_proven <= 0:
        ctx.ledger.histories.note_health(ctx.cluster, view.namespace, update.versions)
    skip_for = min(update.due_in, until_proven if update.versions and until_proven > 0 else math.inf)
    # Whether a Service that leads nowhere is a fault depends on what its callers log.
    return ObservedState(specs=specs, healthy_since=since), min(skip_for, POLL_PERIOD) if looks_suspect(
        view
    ) else skip_for


def _while_unhealthy(
    ctx: ClusterContext, evidence: Evidence, symptoms: list[Reading], last: ObservedState, drill: str | None
) -> ObservedState:
    ledger, view = ctx.ledger, evidence.view
    remembered = {key: at for key, at in last.symptoms.items() if view.taken_at - at < COOLDOWN}
    obstacles = [
        *(["halt"] if ledger.halts.over(ctx.cluster, namespace_scope(view.namespace)) else []),
        *(snooze.subject for snooze in ledger.snoozes.within(ctx.cluster, view.namespace)),
        *(b.id for b in ledger.breakers.all_open() if (b.cluster, b.namespace) == (ctx.cluster, view.namespace)),
        # What still fails when a drill is over is real.
        *filter(None, [drill]),
    ]
    seen = remembered | {symptom.key: view.taken_at for symptom in symptoms}
    return ObservedState(specs=digest_of_specs(view), symptoms=seen, obstacles=obstacles)


def _needs_review(
    ctx: ClusterContext,
    evidence: Evidence,
    symptoms: list[Reading],
    last: ObservedState,
    now: ObservedState,
    live: list[Incident],
) -> bool:
    """Whether to investigate. The same symptoms in the same circumstances would only get the same answer."""
    known = {symptom.key for incident in live if incident.report for symptom in incident.report.symptoms}
    if not (symptoms or live):
        return False
    if set(last.obstacles) - set(now.obstacles):
        return True
    if not live:
        return ctx.config.service.watcher.enabled
    fresh = {symptom.key for symptom in symptoms} - known - set(last.symptoms)
    # A symptom that was gone at the last sweep counts as new, unless a live incident's workload could explain it.
    reach, last_sweep = reach_of(evidence, [incident.key for incident in live]), max(last.symptoms.values(), default=0)
    returned = [s for s in symptoms if s.subject and last.symptoms.get(s.key, 0) < last_sweep]
    return bool(fresh) or any(str(s.subject) not in reach for s in returned) or last.specs not in ("", now.specs)


def _update_incidents(
    ctx: ClusterContext, evidence: Evidence, found: Detection, live: list[Incident]
) -> list[tuple[JobKind, str]]:
    """Keeps alive the incidents that still have symptoms, measures their impact, and ends the others."""
    over = []
    for incident in live:
        others = {other.key for other in live if other.drill == incident.drill and not other.root}
        scope = IncidentScope(evidence, incident.key, others - {incident.key})
        if scope.is_clear_of(found.symptoms):
            over.append(incident)
        else:
            ctx.ledger.incidents.keep_alive(incident.id)
            record_symptoms(ctx, incident, scope, found.symptoms)
    return _end_incidents(ctx, evidence, over, "its symptoms are gone, and those that remain are another incident's")


def _end_incidents(
    ctx: ClusterContext, evidence: Evidence, incidents: list[Incident], reason: str
) -> list[tuple[JobKind, str]]:
    """Ends incidents as healthy, and returns jobs to resume their waiting runs, which withdraw their own proposals."""
    if not incidents:
        return []
    record_recovery(ctx, [incident for incident in incidents if not incident.root], evidence)
    for incident in incidents:
        ctx.ledger.incidents.end_as_healthy_if_idle(incident.id, reason)
    # A paused run has nothing to do, unless it has a proposal to withdraw.
    idle = {p.incident for p in ctx.ledger.pauses.all()} - {p.incident for p in ctx.ledger.proposals.waiting()}
    ids = {incident.id for incident in incidents} - idle
    runs = ctx.ledger.incidents.unfinished(ctx.cluster)
    return [(JobKind.RESUME, run.id) for run in runs if run.incident in ids and run.unattended]


def _failing(ctx: ClusterContext, evidence: Evidence, found: Detection) -> dict[str, datetime]:
    """The workloads that count toward a storm, each with the time at which it began to fail."""
    # Many callers of one failing dependency are one fault, and so are no storm.
    subjects = {s.subject for s in found.symptoms if s.subject and s.kind is not SignalKind.CALLS}
    serving = {Ref.of(owner) for owner in evidence.view.pod_owners if owner["kind"] not in ("Job", "CronJob", "Pod")}
    workloads = {ref for ref in subjects if ref.kind in WORKLOAD_KINDS or ref in serving}
    onsets = {ref: _unready_since(evidence.view, ref) or evidence.onset or evidence.view.taken_at for ref in workloads}
    stranded = stranded_in(ctx.kube, ctx.config.service.storm, evidence.view)
    return {str(ref): datetime.fromtimestamp(at, UTC) for ref, at in onsets.items() if str(ref) not in stranded}


def _unready_since(view: ClusterState, ref: Ref) -> float | None:
    """Since when a workload has had an unready pod, so that old failures are not taken for a storm at start-up."""
    pods = view.pods_of(view.objects[ref]) if ref in view.objects else []
    times = [
        condition_of(pod, "Ready").get("lastTransitionTime") or pod["metadata"]["creationTimestamp"]
        for pod in pods
        if not is_ready(pod) and not is_leaving(pod)
    ]
    return min(map(epoch_seconds, times), default=None)
