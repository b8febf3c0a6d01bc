"""Takes jobs from the queue and does them: investigations, resumed runs, undos and recovery.

A namespace's jobs are done in order, under the lock that commands take too. Any job may be cut short and done again.
"""

from concurrent.futures import Future, ThreadPoolExecutor

from pawl.agents.incident_scope import reach_of
from pawl.domain.errors import LockLostError, RefusedError, StoppingError
from pawl.domain.reports import Report
from pawl.domain.states import Outcome
from pawl.evidence.cluster_state import is_gone, read_cluster_state
from pawl.evidence.evidence import Evidence
from pawl.evidence.history import SPEC_KINDS, digest_of_specs
from pawl.ledger.alerts import AlertGroup
from pawl.ledger.audit import PAWL, EventKind
from pawl.ledger.incidents import Incident
from pawl.ledger.ledger import Ledger
from pawl.ledger.locks import Lock, runs_scope
from pawl.ledger.queue import PAUSE_BETWEEN_INVESTIGATIONS, STUCK_AFTER_FAILURES, Job, JobKind
from pawl.orchestrator.pull_requests import follow_pull_requests
from pawl.orchestrator.runner import advance
from pawl.orchestrator.session import RunSession
from pawl.service.controller.context import ControllerContext
from pawl.service.controller.loop import describe_error, log_failure
from pawl.service.controller.storms import waits_for_a_node
from pawl.service.queries import incident_of
from pawl.service.recovery import recover_namespace, undo_at
from pawl.service.repair import start_run
from pawl.transaction.context import ClusterContext
from pawl.transaction.recovery import record_reverts

MAX_INCIDENTS = 10
BATCHING_DELAY = 5
"""Seconds for which alerts are batched. In a storm, each would otherwise have the whole namespace read again."""


def batching_delay(ledger: Ledger, job: Job) -> float:
    """How long an investigation may wait for more alerts: 0 unless all are about workloads that have an incident."""
    alerts, drill = ledger.alerts.queued(job), job.subject or None
    known = {i.key for i in ledger.incidents.live_roots(job.cluster, job.namespace, drill)}
    if not alerts or any(group.workload not in known for group in alerts):
        return 0
    return max(0, BATCHING_DELAY - max(group.waited for group in alerts))


def investigate_namespace(controller: ControllerContext, ctx: ClusterContext, lock: Lock, job: Job) -> None:
    """Investigates a namespace with one run for each unrelated fault, then ties each queued alert to an incident.

    A job for alerts investigates only new faults. A review also goes back to the existing incidents.
    """
    ledger, drill = ctx.ledger, job.subject or None
    alerts = ledger.alerts.queued(job)
    visited = {
        i.key for i in ledger.incidents.live_roots(ctx.cluster, job.namespace, drill) if job.kind is JobKind.LOOK
    }
    if not visited:  # Otherwise the watcher has to notice an edit, for the incidents that this job skips.
        _note_specs(ctx, job.namespace)
    for run in ledger.incidents.unfinished(ctx.cluster, job.namespace):
        waits = any(proposal.run == run.id for proposal in ledger.proposals.pending(ctx.cluster))
        ours = run.unattended and run.drill == drill
        if ours and (job.kind is JobKind.REVIEW or not waits):
            report = advance(RunSession(ctx, run, lock, visited=visited))
            # A review investigates an ended run's incident afresh, since its proposal may have expired meanwhile.
            if report.incident and job.kind is JobKind.LOOK and not ledger.branches.get(report.incident):
                visited.add(incident_of(ledger, report.incident).key)
    for _ in range(MAX_INCIDENTS):
        run = start_run(ctx, controller.options, job.namespace, unattended=True, drill=drill)
        session = RunSession(ctx, run, lock, visited=visited)
        report = advance(session)
        if report.incident is None or not report.symptoms:
            break
        visited.add(incident_of(ledger, report.incident).key)
    for group in alerts:
        _attach_alerts(ctx, job, group, session.evidence, report)


