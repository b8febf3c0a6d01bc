"""How an incident stands, in the few words that head its card or page."""

from pawl.domain.states import Outcome, ProposalState, State
from pawl.ledger.audit import EventKind
from pawl.service.retelling import in_words
from pawl.service.views import ProposalView, StoryView

OUTCOMES = {
    Outcome.UNHEALTHY: ("🔎", "Unhealthy"),
    Outcome.AWAITING_APPROVAL: ("🔎", "Unhealthy"),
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
        (is_being_made(story), "⏳", "Change in progress"),
        (proposals_in(story, ProposalState.PENDING), "✋", "Waiting for approval"),
        (story.pause, "⏳", "Paused"),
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


def is_being_made(story: StoryView) -> bool:
    return any(attempt.state == State.OPEN for attempt in story.attempts)
