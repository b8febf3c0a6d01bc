"""Summarises an incident's story for Slack, the console, the CLI and the post-mortem.

That is its headline, causes, symptoms, gate results, decisions and timeline.
"""

from datetime import UTC, datetime

from pawl.agents.ranking import WELL_FOUNDED
from pawl.domain.objects import Value
from pawl.domain.plans import Basis, BlastRadius, Cause
from pawl.domain.states import EntryState, Outcome, ProposalState, State
from pawl.evidence.changes import done_by
from pawl.ledger.audit import EventKind, GateName
from pawl.ledger.cases import diagnosis_behind
from pawl.ledger.ledger import Ledger
from pawl.service.views import AttemptView, CauseView, DiagnosisView, EditView, EpisodeView, ProposalView, StoryView

GATE_EVENTS: dict[str, tuple[GateName, str]] = {
    **{gate.passed: (gate, "passed") for gate in GateName},
    **{gate.closed: (gate, "closed") for gate in GateName},
}
CHECKS = {
    GateName.IDEMPOTENCY: "not tried before",
    GateName.BREAKER: "no breaker is open",
    GateName.PRECONDITION: "still needed",
    GateName.DRY_RUN: "dry run as approved",
}
"""Users see these gates as "pre-flight checks", so that they are not confused with the gates of a receipt."""
LABELS: dict[str, str] = {
    State.OPEN: "In progress",
    State.COMMITTED: "Kept",
    State.UNDONE_DEGRADED: "Undone, but less healthy",
    State.UNDO_CONFLICT: "Not fully undone",
    State.REVERTED_BY_CONTROLLER: "Changed back by another",
    State.APPLIED_NO_UNDO: "Cannot be undone",
    ProposalState.SUPERSEDED: "Withdrawn",
    ProposalState.USED: "Approved",
    Outcome.AWAITING_MERGE: "Waiting for a merge",
    Outcome.AWAITING_APPROVAL: "Waiting for approval",
    EventKind.TRANSACTION_OPEN: "Change started",
    EventKind.SNOOZED: "Taken over",
    EventKind.SNOOZE_ENDED: "Handed back",
    EventKind.BLIND: "Pawl cannot see",
    EventKind.CONFIGURATION_PINNED: "New configuration accepted",
    **{gate.passed: f"Pre-flight check passed: {words}" for gate, words in CHECKS.items()},
    **{gate.closed: f"Pre-flight check failed: {words}" for gate, words in CHECKS.items()},
}
"""For the stored names that do not explain themselves."""


class TimelineEvent(Value):
    """An event marked on the severity chart: a write, or the end of a transaction."""

    at: datetime
    kind: str
    """`action`, `kept`, `undo`, or `trouble` for an ending that pages a person."""
    text: str


class GateResult(Value):
    """How a proposal fared at one of the gates before its first write."""

    name: GateName
    state: str
    """`passed`, `closed` or `not reached`."""
    detail: str = ""

    def __str__(self) -> str:
        result = {"closed": "failed", "not reached": "skipped"}.get(self.state, self.state)
        return f"{CHECKS[self.name]}: {result}"


def timeline_of(ledger: Ledger, story: StoryView) -> list[TimelineEvent]:
    """The incident's writes and transaction endings, oldest first. Only the journal says whether a write was sent."""
    summaries = {attempt.transaction: attempt.summary for attempt in story.attempts}
    writes = [
        TimelineEvent(
            at=entry.journaled_at, kind="action", text=_sent(entry.write.verb, str(entry.write.target), entry.state)
        )
        for transaction in summaries
        for entry in ledger.journal.of(transaction)
        if entry.journaled_at and not entry.for_undo and entry.state is not EntryState.NOT_APPLIED
    ]
    kinds: dict[str, str] = {state: "trouble" for state in State if state.needs_escalation and state is not State.OPEN}
    kinds |= {State.COMMITTED: "kept", State.UNDONE: "undo"}
    endings = [
        TimelineEvent(at=each.at, kind=kinds[each.event], text=f"{in_words(each.event)}: {summaries[each.subject]}")
        for each in story.audit
        if each.subject in summaries and each.event in kinds
    ]
    return sorted([*writes, *endings], key=lambda moment: moment.at)


def gates_of(story: StoryView, proposal: str) -> list[GateResult]:
    """The result of each gate on the proposal's latest pass through them. Empty if it never reached the first."""
    met: dict[GateName, GateResult] = {}
    for each in story.audit:
        if each.subject == proposal and each.event in GATE_EVENTS:
            name, state = GATE_EVENTS[each.event]
            if name is GateName.IDEMPOTENCY:  # The first gate begins a new pass.
                met.clear()
            met[name] = GateResult(name=name, state=state, detail=each.detail)
    return [met.get(name) or GateResult(name=name, state="not reached") for name in GateName] if met else []


def other_findings(episode: EpisodeView) -> list[tuple[datetime | None, CauseView]]:
    """The likeliest cause of each diagnosis, with its time, leaving out repeats and the episode's own first cause."""
    told, others = {cause.summary for cause in episode.causes[:1]}, []
    for diagnosis in episode.diagnoses:
        for cause in (cause for cause in diagnosis.causes[:1] if cause.summary not in told):
            told.add(cause.summary)
            others.append((diagnosis.at, cause))
    return others


def diagnosis_of(story: StoryView) -> DiagnosisView | None:
    """The diagnosis that named the likeliest cause, or else the latest."""
    return diagnosis_behind(story.causes, story.diagnoses) or next(reversed(story.diagnoses), None)


def edit_in_words(edit: EditView) -> str:
    when = f" ({in_utc(edit.made_at)})" if edit.made_at else ""
    return f"{edit.target} {done_by(edit.what, edit.author)}{when}"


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
    scores = ", ".join(f"{value:g} {label}" for value, label in measured if value is not None)
    return scores and f"Symptom score (0 is healthy): {scores}"


