"""What one process holds while it advances a run. None of it is checkpointed, and all of it can be lost."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property

from pawl.agents.incident_scope import IncidentScope
from pawl.domain.cases import RunKind
from pawl.domain.conversation import ModelExchange
from pawl.domain.errors import LedgerError, LockLostError, StillOpenError
from pawl.domain.forks import Steering
from pawl.domain.plans import DryRun
from pawl.domain.risk import RiskClass
from pawl.domain.states import State
from pawl.evidence.evidence import Evidence
from pawl.ledger.drills import Drill
from pawl.ledger.forks import Branch
from pawl.ledger.incidents import Incident, Run
from pawl.ledger.ledger import Ledger
from pawl.ledger.locks import Lock
from pawl.tools.llm import ChatModel
from pawl.transaction.context import ClusterContext
from pawl.transaction.transaction import Transaction


@dataclass(frozen=True)
class Approver:
    """Someone who approves in advance whatever a command proposes, up to a class of risk."""

    name: str
    allows: RiskClass = RiskClass.ROUTINE

    def covers(self, change: DryRun) -> bool:
        """Whether the change's risk is allowed. One stored without a risk passes the gates only if routine."""
        return not (change.risk and change.risk.level.exceeds(self.allows))


@dataclass
class RunReader:
    """What it takes to choose a run's next plan. A dry run has no more than this, and its run is never stored."""

    ctx: ClusterContext
    run: Run
    last_evidence: Evidence | None = field(default=None, kw_only=True)

    @property
    def ledger(self) -> Ledger:
        return self.ctx.ledger

    @property
    def evidence(self) -> Evidence:
        return self.last_evidence or self.refresh_evidence()

    @cached_property
    def branch(self) -> Branch | None:
        return self.ledger.branches.get(self.run.incident) if self.run.incident else None

    def refresh_evidence(self) -> Evidence:
        self.last_evidence = self.ctx.gather(self.run.namespace)
        return self.last_evidence


@dataclass
class RunSession(RunReader):
    """The lock and transaction that one process holds while it advances a run."""

    claim: Lock
    """Keeps other processes from advancing the namespace's runs at the same time."""
    approver: Approver | None = None
    visited: Collection[str] = ()
    """The keys of incidents that have just been investigated, which a new run leaves aside."""
    steps: int = 0
    """How many nodes it may run although the run is paused."""
    checkpoint: str | None = None
    has_detected: bool = False
    """Whether `detect` has run in this process. A finding from before a crash may be any age, and is not acted on."""
    proposed: str = ""
    """The id of the proposal that this process made last."""
    lock: Lock | None = None
    transaction: Transaction | None = None
    exchanges: list[ModelExchange] = field(default_factory=list)
    """The requests to a model, and its replies, in the node that is running."""

    @property
    def drill(self) -> Drill | None:
        run, drills = self.ledger.incidents.run(self.run.id), self.ledger.drills
        if run.incident:
            return drills.get(self.incident(run.incident).drill)
        return drills.get(run.drill if run.unattended else drills.open_in(run.cluster, run.namespace))

    @property
    def kind(self) -> RunKind:
        return drill.kind if (drill := self.drill) else RunKind.REAL

    def model(self, steering: Steering) -> ChatModel | None:
        """The model to ask. A fork may name another at the same endpoint, and always asks if it edits the input."""
        if (model := self.ctx.model) is None or not steering.needs_a_model:
            return model
        chosen = {"name": steering.model or model.config.name, "consult": "first"}
        return replace(model, config=model.config.model_copy(update=chosen))

    def max_attempts(self, steering: Steering) -> int:
        return steering.max_attempts or self.ctx.config.max_attempts

    def incident(self, incident: str | None) -> Incident:
        found = self.ledger.incidents.get(incident or "")
        if found is None:
            raise LedgerError(f"the ledger has no incident {incident}")
        return found

    def incident_scope(self, incident: str | None) -> IncidentScope:
        """The run's scope: the whole namespace for a command, and for the service all that is no other incident's."""
        if self.run.by_hand or not self.run.unattended:
            return IncidentScope(self.evidence, None, ())
        live = self.ledger.incidents.live_roots(self.run.cluster, self.run.namespace, self.run.drill)
        if incident:
            own = self.incident(incident).key
            return IncidentScope(self.evidence, own, {other.key for other in live} - {own})
        running = self.ledger.incidents.in_progress(self.run.cluster, self.run.namespace)
        waiting = [other.key for other in live if other.id in running]
        return IncidentScope(self.evidence, None, {*waiting, *self.visited})

    def release_lock(self) -> None:
        """Releases the lock, and forgets the transaction."""
        lock, self.lock, self.transaction = self.lock, None, None
        if lock:
            lock.release()

    def abandon(self, error: BaseException) -> None:
        """Undoes an open change on the way out, unless the error itself rules that out."""
        if isinstance(error, LockLostError | LedgerError):
            if self.lock:
                self.lock.forget()
            if isinstance(error, LedgerError) and self.transaction and self.transaction.result.state is State.OPEN:
                raise LedgerError(
                    f"{self.transaction.record.id} is still open, and {State.OPEN.meaning}: {error}. "
                    "Run `pawl recover` once the database answers"
                ) from error
            return
        transaction = None if isinstance(error, StillOpenError) else self.transaction
        try:
            if transaction and transaction.result.state is State.OPEN:
                self.ctx.say("undo", f"undoing {transaction.record.id} before stopping")
                transaction.abandon()
        finally:
            if transaction:
                state = transaction.result.state
                advice = ". Run `pawl recover`" if state is State.OPEN else ""
                self.ctx.say("undo", f"{transaction.record.id} is {state}: {state.meaning}{advice}")
            self.release_lock()
