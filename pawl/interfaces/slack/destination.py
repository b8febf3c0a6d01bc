"""Delivers a notice: brings the incident's card up to date, and then says the news in its thread."""

from pawl.config.service import Slack
from pawl.domain.plans import digest
from pawl.interfaces.slack.api import WebApi
from pawl.interfaces.slack.card import card_of
from pawl.interfaces.slack.channel import Channel
from pawl.interfaces.slack.news import News, general_news, incident_news
from pawl.ledger.audit import EventKind
from pawl.ledger.outbox import Notice
from pawl.service.duty.station import Station
from pawl.service.overview import story_of
from pawl.service.views import StoryView

CHANGE_OTHER_CARDS = (EventKind.SNOOZED, EventKind.SNOOZE_ENDED, EventKind.DRILL_ENDED)
MAX_NEIGHBOURS = 20


class SlackDestination:
    """Delivers a notice: updates the incident's card, and then replies in the card's thread."""

    def __init__(self, station: Station, config: Slack, api: WebApi) -> None:
        self.name = f"slack/{station.cluster}/{config.channel}"
        self._station, self._ledger, self._approvers = station, station.ledger, config.approvers
        self._channel = Channel(api, config.channel, station.ledger.outbox, self.name, station.leaving)
        self._shown_early: set[str] = set()

    def deliver(self, notice: Notice) -> None:
        self._show_new_proposals(but_for=notice.incident)
        if notice.incident:
            story = self._story(notice.incident)
            news = incident_news(notice, story, self._approvers)
            # Update the card before mentioning anyone: only an update reveals that it was deleted and needs reposting.
            thread = self._show(story, even_if_same=bool(news and news.post.mentions))
            namespace = story.namespace
        else:
            news, thread = general_news(notice, self._station.cluster, self._approvers), None
            namespace = notice.subject.removeprefix("namespace/")
        self._post_once(news, thread)
        if notice.event in CHANGE_OTHER_CARDS:
            self._refresh_cards_in(namespace)

    def _post_once(self, news: News | None, thread: str | None) -> None:
        if news and not self._channel.find(news.key, thread):
            self._channel.post(news.key, news.post, thread, news.to_channel)

    def _show_new_proposals(self, but_for: str | None) -> None:
        """Shows each new proposal's buttons ahead of the queued notices.

        It tries once for each proposal, because the proposal's own notice will update the card anyway.
        """
        pending = self._ledger.proposals.pending()
        self._shown_early &= {proposal.id for proposal in pending}
        for proposal in pending:
            if proposal.id not in self._shown_early:
                self._shown_early.add(proposal.id)
                incident = self._ledger.incidents.get(proposal.incident)
                if incident and incident.cluster == self._station.cluster and incident.id != but_for:
                    self._show(self._story(incident.id))

    def _refresh_cards_in(self, namespace: str) -> None:
        for incident in self._ledger.incidents.page(MAX_NEIGHBOURS, None, namespace, None):
            if incident.outcome.exit_code and self._ledger.outbox.message(self.name, f"card/{incident.id}"):
                self._show(self._story(incident.id))

    def _show(self, story: StoryView, even_if_same: bool = False) -> str:
        """Posts or updates the incident's card, and returns its timestamp, which identifies its thread."""
        outbox, card = self._ledger.outbox, card_of(story, self._station.settings.take_over_for)
        key, shown_key, content = f"card/{story.id}", f"shown/{story.id}", digest(card.with_blocks())
        thread, shown = self._channel.find(key), outbox.message(self.name, shown_key)
        if thread and shown and shown.reference == content and not even_if_same:
            return thread
        outbox.note_message(self.name, shown_key, None)  # Until Slack answers, the card's content is unknown.
        attempt = key
        while thread and not self._channel.update(thread, card):
            attempt = f"{key}/after/{thread}"
            thread = self._channel.find(attempt)
        thread = thread or self._channel.post(attempt, card)
        if attempt != key:
            outbox.note_message(self.name, key, thread)
        outbox.note_message(self.name, shown_key, content)
        return thread

    def _story(self, incident: str) -> StoryView:
        return StoryView.of(story_of(self._ledger, incident))
