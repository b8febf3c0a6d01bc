"""The outcomes and states that Pawl reports. Scripts depend on their values."""

from enum import StrEnum


class Verdict(StrEnum):
    REGRESSED = "regressed"
    INCONCLUSIVE = "inconclusive"
    RECOVERED = "recovered"
    IMPROVED = "improved"
    UNCHANGED = "unchanged"
    HARMLESS = "harmless"
    """A person put back an edit that a repair had taken back with others, and nothing got worse."""

    @property
    def keeps(self) -> bool:
        return self in (Verdict.RECOVERED, Verdict.IMPROVED, Verdict.HARMLESS)


class State(StrEnum):
    """What a transaction left in the cluster."""

    OPEN = "open"
    COMMITTED = "committed"
    NOT_APPLIED = "not_applied"
    UNDONE = "undone"
    UNDONE_DEGRADED = "undone_degraded"
    UNDO_CONFLICT = "undo_conflict"
    REVERTED_BY_CONTROLLER = "reverted_by_controller"
    APPLIED_NO_UNDO = "applied_no_undo"
    UNDO_FAILED = "undo_failed"

    @property
    def needs_escalation(self) -> bool:
        """Whether a person has to look at what the transaction left."""
        return self not in (State.COMMITTED, State.NOT_APPLIED, State.UNDONE)

    @property
    def meaning(self) -> str:
        return {
            State.OPEN: "the cluster may hold a change that has not been measured yet",
            State.COMMITTED: "the change was kept, and is in the cluster",
            State.NOT_APPLIED: "the cluster was never touched",
            State.UNDONE: "Pawl has taken the change back",
            State.UNDONE_DEGRADED: "the cluster has its old specs, but is less healthy than before",
            State.UNDO_CONFLICT: "the cluster holds someone else's edit, which was kept",
            State.REVERTED_BY_CONTROLLER: "a controller or a person changed it back",
            State.APPLIED_NO_UNDO: "the cluster holds a change that did not help and cannot be undone",
            State.UNDO_FAILED: "the cluster holds a change that should not be there",
        }[self]


class EntryState(StrEnum):
    """What became of one journaled write."""

    INTENDED = "intended"
    NOT_APPLIED = "not_applied"
    APPLIED = "applied"
    UNDOING = "undoing"
    UNDONE = "undone"
    CONFLICT = "conflict"
    REVERTED = "reverted"
    NO_INVERSE = "no_inverse"
    UNDO_FAILED = "undo_failed"


IN_THE_CLUSTER = (EntryState.APPLIED, EntryState.UNDOING, EntryState.UNDO_FAILED)


def state_after_undo(entries: list[EntryState]) -> State:
    """A transaction's state after an undo, which is that of its worst write."""
    worst_first = {
        EntryState.UNDO_FAILED: State.UNDO_FAILED,
        EntryState.CONFLICT: State.UNDO_CONFLICT,
        EntryState.REVERTED: State.REVERTED_BY_CONTROLLER,
        EntryState.NO_INVERSE: State.APPLIED_NO_UNDO,
        EntryState.UNDONE: State.UNDONE,
    }
    return next((state for entry, state in worst_first.items() if entry in entries), State.NOT_APPLIED)


class ProposalState(StrEnum):
    PENDING = "pending"
    APPROVED = "approved"
    REJECTED = "rejected"
    EXPIRED = "expired"
    SUPERSEDED = "superseded"
    REFUSED = "refused"
    USED = "used"

    @property
    def decision(self) -> "ProposalState":
        """What was decided. A proposal that was used, or that a gate refused, had been approved."""
        return ProposalState.APPROVED if self in (ProposalState.USED, ProposalState.REFUSED) else self


class Outcome(StrEnum):
    HEALTHY = "healthy"
    UNHEALTHY = "unhealthy"
    UNKNOWN = "unknown"
    RESOLVED = "resolved"
    IMPROVED = "improved"
    AWAITING_APPROVAL = "awaiting_approval"
    AWAITING_MERGE = "awaiting_merge"
    ESCALATED = "escalated"

    @property
    def exit_code(self) -> int:
        return 0 if self in (Outcome.HEALTHY, Outcome.RESOLVED) else 3
