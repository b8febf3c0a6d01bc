"""Takes clicks: checks who made each, acts on it once, and replies to that person."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor, wait

from pawl.config.service import Slack
from pawl.domain.errors import DeliveryError, LedgerError, PawlError, RefusedError
from pawl.interfaces.slack.answers import carry_out
from pawl.interfaces.slack.api import SlackError, WebApi
from pawl.interfaces.slack.buttons import Button, reason_form
from pawl.interfaces.slack.channel import say
from pawl.interfaces.slack.clicks import Click
from pawl.interfaces.slack.posts import Passage, Post, line
from pawl.ledger.database import OUTAGE_PATIENCE
from pawl.service.duty.chores import log_failure
from pawl.service.duty.station import Station, log

HANDS = 16
DATABASE_PATIENCE = 2
TIME_TO_RECORD = 1.5
"""Of the 3 s that Slack waits for an acknowledgement."""
REPLY_PAUSES = (0.5, 1, 2, 4, 8, 16, 32)
UNCERTAIN = "so this may or may not have been recorded. If the card does not show it soon, press the button again."


class Desk:
    def __init__(self, station: Station, config: Slack, api: WebApi, destination: str) -> None:
        self._station, self._config, self._api, self._destination = station, config, api, destination
        # Apart, so that neither a slow ledger nor a slow Slack holds up the other, or a form, which has 3 s to open.
        self._forms, self._acts, self._replies = (
            ThreadPoolExecutor(HANDS, f"slack {name}") for name in ("forms", "acts", "replies")
        )
        self._turns = [threading.Lock() for _ in range(HANDS)]
        self._closing = threading.Event()
        self._overdue: Future[None] | None = None

    def take(self, click: Click) -> None:
        """Returns once the click is in the ledger, so that a kill after its acknowledgement cannot lose it.

        It does not wait for a ledger that hangs, which would hold up the clicks that need none.
        """
        if _lacks_a_reason(click):
            self._forms.submit(self._handle, click)
            return
        handling = self._acts.submit(self._handle, click)
        if (self._overdue is None or self._overdue.done()) and wait([handling], TIME_TO_RECORD).not_done:
            self._overdue = handling

    def close(self) -> None:
        """A click that was acknowledged is still carried out, and its reply is tried once."""
        self._closing.set()
        for pool in (self._forms, self._acts, self._replies):
            pool.shutdown()

    def _handle(self, click: Click) -> None:
        OUTAGE_PATIENCE.set(DATABASE_PATIENCE)
        facts = {"button": click.button.value, "subject": click.subject, "caller": click.actor}
        reply = None
        try:
            self._admit(click)
            if _lacks_a_reason(click):
                self._ask_why(click)
            else:
                reply = self._act_once(click)
        except LedgerError as error:
            log_failure("a click in Slack", error, **facts)
            reply = f"{click.button.caption}: Pawl cannot reach its database, {UNCERTAIN}"
        except PawlError as error:
            reply = f"{click.button.caption} did nothing: {error}"
        except Exception as error:  # noqa: BLE001 - It is logged, and the person is told.
            log_failure("a click in Slack", error, **facts)
            reply = f"{click.button.caption}: Pawl ran into a bug, {UNCERTAIN}"
        log.info("a click in Slack", extra={**facts, "reply": reply})
        if reply:
            # Slack does not say whether the card was open in the channel or in its thread, and each shows only its own.
            for thread in {None, click.thread}:
                self._replies.submit(self._reply, click, reply, thread)

    def _admit(self, click: Click) -> None:
        if click.user not in self._config.approvers:
            raise RefusedError("only Pawl's approvers may act, and you are not listed in service.slack.approvers")
        if click.channel != self._config.channel:
            raise RefusedError("this card is not in the channel that Pawl serves now")

    def _ask_why(self, click: Click) -> None:
        try:
            self._api.call("views.open", trigger_id=click.trigger, view=reason_form(click.subject, click.for_form))
        except DeliveryError as error:
            again = f"Press Reject again, or run `pawl reject {click.subject}`"
            raise RefusedError(f"the form for the reason did not open ({error}). {again}") from error

    def _act_once(self, click: Click) -> str | None:
        """None for a request that came before. The ledger remembers them, since a signature outlives a restart."""
        outbox, key = self._station.front.outbox, f"click/{click.trigger}"
        with self._turns[hash(click.subject) % HANDS]:
            if outbox.message(self._destination, key):
                return None
            outbox.note_message(self._destination, key, click.user)
            return carry_out(self._station, click)

    def _reply(self, click: Click, text: str, thread: str | None) -> None:
        post = Post(text, [Passage("", line(text), 2_000)])
        for pause in (*REPLY_PAUSES, None):
            try:
                say(self._api, "chat.postEphemeral", post, channel=click.channel, user=click.user, thread_ts=thread)
            except DeliveryError as error:
                if pause and not isinstance(error, SlackError) and not self._closing.wait(error.retry_after or pause):
                    continue
                log.warning("a reply to a click was not delivered: %s", error, extra={"caller": click.actor})
            return


def _lacks_a_reason(click: Click) -> bool:
    return click.button is Button.REJECT and not click.reason