def _note_specs(ctx: ClusterContext, namespace: str) -> None:
    """Stores the digest of the specs, or the watcher would take the change that caused this fault for a new one."""
    observed_states = ctx.ledger.observed_states
    specs = digest_of_specs(read_cluster_state(ctx.kube, namespace, SPEC_KINDS))
    last = observed_states.last(ctx.cluster, namespace)
    if last.specs != specs:
        observed_states.store(ctx.cluster, namespace, last.model_copy(update={"specs": specs, "healthy_since": None}))


def _attach_alerts(ctx: ClusterContext, job: Job, group: AlertGroup, evidence: Evidence, last: Report) -> None:
    """Attaches a group of alerts to the nearest incident, or marks them unconfirmed if none fits."""
    candidates = ctx.ledger.incidents.overlapping(ctx.cluster, job.namespace, job.subject or None, group.since)
    has_symptom = group.workload is None or any(str(symptom.subject) == group.workload for symptom in last.symptoms)

    def distance(incident: Incident) -> int:
        return 0 if incident.key == group.workload else 1 if group.workload in reach_of(evidence, [incident.key]) else 2

    nearest = min(candidates, key=distance, default=None)
    if nearest and (has_symptom or distance(nearest) < 2):
        ctx.ledger.alerts.attach(group.ids, nearest.id)
        return
    where = f"of {group.workload}" if group.workload else "there"
    is_unknown = last.outcome is Outcome.UNKNOWN
    why = "some signals have no data, so Pawl cannot tell" if is_unknown else f"Pawl can measure no symptom {where}"
    why += "" if ctx.config.prometheus else " without Prometheus"
    ctx.ledger.alerts.leave_unconfirmed(job, group.ids, why, measured=() if is_unknown else _rules_of(ctx))


def _rules_of(ctx: ClusterContext) -> set[str]:
    """The names of the alerts that Pawl can read for itself."""
    return ctx.collector.telemetry.catalog().alert_names if ctx.collector.telemetry else set()


STORM_POLL = 2


def run_job(controller: ControllerContext, lock: Lock, job: Job) -> float | None:
    """Does a job. If it cannot be done now, returns for how many seconds to postpone it."""
    ctx = controller.ctx(job.namespace)
    if job.kind is JobKind.UNDO:
        _undo(ctx, job)
        return None
    if job.kind is JobKind.LOOK and (wait := batching_delay(ctx.ledger, job)):
        return min(wait, PAUSE_BETWEEN_INVESTIGATIONS)
    gone = is_gone(ctx.kube, job.namespace)
    _end_unmeasurable(ctx, job.namespace, gone)
    if job.kind in (JobKind.RESUME, JobKind.STEP):
        _resume(ctx, lock, job)
        return None
    recover_namespace(ctx, job.namespace)
    if not gone:
        record_reverts(ctx, job.namespace)
    # A review may be for the very change that a merge has made.
    pulls = ctx.ledger.pull_requests.followed if job.kind is JobKind.REVIEW else ctx.ledger.pull_requests.due
    follow_pull_requests(ctx, lock, pulls(ctx.cluster, job.namespace))
    if job.kind is JobKind.SETTLE:
        return None
    if why := "its namespace is gone" if gone else _why_not_investigate(ctx, job):
        ctx.ledger.alerts.ignore([alert for group in ctx.ledger.alerts.queued(job) for alert in group.ids], why)
    elif ctx.ledger.storms.is_halting(ctx.cluster):
        return STORM_POLL
    elif job.actor == PAWL and waits_for_a_node(controller, job.namespace):
        return controller.settings.watcher.interval
    else:
        investigate_namespace(controller, ctx, lock, job)
    return None


def _undo(ctx: ClusterContext, job: Job) -> None:
    incident = incident_of(ctx.ledger, job.subject)
    try:
        problems = undo_at(ctx, job.subject, job.actor).problems
    except RefusedError as error:
        problems = [str(error)]
    if problems:
        ctx.ledger.pages.escalate(
            incident.id, f"undo of {job.subject}", f"{job.actor} asked for an undo, but {problems[0]}"
        )


