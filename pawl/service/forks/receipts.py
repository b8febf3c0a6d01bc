"""Gathers the facts for a branch's receipt.

Until the branch starts, all six gates are judged afresh each time. After that, only the last one is.
"""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

from pydantic import ValidationError

from pawl.actions.registry import action_for, registry
from pawl.agents.forks import Hint, unused_hint_notes
from pawl.agents.pipeline import Priors, assess
from pawl.domain.errors import ClusterError, NotFoundError, TelemetryError, UsageError
from pawl.domain.forks import STATE_KEYS, Fidelity, GateFindings, HintUse, Pin, ReceiptState, Restoration
from pawl.domain.objects import Json, Ref
from pawl.domain.states import State
from pawl.evidence.evidence import Evidence
from pawl.ledger.forks import Branch, Fork, LedgerPosition
from pawl.ledger.ledger import Ledger
from pawl.orchestrator.forks import Checkpoint, NamespaceDigest, Stamp, checkpoint_at, fingerprints_of, pins_of
from pawl.orchestrator.state import Investigation
from pawl.service.forks.context import ForkContext
from pawl.service.forks.edits import widenings
from pawl.service.forks.effects import effects_since
from pawl.service.forks.gates import BranchResult, Gate, judge, state_of
from pawl.service.queries import incident_of
from pawl.transaction.context import ClusterContext

PINS_EDITED = {"model": "model", "prompts": "prompts", "max_attempts": "routing"}
"""The pin that each of these edits changes on purpose."""


@dataclass(frozen=True)
class NamespaceReading:
    """What a receipt needs of the whole namespace. `digest` is None if that could not be read."""

    at: datetime
    digest: NamespaceDigest | None
    hint: Hint | None


@dataclass(frozen=True)
class ForkReceipt:
    """How far a branch can be trusted: the facts about it, and the gates that they pass or fail."""

    parent: str
    checkpoint: str
    branch: Branch | None
    """None if there was nothing to fork from."""
    findings: GateFindings
    result: BranchResult = field(default_factory=BranchResult)
    notes: tuple[str, ...] = ()
    """Remarks for the caller. They may quote the hint, so the receipt's JSON leaves them out."""
    reading: NamespaceReading | None = None
    """None once the branch has started."""

    @property
    def gates(self) -> list[Gate]:
        return judge(self.parent, self.branch.id if self.branch else None, self.findings, self.result)

    @property
    def state(self) -> ReceiptState:
        return state_of(self.gates)


def branch_of(ledger: Ledger, subject: str) -> Branch:
    incident = incident_of(ledger, subject)
    if (branch := ledger.branches.get(incident.id)) is None:
        raise NotFoundError(f"{incident.id} is not a branch: `pawl fork {incident.id}` makes one")
    return branch


def receipt_of(context: ForkContext, subject: str, reading: NamespaceReading | None = None) -> ForkReceipt:
    """The receipt as it stands. With an earlier `reading`, it is quicker, and fit only to be shown."""
    branch = branch_of(context.ledger, subject)
    return receipt_of_started(context.ledger, branch) or _receipt_of_unstarted(context, branch, reading)


def receipt_of_started(ledger: Ledger, branch: Branch) -> ForkReceipt | None:
    """The receipt from the findings that were stored when the branch started. None if it has not."""
    if branch.findings is None:
        return None
    incident, records = incident_of(ledger, branch.id), ledger.transactions.of(branch.id)
    commits = [record.id for record in records if record.result.state is State.COMMITTED]
    once_kept = [event.subject for event in ledger.audit.of(branch.id) if event.event == State.COMMITTED]
    result = BranchResult(
        outcome=incident.report.outcome if incident.report else incident.outcome,
        commits=commits,
        taken_back=[transaction for transaction in once_kept if transaction not in commits],
        repaired_first=ledger.fork_trees.repaired_during(branch),
    )
    return ForkReceipt(branch.parent, branch.checkpoint, branch, branch.findings, result)