def decision_on(proposal: ProposalView) -> str:
    state = proposal.state
    if state == ProposalState.PENDING:
        return f"Waits until {in_utc(proposal.expires_at)}"
    if state == ProposalState.EXPIRED:
        return f"Expired at {in_utc(proposal.expires_at)}" + ("" if proposal.seen else ", unseen")
    when = f" at {in_utc(proposal.decided_at)}" if proposal.decided_at else ""
    note = f": {proposal.note}" if proposal.note else ""
    return f"{in_words(state.decision)} by {proposal.decided_by}{when}{note}"


def in_utc(at: datetime, form: str = "%Y-%m-%d %H:%M:%S UTC") -> str:
    return at.astimezone(UTC).strftime(form)


def in_words(name: str) -> str:
    """What people read for a state or an event."""
    return LABELS.get(name) or name.replace("_", " ").capitalize()


def is_a_guess(cause: Cause) -> bool:
    """Whether Pawl has too little evidence to call it a finding. A person's hint is not evidence."""
    return cause.basis is Basis.PERSON or cause.confidence < WELL_FOUNDED


def rating_of(cause: Cause) -> str:
    if cause.basis is Basis.PERSON:
        return "suggested cause"
    return "only a guess" if is_a_guess(cause) else "likely cause"


def grounds_of(cause: Cause) -> str:
    """A cause's basis and confidence. The confidence of a person's hint only ranks it first, so it is not shown."""
    confidence = "" if cause.basis is Basis.PERSON else f"{cause.confidence:.0%} confident"
    return ", ".join(filter(None, [cause.basis_in_words, confidence]))


def reach_of(radius: BlastRadius) -> list[str]:
    """What a change disturbs."""
    last = " (the last one that serves)" if radius.last_replica and radius.down_at_once else ""
    return [
        f"Pods replaced: {radius.pods_replaced}",
        f"Pods out of service meanwhile: {radius.down_at_once}{last}",
        f"Called by: {', '.join(radius.callers) or 'nothing known'}",
    ]


def _sent(verb: str, target: str, state: EntryState) -> str:
    if state is EntryState.INTENDED:
        return f"Being sent, and not confirmed yet: {verb} {target}"
    return f"Applied: {verb} {target}"


OUTCOMES = {
    Outcome.UNHEALTHY: ("🔎", "Unhealthy"),
    Outcome.AWAITING_APPROVAL: ("🔎", "Unhealthy"),
    Outcome.AWAITING_MERGE: ("✋", "Waiting for a merge"),
    Outcome.ESCALATED: ("🔶", "Escalated: left to a person"),
    Outcome.IMPROVED: ("🔶", "Improved, but not healthy"),
    Outcome.UNKNOWN: ("❔", "Health unknown"),
    Outcome.RESOLVED: ("✅", "Resolved"),
    Outcome.HEALTHY: ("✅", "Healthy again"),
}
OVER = (Outcome.RESOLVED, Outcome.HEALTHY)


def headline(story: StoryView) -> tuple[str, str]:
    """The emoji and the few words that head an incident's card or page.

    The state of its transactions takes priority over its outcome, which is stored a moment later.
    """
    states = [attempt.state for attempt in story.attempts if attempt.state != State.NOT_APPLIED]
    last = states[-1] if states else State.COMMITTED
    fix_is_gone = story.outcome in (Outcome.RESOLVED, Outcome.IMPROVED) and last != State.COMMITTED
    gravest_first = [
        (State.UNDO_FAILED in states, "🚨", "Undo failed"),
        (undo_is_queued(story), "⏳", "Undo asked for, not done yet"),
        (has_open_transaction(story), "⏳", "Change in progress"),
        (proposals_in(story, ProposalState.PENDING), "✋", "Waiting for approval"),
        (story.pause, "⏳", "Paused"),
        (is_discarded(story), "❔", "Discarded"),
        (is_dormant(story), "🌱", "Not started"),
        (proposals_in(story, ProposalState.APPROVED), "⏳", "Approved, not applied yet"),
        (story.calls, "🚨", "Needs a person"),
        (fix_is_gone, "🔶", in_words(last)),
        (story.snooze and story.outcome not in OVER, "👤", "Taken over"),
    ]
    return next(((sign, words) for holds, sign, words in gravest_first if holds), OUTCOMES[story.outcome])


def proposals_in(story: StoryView, *states: ProposalState) -> list[ProposalView]:
    return [proposal for proposal in story.proposals if proposal.state in states]


def is_dormant(story: StoryView) -> bool:
    """Whether the incident is a branch that has not been started."""
    return bool(story.parent) and all(each.event != EventKind.BRANCH_STARTED for each in story.audit)


def is_discarded(story: StoryView) -> bool:
    return any(each.event == EventKind.BRANCH_DISCARDED for each in story.audit)


def undo_is_queued(story: StoryView) -> bool:
    """Whether an undo was asked for and has not ended, either in a new state of its transaction or in a page."""
    relevant = {EventKind.UNDO_ASKED_FOR, EventKind.NEEDS_A_PERSON, *State} - {State.OPEN, State.COMMITTED}
    last = next((each for each in reversed(story.audit) if each.event in relevant), None)
    if last is None or last.event != EventKind.UNDO_ASKED_FOR:
        return False
    # An undo is asked of the whole incident, of a proposal, or of a transaction.
    if last.subject == story.id:
        return bool(story.undoable)
    transaction = next((each.transaction for each in story.proposals if each.id == last.subject), last.subject)
    return transaction in story.undoable


def has_open_transaction(story: StoryView) -> bool:
    return any(attempt.state == State.OPEN for attempt in story.attempts)