def _resume(ctx: ClusterContext, lock: Lock, job: Job) -> None:
    for run in ctx.ledger.incidents.unfinished(ctx.cluster, job.namespace):
        if run.id == job.subject:
            advance(RunSession(ctx, run, lock, steps=int(job.kind is JobKind.STEP)))


def _why_not_investigate(ctx: ClusterContext, job: Job) -> str | None:
    if ctx.ledger.drills.has_ended(job.subject):
        return "its drill is over"
    snoozes = ctx.ledger.snoozes.within(ctx.cluster, job.namespace)
    return next((str(snooze) for snooze in snoozes if snooze.incident is None), None)


def _end_unmeasurable(ctx: ClusterContext, namespace: str, gone: bool) -> None:
    """Ends the runs and incidents that can no longer be measured: those of a deleted namespace or an ended drill."""
    ledger, to_end = ctx.ledger, {i.id for i in ctx.ledger.incidents.live(ctx.cluster, namespace) if gone}
    for run in ledger.incidents.unfinished(ctx.cluster, namespace):
        incident = ledger.incidents.get(run.incident or "")
        if gone or ledger.drills.has_ended(incident.drill if incident else run.drill):
            to_end |= {incident.id} if incident else set()
            ledger.incidents.end(run.id)
    reason = "its namespace is gone" if gone else "the drill is over"
    for incident in filter(None, map(ledger.incidents.get, to_end)):
        for proposal in ledger.proposals.of(incident.id):
            ledger.proposals.withdraw(proposal.id, reason)
        ledger.incidents.conclude(incident.overtaken(Outcome.UNKNOWN, reason))


LONGEST_BACKOFF = 60


class Workers:
    """A pool of threads that take jobs from the queue, one namespace to a thread."""

    def __init__(self, controller: ControllerContext) -> None:
        self._controller = controller
        self._pool = ThreadPoolExecutor(2 * controller.settings.workers, thread_name_prefix="worker")
        self._busy: dict[str, Future[None]] = {}

    def dispatch(self) -> None:
        controller = self._controller
        for namespace in [namespace for namespace, work in self._busy.items() if work.done()]:
            self._busy.pop(namespace).result()
        for job in controller.ledger.jobs.due(controller.cluster):
            # Taking a change back cannot wait for other repairs to end, so it has workers in reserve.
            limit = controller.settings.workers * (2 if job.kind in (JobKind.UNDO, JobKind.SETTLE) else 1)
            if job.namespace not in self._busy and len(self._busy) < limit:
                self._busy[job.namespace] = self._pool.submit(self._work_on, job.namespace)

    def finish(self) -> None:
        """Waits for each worker to undo any transaction that it has open."""
        self._pool.shutdown()

    def _work_on(self, namespace: str) -> None:
        controller, jobs = self._controller, self._controller.ledger.jobs
        lock = controller.ledger.locks.try_acquire(
            controller.cluster, runs_scope(namespace), controller.config.timing.lease
        )
        if lock is None:
            jobs.yield_to_others(controller.cluster, namespace)
            return
        with lock:
            while not controller.stopping.is_set() and (due := jobs.due(controller.cluster, namespace)):
                if not self._attempt(lock, due[0]):
                    return  # An outage may have cost the lock, so the next job takes it again.

    def _attempt(self, lock: Lock, job: Job) -> bool:
        ledger = self._controller.ledger
        try:
            wait = run_job(self._controller, lock, job)
        except StoppingError:
            return False
        except LockLostError:
            raise
        except Exception as error:  # noqa: BLE001 - The job is tried again, and people are told.
            log_failure(job.kind, error, namespace=job.namespace)
            ledger.jobs.postpone(job, min(2**job.failures, LONGEST_BACKOFF), failed=True)
            if job.failures + 1 == STUCK_AFTER_FAILURES:
                detail = f"Pawl cannot {job.kind} there, and keeps trying: {describe_error(error)}"
                ledger.audit.tell(None, f"namespace/{job.namespace}", EventKind.STUCK, detail, cluster=job.cluster)
            return False
        if wait:
            ledger.jobs.postpone(job, wait)
        else:
            ledger.jobs.finish(job)
        return True
