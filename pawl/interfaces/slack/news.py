"""What a notice is worth saying, now that it is being delivered, and whether it has to wake someone."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from pawl.domain.objects import Json
from pawl.domain.states import Outcome, ProposalState, State
from pawl.interfaces.slack.posts import Passage, Post, in_local_time, line, lines, small_print
from pawl.interfaces.slack.titles import drill_mark, place
from pawl.ledger.audit import PAWL, AuditEvent, EventKind
from pawl.ledger.halts import EVERYWHERE
from pawl.ledger.outbox import Notice
from pawl.service.headlines import OUTCOMES, proposals_in
from pawl.service.retelling import in_words
from pawl.service.views import (
    StoryView,
)

LEFT_TO_THE_CARD = (
    EventKind.OPENED,
    EventKind.PROPOSED,
    EventKind.TRANSACTION_OPEN,
    EventKind.CALL_ENDED,
    State.OPEN,
    Outcome.UNHEALTHY,
)
ALARMS = (EventKind.WRITES_STOPPED, EventKind.STUCK, EventKind.BLIND, EventKind.NODE_FAILED)
TITLES: dict[str, str] = {
    **{outcome.value: words for outcome, (_, words) in OUTCOMES.items()},
    EventKind.SNOOZED: "Taken over",
    EventKind.SNOOZE_ENDED: "Handed back",
    ProposalState.SUPERSEDED: "Withdrawn",
    ProposalState.EXPIRED: "Expired, and not applied",
    EventKind.MARKED_RIGHT: "Diagnosis marked right",
    EventKind.MARKED_WRONG: "Diagnosis marked wrong",
}
LATE = timedelta(seconds=60)


@dataclass(frozen=True)
class News:
    """A message that reports a notice, in an incident's thread or in the channel."""

    key: str
    """Messages with the same key are posted only once."""
    post: Post
    to_channel: bool = False


def general_news(notice: Notice, cluster: str, approvers: Sequence[str]) -> News:
    """The message for a notice that belongs to no incident, such as a stop of all writes."""
    about = "everywhere" if notice.subject == EVERYWHERE else notice.subject
    title, text = in_words(notice.event), [f"{about}{_by_actor(notice)}", notice.detail]
    parts = [Passage(title, lines([*text, f"Told by the Pawl of cluster {cluster}"], longest=1_000), 1_500)]
    post = Post(
        f"{title}: {'. '.join(text)}", [*parts, *_late_note(notice)], approvers if notice.event in ALARMS else ()
    )
    return News(f"notice/{notice.id}", post)


def incident_news(notice: Notice, story: StoryView, approvers: Sequence[str]) -> News | None:
    """The thread reply for a notice. None if the card already shows it, or if it is a reminder that is out of date."""
    if notice.event in (Outcome.AWAITING_APPROVAL, EventKind.EXPIRING):
        return _approval_request(notice, story, approvers)
    if notice.event in (EventKind.NEEDS_A_PERSON, EventKind.STILL_NEEDS_A_PERSON):
        return _page(notice, story, approvers)
    if notice.event in LEFT_TO_THE_CARD or _is_repeated_by_page(notice, story):
        return None
    title = TITLES.get(notice.event) or in_words(notice.event)
    proposal = next((each for each in story.proposals if each.id == notice.subject), None)
    about = "" if notice.subject == story.id else notice.subject
    if proposal:
        about += f": {proposal.change.summary}"
    elif notice.event in list(State):
        about += f": {State(notice.event).meaning}"
    expired_unseen = proposal and notice.event == ProposalState.EXPIRED and not proposal.seen
    detail = "Nobody had opened it." if expired_unseen else notice.detail
    # A detail that already names the person is not followed by the name again.
    who = "" if notice.actor == PAWL or notice.actor in detail else f"By {notice.actor}"
    post = _reply(story, title, [about, detail, who], _late_note(notice))
    return News(f"notice/{notice.id}", post, to_channel=notice.event == EventKind.REOPENED)


def _approval_request(notice: Notice, story: StoryView, approvers: Sequence[str]) -> News | None:
    """The reply that asks approvers to answer a pending proposal.

    It depends on the incident's outcome, because a proposal that `auto` will approve is briefly pending too.
    """
    pending = proposals_in(story, ProposalState.PENDING)
    if notice.event == EventKind.EXPIRING:
        title, found = "About to expire", [each for each in pending if each.id == notice.subject]
    else:
        title, found = "Approval needed", pending if story.outcome == Outcome.AWAITING_APPROVAL else []
    if not found:
        return None
    proposal = found[-1]
    # The notice's own count of minutes would be wrong after an outage.
    until = small_print(f"Answer on the card before {in_local_time(proposal.expires_at)}")
    text = [place(story), f"{proposal.id}: {proposal.change.summary}"]
    return News(f"{notice.event}/{proposal.id}", _reply(story, title, text, [until], approvers), to_channel=True)


def _page(notice: Notice, story: StoryView, approvers: Sequence[str]) -> News | None:
    """The reply that pages the approvers. Of several reminders that are queued, only the last is posted."""
    key, text = f"notice/{notice.id}", [place(story), notice.detail]
    is_open = any(call.subject == notice.subject for call in story.calls)
    if notice.event == EventKind.STILL_NEEDS_A_PERSON:
        repeats = [
            e
            for e in _events_since(notice, story)
            if (e.event, e.subject) == (EventKind.STILL_NEEDS_A_PERSON, notice.subject)
        ]
        if not is_open or len(repeats) > 1:
            return None
    elif not is_open:
        return News(key, _reply(story, "Needed a person, and calls no longer", text, _late_note(notice)))
    how = small_print("This repeats until someone presses Acknowledge on the card.")
    post = _reply(story, in_words(notice.event), text, [how, *_late_note(notice)], approvers)
    return News(key, post, to_channel=notice.event == EventKind.NEEDS_A_PERSON)


def _is_repeated_by_page(notice: Notice, story: StoryView) -> bool:
    """Whether this notice led to a page with the same reason, so that posting both would say it twice."""
    later, page = _events_since(notice, story), EventKind.NEEDS_A_PERSON
    if notice.event in list(State):
        # A state's page is recorded right after it, and so before the transaction's next state.
        relevant = {page, *State} - {notice.event}
        following = (each.event for each in later if each.subject == notice.subject and each.event in relevant)
        return next(following, None) == page
    return notice.event == Outcome.ESCALATED and any((e.event, e.detail) == (page, notice.detail) for e in later)


def _reply(story: StoryView, title: str, text: list[str], notes: list[Json], mentions: Sequence[str] = ()) -> Post:
    title, body = f"{drill_mark(story)}{title}", lines(text, longest=1_000) or line(place(story))
    return Post(f"{title}: {body.replace(chr(10), ' · ')}", [Passage(title, body, 2_000), *notes], mentions)


def _events_since(notice: Notice, story: StoryView) -> list[AuditEvent]:
    return [each for each in story.audit if each.at >= notice.at]


def _by_actor(notice: Notice) -> str:
    return "" if notice.actor == PAWL else f", by {notice.actor}"


def _late_note(notice: Notice) -> list[Json]:
    late = datetime.now(UTC) - notice.at > LATE
    return [small_print(f"Delivered late. This happened {in_local_time(notice.at)}")] if late else []
