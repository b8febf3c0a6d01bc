"""Asks Slack whether a message arrived, when Pawl began to send it and never recorded Slack's answer."""

import threading

from pawl.config import Config
from pawl.domain.errors import DeliveryError, UsageError
from pawl.ledger.forks import SentMessage
from pawl.ledger.ledger import Ledger
from pawl.service.forks.context import DeliveryCheck


def slack_delivery_check(ledger: Ledger, config: Config) -> DeliveryCheck:
    """A function that says whether a message is in the channel, or returns None if Slack cannot be asked."""

    def ask(message: SentMessage) -> bool | None:
        from pawl.interfaces.slack.client import Channel, WebApi

        slack, is_card = config.service.slack, message.key.startswith("card/")
        card = ledger.outbox.message(message.destination, f"card/{message.incident}")
        thread = None if is_card or card is None else card.reference
        if slack is None or not (is_card or thread):
            return None
        try:
            api, channel_id = WebApi(str(slack.api_url), slack.bot_token.read()), message.destination.rpartition("/")[2]
            channel = Channel(api, channel_id, ledger.outbox, message.destination, threading.Event())
            return channel.search(message.key, message.begun_at, thread) is not None
        except (DeliveryError, UsageError):
            return None  # The fork's receipt then lists the message as pending.

    return ask
