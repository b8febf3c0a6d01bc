"""The life cycle of a transaction: admit, execute, verify, and then commit or undo."""

import time
from contextlib import suppress
from typing import Any

from pawl.domain.errors import ClusterError, LockLostError, RefusedError, StillOpenError
from pawl.domain.plans import DryRun
from pawl.domain.reports import TransactionResult
from pawl.domain.states import EntryState, State, Verdict, state_after_undo
from pawl.evidence.baseline import Baseline
from pawl.ledger.audit import PAWL
from pawl.ledger.journal import JournalEntry, TransactionRecord
from pawl.ledger.locks import Lock
from pawl.transaction.context import ClusterContext
from pawl.transaction.drift import describe_interference
from pawl.transaction.dry_run import check_size
from pawl.transaction.executor import Executor
from pawl.transaction.field_managers import release_fields
from pawl.transaction.lease import claim_leases, release_leases
from pawl.transaction.rollback import measure_after_undo, roll_back
from pawl.transaction.runbook_jobs import await_forward_jobs
from pawl.transaction.sampler import Sampler
from pawl.transaction.verifier import Verifier


class Transaction:
    """One or more approved changes to a namespace, which are kept only if they are measured to help."""

    def __init__(self, ctx: ClusterContext, lock: Lock, record: TransactionRecord) -> None:
        self.record = record
        self._ctx, self._lock = ctx, lock
        self._executor = Executor(ctx, lock, record.id)
        self._gain: TransactionResult | None = None
        self._verifier: Verifier | None = None
        self._last_busy: dict[str, float] = {}
        self._deadline = time.monotonic() + ctx.config.timing.deadline

    @property
    def result(self) -> TransactionResult:
        return self.record.result

    def admit(self, proposal: str, preview: DryRun, baseline: Baseline) -> None:
        """Opens the transaction with an approved change, or adds one. The first baseline is kept, and extended."""
        previews = [*self.record.previews, preview]
        check_size(self._ctx, sum(len(each.writes) for each in previews))
        baseline = self.record.yardstick.extended(baseline) if self.record.yardstick else baseline
        before = baseline.severity(baseline.readings, self._ctx.config.weights)
        peak = max(before, self.result.severity_peak or 0)
        result = TransactionResult(state=State.OPEN, severity_before=before, severity_peak=peak)
        record = self.record.model_copy(
            update={"previews": previews, "yardstick": baseline, "result": result, "holds_lease": True}
        )
        self._ctx.ledger.transactions.admit(self._lock, record, proposal)
        self.record = record

    def execute(self) -> bool:
        """Sends the latest change. False if some of it could not be sent, and the transaction has to be undone."""
        try:
            return self._send_latest()
        except LockLostError:
            # Our Lease may have arrived after a successor had settled this transaction, and nobody else knows of it.
            if not any(record.id == self.record.id for record in self._ctx.ledger.transactions.unsettled()):
                release_leases(self._ctx, self.record)
            raise

    def verify(self) -> TransactionResult:
        """Measures the latest change until there is a verdict, or the wait is cut short."""
        self._verifier = Verifier(self._ctx, self._sampler(), self.record.previews[-1], self._deadline, self._executor)
        result = self._verifier.run(self.result)
        if result.may_stay:
            # Stored by the commit alone, so that a crash before it leaves a change that was never judged.
            self._gain = result
        else:
            self._update(**dict(result))
        return result

    def commit(self) -> None:
        if self._gain is None:
            raise RefusedError(f"{self.record.id} has shown no gain")
        self._update(**dict(self._gain) | {"state": State.COMMITTED})
        self.release()

    def watch_slower_signals(self) -> bool:
        """After a commit on a check's evidence, waits for Prometheus. False if it calls for an undo."""
        result = self._verifier.catch_up(self.result) if self._verifier else self.result
        if not result.may_stay:
            self.reopen(result.reason, PAWL)
        if result != self.result:
            self._update(**dict(result) | {"state": self.result.state})
        return result.may_stay

    def reopen(self, reason: str, actor: str) -> None:
        """Opens an ended transaction again, so that it can be undone."""
        self.record = self.record.model_copy(update={"holds_lease": True})
        self._update()
        try:
            claim_leases(self._ctx, self.record)
        except (ClusterError, RefusedError):
            self.release()
            raise
        self._update(actor, state=State.OPEN, reason=reason, severity_restored=None)

    def note_revert(self, gone: list[tuple[JournalEntry, str]]) -> None:
        """Records that someone reverted these writes after the commit. Pawl does not write them again."""
        notes = [describe_interference(entry, EntryState.REVERTED, author) for entry, author in gone]
        if len(gone) < sum(entry.state is EntryState.APPLIED for entry in self._executor.entries):
            notes.append(f"the rest of the change is still there, and `pawl undo {self.record.id}` takes it back")
        self._update(state=State.REVERTED_BY_CONTROLLER, reason="; ".join(notes), reverted_by=gone[0][1])
        for entry, author in gone:
            self._executor.mark(entry, EntryState.REVERTED, author)

    def abandon(self) -> None:
        """Undoes a transaction whose process has died or is about to end."""
        if not self.result.reason:
            self._update(reason="its process ended before the change was measured", interrupted=True)
        self.undo()

    def undo(self) -> None:
        """Rolls back the journaled writes, measures health afterwards, and records the final state."""
        try:
            entries = roll_back(self._executor)
        except ClusterError as error:
            raise StillOpenError(
                f"{self.record.id} is still open, and {State.OPEN.meaning}: {error}. "
                "Run `pawl recover` once the cluster answers"
            ) from error
        with suppress(ClusterError):  # `release` tries again, and reports it.
            release_fields(self._executor)
        state = state_after_undo([entry.state for entry in entries])
        notes = [
            describe_interference(e, e.state, e.note)
            for e in entries
            if e.note and e.state is not EntryState.NOT_APPLIED
        ]
        restored, peak, verdict = None, self.result.severity_peak, self.result.verdict
        if state is not State.UNDO_FAILED and {e.state for e in entries} & {EntryState.UNDONE, EntryState.NO_INVERSE}:
            steps = [step for preview in self.record.previews for step in preview.steps]
            after = measure_after_undo(self._executor, self._sampler(undone=True), steps)
            restored, peak = after.severity, max(peak or 0, after.peak)
            state = State.UNDONE_DEGRADED if after.harm and state is State.UNDONE else state
            if after.harm and state is State.APPLIED_NO_UNDO and verdict is Verdict.UNCHANGED:
                verdict = Verdict.REGRESSED  # The change is still there, so its harm counts although it showed late.
            notes += [f"after the undo, {reading.summary}" for reading in after.harm[:1]]
            notes += ["health after the undo could not be measured"] if restored is None else []
        reasons = dict.fromkeys([self.result.reason, *notes])
        reverter = next((entry.note for entry in entries if entry.state is EntryState.REVERTED), "")
        self._update(
            state=state,
            verdict=verdict,
            reason="; ".join(filter(None, reasons)),
            severity_peak=peak,
            severity_restored=restored,
            reverted_by=reverter,
        )
        self.release()

    def release(self) -> None:
        """Gives up its fields and its Leases. What cannot be done now stays on record, for the next writer."""
        try:
            release_fields(self._executor)
            release_leases(self._ctx, self.record)
        except ClusterError as error:
            self._ctx.say("lease", f"the Lease of {self.record.id} is left for `pawl recover` to remove: {error}")
            return
        self.record = self.record.model_copy(update={"holds_lease": False})
        self._update()

    def _send_latest(self) -> bool:
        try:
            claim_leases(self._ctx, self.record)
            for write in (*self.record.previews[-1].pauses, *self.record.previews[-1].writes):
                await_forward_jobs(self._ctx, self._executor.entries)
                self._executor.send(write)
        except (ClusterError, RefusedError) as error:
            self._update(reason=str(error))
            return False
        return True

    def _sampler(self, undone: bool = False) -> Sampler:
        if self.record.yardstick is None:
            raise RefusedError(f"{self.record.id} never passed its gates")
        return Sampler(self._ctx.collector, self.record.namespace, self.record.yardstick, self._last_busy, undone)

    def _update(self, actor: str = PAWL, /, **changes: Any) -> None:
        record = self.record.model_copy(update={"result": self.result.model_copy(update=changes)})
        self._ctx.ledger.transactions.update(self._lock, record, actor)
        self.record = record
