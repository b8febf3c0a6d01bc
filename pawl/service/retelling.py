"""What the interfaces and a post-mortem draw from an incident's story."""

from datetime import UTC, datetime

from pawl.domain.objects import Value
from pawl.domain.states import EntryState, ProposalState, State
from pawl.ledger.audit import GateName
from pawl.ledger.ledger import Ledger
from pawl.service.views import (
    AttemptView,
    CauseView,
    DiagnosisView,
    ProposalView,
    StoryView,
)

GATE_EVENTS: dict[str, tuple[GateName, str]] = {
    **{gate.passed: (gate, "passed") for gate in GateName},
    **{gate.closed: (gate, "closed") for gate in GateName},
}


class Moment(Value):
    """An event marked on the severity chart: a write, or the end of a transaction."""

    at: datetime
    kind: str
    """`action`, `kept`, `undo`, or `trouble` for an ending that pages a person."""
    text: str


class Gate(Value):
    """How a proposal fared at one of the gates before its first write."""

    name: GateName
    state: str
    """`passed`, `closed` or `not reached`."""
    detail: str = ""


def moments_of(ledger: Ledger, story: StoryView) -> list[Moment]:
    """The incident's writes and transaction endings, oldest first. Only the journal says whether a write was sent."""
    summaries = {attempt.transaction: attempt.summary for attempt in story.attempts}
    writes = [
        Moment(at=entry.journaled_at, kind="action", text=_sent(entry.write.verb, str(entry.write.target), entry.state))
        for transaction in summaries
        for entry in ledger.journal.of(transaction)
        if entry.journaled_at and not entry.for_undo and entry.state is not EntryState.NOT_APPLIED
    ]
    kinds: dict[str, str] = {state: "trouble" for state in State if state.calls_a_person and state is not State.OPEN}
    kinds |= {State.COMMITTED: "kept", State.UNDONE: "undo"}
    endings = [
        Moment(at=each.at, kind=kinds[each.event], text=f"{in_words(each.event)}: {summaries[each.subject]}")
        for each in story.audit
        if each.subject in summaries and each.event in kinds
    ]
    return sorted([*writes, *endings], key=lambda moment: moment.at)


def gates_of(story: StoryView, proposal: str) -> list[Gate]:
    """The result of each gate on the proposal's latest pass through them. Empty if it never reached the first."""
    met: dict[GateName, Gate] = {}
    for each in story.audit:
        if each.subject == proposal and each.event in GATE_EVENTS:
            name, state = GATE_EVENTS[each.event]
            if name is GateName.IDEMPOTENCY:  # The first gate begins a new pass.
                met.clear()
            met[name] = Gate(name=name, state=state, detail=each.detail)
    return [met.get(name) or Gate(name=name, state="not reached") for name in GateName] if met else []


def causes_of(story: StoryView) -> list[CauseView]:
    """The report's causes, or the latest proposal's while the run is in progress and has no report yet."""
    proposed = (proposal.causes for proposal in reversed(story.proposals) if proposal.causes)
    return list(story.causes or next(proposed, []))


def diagnosis_of(story: StoryView) -> DiagnosisView | None:
    """The diagnosis that named the likeliest cause, or else the latest."""
    likeliest = [f"{cause.kind.lower()}/{cause.name}" for cause in causes_of(story)[:1]]
    latest_first = story.diagnoses[::-1]
    return next((each for each in latest_first if each.cause in likeliest), next(iter(latest_first), None))


def symptoms_of(story: StoryView) -> list[str]:
    """The symptoms as they were before any repair."""
    proposed = (proposal.symptoms for proposal in story.proposals if proposal.symptoms)
    return list(next(proposed, [symptom.summary for symptom in story.symptoms]))


def attempt_at(story: StoryView, proposal: ProposalView) -> AttemptView | None:
    """The attempt that carried out this proposal, if there was one."""
    return next((each for each in story.attempts if each.transaction == proposal.transaction), None)


def severities_of(attempt: AttemptView) -> str:
    measured = [
        (attempt.severity_before, "before"),
        (attempt.severity_peak, "at worst"),
        (attempt.severity_after, "with the change"),
        (attempt.severity_restored, "after the undo"),
    ]
    return ", ".join(f"{value:g} {label}" for value, label in measured if value is not None)


def decision_on(proposal: ProposalView) -> str:
    state = proposal.state
    if state == ProposalState.PENDING:
        return f"Waits until {in_utc(proposal.expires_at)}"
    if state == ProposalState.EXPIRED:
        return f"Expired at {in_utc(proposal.expires_at)}" + ("" if proposal.seen else ", unseen")
    words = {ProposalState.USED: "Approved", ProposalState.REFUSED: "Approved", ProposalState.SUPERSEDED: "Withdrawn"}
    when = f" at {in_utc(proposal.decided_at)}" if proposal.decided_at else ""
    note = f": {proposal.note}" if proposal.note else ""
    return f"{words.get(state, in_words(state))} by {proposal.decided_by}{when}{note}"


def in_utc(at: datetime, form: str = "%Y-%m-%d %H:%M:%S UTC") -> str:
    return at.astimezone(UTC).strftime(form)


def in_words(name: str) -> str:
    return name.replace("_", " ").capitalize()


def _sent(verb: str, target: str, state: EntryState) -> str:
    if state is EntryState.INTENDED:
        return f"Journaled, and not confirmed yet: {verb} {target}"
    return f"Applied: {verb} {target}"
