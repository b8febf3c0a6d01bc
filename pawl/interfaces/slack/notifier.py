"""Delivers the outbox's notices to Slack.

It updates the incident's card, and decides whether a notice still deserves a reply and whom that has to mention.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from pawl.config.settings import Slack
from pawl.domain.objects import Json
from pawl.domain.plans import digest
from pawl.domain.redaction import one_line
from pawl.domain.states import Outcome, ProposalState, State
from pawl.interfaces.slack.blocks import SlackMessage, TextBlock, context_block, in_local_time, lines
from pawl.interfaces.slack.card import card_of, incident_title
from pawl.interfaces.slack.client import Channel, WebApi
from pawl.ledger.audit import PAWL, AuditEvent, EventKind
from pawl.ledger.holds import EVERYWHERE
from pawl.ledger.outbox import Notice
from pawl.service.controller.context import ControllerContext
from pawl.service.queries import story_of
from pawl.service.summaries import OUTCOMES, in_words, proposals_in
from pawl.service.views import StoryView

LEFT_TO_THE_CARD = (
    EventKind.OPENED,
    EventKind.PROPOSED,
    EventKind.TRANSACTION_OPEN,
    EventKind.CALL_ENDED,
    EventKind.IMPACT_CHANGED,
    State.OPEN,
    Outcome.UNHEALTHY,
)
ALARMS = (EventKind.WRITES_STOPPED, EventKind.STUCK, EventKind.BLIND, EventKind.NODE_FAILED)
TITLES: dict[str, str] = {
    **{outcome.value: words for outcome, (_, words) in OUTCOMES.items()},
    ProposalState.EXPIRED: "Expired, and not applied",
    EventKind.MARKED_RIGHT: "Diagnosis marked right",
    EventKind.MARKED_WRONG: "Diagnosis marked wrong",
}
LATE = timedelta(seconds=60)


@dataclass(frozen=True)
class Notification:
    """A message that reports a notice, in an incident's thread or in the channel."""

    key: str
    """Messages with the same key are posted only once."""
    post: SlackMessage
    to_channel: bool = False


def general_notification(notice: Notice, cluster: str, approvers: Sequence[str]) -> Notification:
    """The message for a notice that belongs to no incident, such as a stop of all writes."""
    about = "everywhere" if notice.subject == EVERYWHERE else notice.subject
    title, text = in_words(notice.event), [f"{about}{_by_actor(notice)}", notice.detail]
    parts = [TextBlock(title, lines([*text, f"Told by the Pawl of cluster {cluster}"], longest=1_000), 1_500)]
    post = SlackMessage(
        f"{title}: {'. '.join(text)}", [*parts, *_late_note(notice)], approvers if notice.event in ALARMS else ()
    )
    return Notification(f"notice/{notice.id}", post)


def incident_notification(notice: Notice, story: StoryView, approvers: Sequence[str]) -> Notification | None:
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
    return Notification(f"notice/{notice.id}", post, to_channel=notice.event == EventKind.REOPENED)


def _approval_request(notice: Notice, story: StoryView, approvers: Sequence[str]) -> Notification | None:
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
    until = context_block(f"Answer on the card before {in_local_time(proposal.expires_at)}")
    text = [incident_title(story), f"{proposal.id}: {proposal.change.summary}"]
    return Notification(
        f"{notice.event}/{proposal.id}", _reply(story, title, text, [until], approvers), to_channel=True
    )


def _page(notice: Notice, story: StoryView, approvers: Sequence[str]) -> Notification | None:
    """The reply that pages the approvers. Of several reminders that are queued, only the last is posted."""
    key, text = f"notice/{notice.id}", [incident_title(story), notice.detail]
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
        return Notification(key, _reply(story, "Needed a person, and calls no longer", text, _late_note(notice)))
    how = context_block("This repeats until someone presses Acknowledge on the card.")
    post = _reply(story, in_words(notice.event), text, [how, *_late_note(notice)], approvers)
    return Notification(key, post, to_channel=notice.event == EventKind.NEEDS_A_PERSON)


def _is_repeated_by_page(notice: Notice, story: StoryView) -> bool:
    """Whether this notice led to a page with the same reason, so that posting both would say it twice."""
    later, page = _events_since(notice, story), EventKind.NEEDS_A_PERSON
    if notice.event in list(State):
        # A state's page is recorded right after it, and so before the transaction's next state.
        relevant = {page, *State} - {notice.event}
        following = (each.event for each in later if each.subject == notice.subject and each.event in relevant)
        return next(following, None) == page
    return notice.event == Outcome.ESCALATED and any((e.event, e.detail) == (page, notice.detail) for e in later)