def _receipt_of_unstarted(context: ForkContext, branch: Branch, reading: NamespaceReading | None) -> ForkReceipt:
    """Gathers the findings afresh, from the ledger, the cluster and Slack."""
    ledger, incident = context.ledger, incident_of(context.ledger, branch.id)
    point = checkpoint_at(ledger.database, branch.parent_run, branch.checkpoint)
    if point is None:
        return ForkReceipt(branch.parent, branch.checkpoint, branch, GateFindings())
    copy = checkpoint_at(ledger.database, branch.run, branch.checkpoint)
    stamp, ctx = point.stamp, context.cluster_context_for(incident)
    before = _state_at(point)
    if reading is None:
        evidence = _evidence(ctx, incident.namespace)
        digest = NamespaceDigest.of(evidence, context.config) if evidence else None
        reading = NamespaceReading(datetime.now(UTC), digest, _hint(context, branch, before, evidence))
    hint = reading.hint
    findings = GateFindings(
        fork_point_exists=True,
        keys=_restorations(stamp, copy.stored if copy else {}, ledger.fork_trees.position(stamp.incident)),
        effects=effects_since(context, ctx, branch, stamp.at),
        widens=widenings(
            branch.edit,
            before.steering,
            hint.targets if hint else None,
            _implicated(ledger, branch, before),
            context.config.max_attempts,
        ),
        authorised_by=branch.authorised_by,
        pins=_pins(branch, stamp.pins, pins_of(context.config, incident.namespace)),
        fidelity=_fidelity(stamp.world, reading.digest),
        hint=_use_of(hint, context.config.model is not None) if branch.edit.hint else None,
    )
    notes = unused_hint_notes(hint, context.config.model is not None) if hint else []
    return ForkReceipt(branch.parent, branch.checkpoint, branch, findings, notes=tuple(notes), reading=reading)


def _restorations(stamp: Stamp, state: Json, position: LedgerPosition) -> dict[str, Restoration]:
    """Checks the stamp's fingerprints against the state in the branch's own thread, and the ledger as it is now."""
    actions = [name for name in stamp.actions if name in registry()]
    found = fingerprints_of(state, actions, position.approvals[: stamp.approvals], position.journal[: stamp.journal])
    unusable = _unusable(state)
    return {
        key: Restoration(
            fingerprint=stamp.fingerprints.get(key),
            restored=found[key] == stamp.fingerprints.get(key) and key != unusable,
        )
        for key in STATE_KEYS
    }


def _unusable(state: Json) -> str | None:
    """The one of STATE_KEYS that this release cannot load, even if its fingerprint matches."""
    try:
        restored = Investigation.model_validate(state)
        plans = [plan for cause in (*restored.causes, *restored.advice.causes) for plan in cause.repairs]
        for plan in filter(None, [restored.request, restored.plan, restored.joint_plan, *plans]):
            for call in plan.calls:
                action_for(call)
    except ValidationError as error:
        return "evidence" if error.errors()[0]["loc"][:1] == ("detection",) else "memory"
    except UsageError:
        return "registry"
    return None


def _evidence(ctx: ClusterContext | None, namespace: str) -> Evidence | None:
    """Reads the namespace. None if that fails, and the receipt then gives the fidelity as unknown."""
    with suppress(ClusterError, TelemetryError, UsageError):
        return ctx.gather(namespace) if ctx else None
    return None


def _state_at(point: Checkpoint) -> Investigation:
    """The checkpoint's state, or an empty one if it cannot be read. The second gate reports that failure."""
    with suppress(ValidationError):
        return point.state
    return Investigation()


def _hint(context: ForkContext, fork: Fork, before: Investigation, evidence: Evidence | None) -> Hint | None:
    """Parses the hint as the branch would. None if that needs the cluster, and it could not be read."""
    if not fork.edit.hint:
        return Hint()
    if evidence is None:
        return None
    return assess(evidence, context.config.weights, Priors(steering=before.steering.after(fork.edit))).hint


def _use_of(hint: Hint | None, has_model: bool) -> HintUse:
    if hint is None:
        return "unread"
    if not unused_hint_notes(hint, has_model):
        return "used"
    return "partly unused" if has_model or hint.targets else "unused"


def _implicated(ledger: Ledger, branch: Branch, before: Investigation) -> set[Ref]:
    """The objects that the parent had already connected with the incident."""
    graph, causes = ledger.charts.graph(branch.id), [*before.causes, *before.advice.causes]
    targets = {call.target for cause in causes for plan in cause.repairs for call in plan.calls}
    return {*(graph.nodes if graph else []), *(cause.ref for cause in causes), *targets}


def _pins(branch: Branch, then: dict[str, str], now: dict[str, str]) -> dict[str, Pin]:
    edited = {PINS_EDITED.get(name) for name in branch.edit.classes}
    expected = then | branch.pins
    return {
        name: Pin(
            expected=expected.get(name),
            actual=now[name],
            deliberate=name in edited or expected.get(name) != then.get(name),
        )
        for name in now
    }


def _fidelity(then: NamespaceDigest | None, now: NamespaceDigest | None) -> Fidelity:
    if now is None:
        return Fidelity(
            level="unknown", detail="the cluster or its metrics could not be read, so things may have changed"
        )
    if then is None:
        return Fidelity(level="unknown", detail="the checkpoint has no record of the cluster")
    if moved := [name for name, value in then if value != getattr(now, name)]:
        detail = f"the namespace's {' and '.join(moved)} have changed since the checkpoint, so the branch looks again"
        return Fidelity(level="partial", detail=detail)
    return Fidelity(level="full", detail="the namespace's specs and symptoms are as they were at the checkpoint")
