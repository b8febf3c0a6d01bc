"""Rollback: undoes a transaction from its journal, and then measures whether health has returned.

It restores the fields that Pawl changed, where they still hold Pawl's value, and nothing else.
"""

from dataclasses import dataclass
from functools import partial

from pawl.actions.rollouts import stuck_pod_evictions
from pawl.domain.diff import apply, read
from pawl.domain.errors import ClusterError, RefusedError
from pawl.domain.objects import Json, Ref, name_of
from pawl.domain.plans import Step
from pawl.domain.signals import Reading
from pawl.domain.states import IN_THE_CLUSTER, EntryState
from pawl.domain.verdict import Sample, SignalBaselines, settling_time, unreadable_signals, worse_readings
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.pods import is_leaving
from pawl.evidence.workloads import pods_on_current_revision
from pawl.ledger.journal import JournalEntry
from pawl.transaction.context import with_undo_retries
from pawl.transaction.drift import WriteStatus, was_created_by, what_lasted, write_status_of
from pawl.transaction.executor import Executor
from pawl.transaction.runbook_jobs import never_started, run_inverse
from pawl.transaction.sampler import LandingTracker, Sampler
from pawl.transaction.writer import BACKWARD


def roll_back(executor: Executor) -> list[JournalEntry]:
    """Rolls back the journal's writes, newest first.

    Raises ClusterError if the cluster cannot be reached, since the outcome could then not be recorded truthfully.
    """
    for entry in executor.entries:
        if entry.state is EntryState.INTENDED or (
            entry.state is EntryState.NOT_APPLIED and _arrived_late(executor, entry)
        ):
            executor.resolve(entry)
    applied = [entry for entry in executor.entries if entry.state in IN_THE_CLUSTER and not entry.for_undo]
    applied.reverse()
    # Pods have to restart after their configuration is restored, not before.
    for entry in sorted(applied, key=lambda entry: entry.write.refresh):
        undo_entry(executor, entry)
    return [entry for entry in executor.entries if not entry.for_undo]


def evict_stuck_pods(executor: Executor, view: ClusterState, workloads: list[Ref]) -> None:
    """Evicts the pods of the undone template that a StatefulSet is waiting on. Each pod name is tried once."""
    tried = {entry.write.target for entry in executor.entries if entry.for_undo}
    for workload in filter(None, map(view.objects.get, workloads)):
        if workload["status"].get("observedGeneration") != workload["metadata"]["generation"]:
            continue
        current = pods_on_current_revision(view, workload)
        outdated = [pod for pod in view.pods_of(workload) if pod not in current and Ref.of(pod) not in tried]
        for write in stuck_pod_evictions(workload, outdated, view.taken_at):
            try:
                executor.send(write, for_undo=True)
            except (ClusterError, RefusedError) as error:
                executor.ctx.say("undo", f"could not evict {write.target}: {error}")


def _arrived_late(executor: Executor, entry: JournalEntry) -> bool:
    if entry.write.verb != "create" or any(
        e.write == entry.write and e.state in IN_THE_CLUSTER for e in executor.entries
    ):
        return False
    return was_created_by(entry, with_undo_retries(executor.ctx, partial(executor.ctx.kube.get, entry.write.target)))


def undo_entry(executor: Executor, entry: JournalEntry) -> None:
    write = entry.write
    if write.no_inverse and not entry.inverse:
        executor.mark(entry, EntryState.NO_INVERSE, f"{write.target}: {write.no_inverse}")
    elif write.verb == "evict":
        executor.mark(entry, EntryState.UNDONE)
    else:
        try:
            executor.mark(
                entry,
                *with_undo_retries(executor.ctx, partial(_run_inverse if write.jobs else _restore, executor, entry.id)),
            )
        except ClusterError as error:
            if error.may_have_landed:
                raise
            executor.mark(entry, EntryState.UNDO_FAILED, f"{write.target} could not be restored: {error}")


def _run_inverse(executor: Executor, entry_id: str) -> tuple[EntryState, str]:
    ctx, entry = executor.ctx, next(entry for entry in executor.entries if entry.id == entry_id)
    if never_started(ctx, entry):
        return EntryState.NOT_APPLIED, "its Job never started a container"
    executor.mark(entry, EntryState.UNDOING)
    if failure := run_inverse(ctx, entry):
        return EntryState.UNDO_FAILED, f"the runbook's inverse did not succeed: {failure}"
    return EntryState.UNDONE, ""