def _reply(
    story: StoryView, title: str, text: list[str], notes: list[Json], mentions: Sequence[str] = ()
) -> SlackMessage:
    title, body = f"{story.kind.prefix}{title}", lines(text, longest=1_000) or one_line(incident_title(story))
    return SlackMessage(f"{title}: {body.replace(chr(10), ' · ')}", [TextBlock(title, body, 2_000), *notes], mentions)


def _events_since(notice: Notice, story: StoryView) -> list[AuditEvent]:
    return [each for each in story.audit if each.at >= notice.at]


def _by_actor(notice: Notice) -> str:
    return "" if notice.actor == PAWL else f", by {notice.actor}"


def _late_note(notice: Notice) -> list[Json]:
    late = datetime.now(UTC) - notice.at > LATE
    return [context_block(f"Delivered late. This happened {in_local_time(notice.at)}")] if late else []


AFFECT_OTHER_CARDS = (EventKind.SNOOZED, EventKind.SNOOZE_ENDED, EventKind.DRILL_ENDED)
AFFECT_APPROVALS = (
    *(EventKind.WRITES_STOPPED, EventKind.WRITES_RESUMED, EventKind.STORM_OVER),
    *(EventKind.BREAKER_OPENED, EventKind.BREAKER_RESET),
)
MAX_NEIGHBOURS = 20


class SlackDestination:
    """Delivers a notice: updates the incident's card, and then replies in the card's thread."""

    def __init__(self, controller: ControllerContext, config: Slack, api: WebApi) -> None:
        self.name = f"slack/{controller.cluster}/{config.channel}"
        self._controller, self._ledger, self._approvers = controller, controller.ledger, config.approvers
        self.channel = Channel(api, config.channel, controller.ledger.outbox, self.name, controller.notifiers_stopping)
        self._shown_early: set[str] = set()

    def deliver(self, notice: Notice) -> None:
        self._show_new_proposals(except_incident=notice.incident)
        if notice.incident:
            story = self._story(notice.incident)
            notification = incident_notification(notice, story, self._approvers)
            # Update the card before mentioning anyone: only an update reveals that it was deleted and needs reposting.
            thread = self._show(story, even_if_same=bool(notification and notification.post.mentions))
            namespace = story.namespace
        else:
            notification, thread = general_notification(notice, self._controller.cluster, self._approvers), None
            namespace = notice.subject.removeprefix("namespace/")
        self._post_once(notification, thread)
        if notice.event in AFFECT_OTHER_CARDS:
            self._refresh_cards_in(namespace)
        if notice.event in AFFECT_APPROVALS:
            for proposal in self._ledger.proposals.pending(self._controller.cluster):
                self._show(self._story(proposal.incident))

    def _post_once(self, notification: Notification | None, thread: str | None) -> None:
        if notification and not self.channel.find(notification.key, thread):
            self.channel.post(notification.key, notification.post, thread, notification.to_channel)

    def _show_new_proposals(self, except_incident: str | None) -> None:
        """Shows each new proposal's buttons ahead of the queued notices.

        It tries once for each proposal, because the proposal's own notice will update the card anyway.
        """
        pending = self._ledger.proposals.pending()
        self._shown_early &= {proposal.id for proposal in pending}
        for proposal in pending:
            if proposal.id not in self._shown_early:
                self._shown_early.add(proposal.id)
                incident = self._ledger.incidents.get(proposal.incident)
                if incident and incident.cluster == self._controller.cluster and incident.id != except_incident:
                    self._show(self._story(incident.id))

    def _refresh_cards_in(self, namespace: str) -> None:
        for incident in self._ledger.incidents.page(MAX_NEIGHBOURS, None, namespace, None):
            if incident.outcome.exit_code and self._ledger.outbox.message(self.name, f"card/{incident.id}"):
                self._show(self._story(incident.id))

    def _show(self, story: StoryView, even_if_same: bool = False) -> str:
        """Posts or updates the incident's card, and returns its timestamp, which identifies its thread."""
        outbox, card = self._ledger.outbox, card_of(story, self._controller.settings.take_over_for)
        key, shown_key, content = f"card/{story.id}", f"shown/{story.id}", digest(card.with_blocks())
        thread, shown = self.channel.find(key), outbox.message(self.name, shown_key)
        if thread and shown and shown.reference == content and not even_if_same:
            return thread
        outbox.note_message(self.name, shown_key, None)  # Until Slack answers, the card's content is unknown.
        attempt = key
        while thread and not self.channel.update(thread, card):
            attempt = f"{key}/after/{thread}"
            thread = self.channel.find(attempt)
        thread = thread or self.channel.post(attempt, card)
        if attempt != key:
            outbox.note_message(self.name, key, thread)
        outbox.note_message(self.name, shown_key, content)
        return thread

    def _story(self, incident: str) -> StoryView:
        return StoryView.of(story_of(self._ledger, incident))