def _restore(executor: Executor, entry_id: str) -> tuple[EntryState, str]:
    ctx, entry = executor.ctx, next(entry for entry in executor.entries if entry.id == entry_id)
    lasted = what_lasted(entry, ctx.ledger.journal.written_after(entry))
    if lasted is None:
        return EntryState.UNDONE, f"its change to {entry.write.target} was already gone at a later repair"
    live = ctx.kube.get(entry.write.target)
    status = write_status_of(lasted, live)
    if live and (status.ours or not status.interference):
        executor.mark(entry, EntryState.UNDOING)
        if entry.write.verb == "create":
            _delete(executor, live)
        else:
            status = _patch_back(executor, live, status)
    elif status.interference is EntryState.REVERTED and entry.state is EntryState.UNDOING:
        status = WriteStatus()  # Our own undo arrived, and its answer did not.
    if status.interference:
        return status.interference, status.note
    if lost := [name for name in entry.write.endangered if _is_gone(executor, entry, name)]:
        return EntryState.NO_INVERSE, f"the spec of {entry.write.target} is restored, but not its pod {lost[0]}"
    return EntryState.UNDONE, ""


def _delete(executor: Executor, live: Json) -> None:
    """Deletes what the transaction created. While a finalizer holds it, this raises a conflict, which is retried."""
    if "deletionTimestamp" not in live["metadata"]:
        executor.ctx.writer.delete(live, BACKWARD, executor.transaction)
    left = executor.ctx.kube.get(Ref.of(live))
    if left and left["metadata"]["uid"] == live["metadata"]["uid"]:
        raise ClusterError(f"it is held by the finalizers {', '.join(left['metadata'].get('finalizers', []))}", 409)


def _patch_back(executor: Executor, live: Json, status: WriteStatus) -> WriteStatus:
    inverse = [change.inverse() for change in status.ours]
    try:
        restored = apply(live, inverse)
    except LookupError as error:
        return WriteStatus([], EntryState.CONFLICT, f"someone else changed {Ref.of(live)}: {error}")
    stored = executor.ctx.writer.patch(live, restored, BACKWARD, executor.transaction)
    if altered := [change.field for change in inverse if read(stored, change.path) != change.new]:
        return WriteStatus(
            [], EntryState.UNDO_FAILED, f"the cluster did not keep the old {altered[0]} of {Ref.of(live)}"
        )
    return status


def _is_gone(executor: Executor, entry: JournalEntry, pod: str) -> bool:
    pods = executor.ctx.kube.list_all("Pod", entry.write.target.namespace)
    return not any(name_of(found) == pod and not is_leaving(found) for found in pods)


CALM_SAMPLES = 3


@dataclass(frozen=True)
class HealthAfterUndo:
    """Health as measured after an undo, since a restored spec does not prove restored health."""

    severity: float | None
    """None if it could not be measured."""
    peak: float
    harm: list[Reading]


def measure_after_undo(executor: Executor, sampler: Sampler, steps: list[Step]) -> HealthAfterUndo:
    """Measures until the undo has landed, so that the next attempt's baseline shows nothing of this one."""
    ctx = executor.ctx
    as_before = partial(_is_as_before, sampler.baselines)
    score = partial(sampler.baseline.severity, weights=ctx.config.weights)
    landing = LandingTracker(sampler, steps, as_before)
    longest = landing.started_at + min(max(step.lands_in for step in steps), ctx.config.timing.deadline)
    rolled_back = [ref for step in steps if not any(write.jobs for write in step.writes) for ref in step.rollouts]
    while True:
        sample = landing.sample()
        if landing.view:
            evict_stuck_pods(executor, landing.view, rolled_back)
        now = score(sample.readings.values())
        measured = None if unreadable_signals(sampler.baselines, sample) else now
        ctx.ledger.charts.sample_during(executor.transaction, measured)
        recent = landing.samples[-CALM_SAMPLES:]
        calm = len(recent) == CALM_SAMPLES and all(as_before(s) and not s.rolling for s in recent)
        patience = settling_time(sampler.baselines) + ctx.config.timing.hold
        # Endpoints and connections take a moment to follow even a finished rollout.
        overdue = sample.at > (landing.landed_at or longest) + 2 * patience
        if overdue or (calm and landing.landed_at is not None):
            peak = max(score(each.readings.values()) for each in landing.samples)
            return HealthAfterUndo(measured, peak, worse_readings(sampler.baselines, sample))
        ctx.say("undo", f"waiting for the old state to return: symptom score {now}", routine=True)


def _is_as_before(baselines: SignalBaselines, sample: Sample) -> bool:
    """Whether there is no harm, and any symptoms that the undone change was curing are back."""
    readable = {key for key, baseline in baselines.items() if baseline.reading.value is not None}
    symptoms = [sample.readings.get(key) for key, b in baselines.items() if b.is_symptom]
    back = not symptoms or any(reading and reading.violated for reading in symptoms)
    return back and not worse_readings(baselines, sample) and not readable & set(unreadable_signals(baselines, sample))
