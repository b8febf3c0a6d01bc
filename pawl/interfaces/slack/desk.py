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

WORKERS = 16
DATABASE_TIMEOUT = 2
TIME_TO_RECORD = 1.5
"""How long to wait for the ledger, out of the 3 s that Slack waits for an acknowledgement."""
REPLY_PAUSES = (0.5, 1, 2, 4, 8, 16, 32)
UNCERTAIN = "so this may or may not have been recorded. If the card does not show it soon, press the button again."


class Desk:
    """Handles button clicks: authorises the user, carries each click out once, and replies to that user alone."""

    def __init__(self, station: Station, config: Slack, api: WebApi, destination: str) -> None:
        self._station, self._config, self._api, self._destination = station, config, api, destination
        # Separate pools, so that a slow ledger and a slow Slack delay neither each other nor a form (3 s to open).
        self._forms, self._acts, self._replies = (
            ThreadPoolExecutor(WORKERS, f"slack {name}") for name in ("forms", "acts", "replies")
        )
        self._subject_locks = [threading.Lock() for _ in range(WORKERS)]
        self._closing = threading.Event()
        self._overdue: Future[None] | None = None

    def take(self, click: Click) -> None:
        """Hands a click to a worker thread, and waits briefly until the ledger has recorded it.

        Slack is acknowledged after this returns, so a crash cannot lose an acknowledged click. While an earlier click
        is stuck on the ledger, it does not wait: that would delay the clicks that need no ledger.
        """
        if _lacks_a_reason(click):
            self._forms.submit(self._handle, click)
            return
        handling = self._acts.submit(self._handle, click)
        if (self._overdue is None or self._overdue.done()) and wait([handling], TIME_TO_RECORD).not_done:
            self._overdue = handling

    def close(self) -> None:
        """Finishes the clicks that were already acknowledged, and tries each reply once."""
        self._closing.set()
        for pool in (self._forms, self._acts, self._replies):
            pool.shutdown()

    def _handle(self, click: Click) -> None:
        OUTAGE_PATIENCE.set(DATABASE_TIMEOUT)
        facts = {"button": click.button.value, "subject": click.subject, "caller": click.actor}
        reply = None
        try:
            self._authorise(click)
            if _lacks_a_reason(click):
                self._open_reason_form(click)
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
            # Reply in both the channel and the thread: Slack does not say which of them the user has open.
            for thread in {None, click.thread}:
                self._replies.submit(self._reply, click, reply, thread)

    def _authorise(self, click: Click) -> None:
        if click.user not in self._config.approvers:
            raise RefusedError("only Pawl's approvers may act, and you are not listed in service.slack.approvers")
        if click.channel != self._config.channel:
            raise RefusedError("this card is not in the channel that Pawl serves now")

    def _open_reason_form(self, click: Click) -> None:
        try:
            self._api.call("views.open", trigger_id=click.trigger, view=reason_form(click.subject, click.for_form))
        except DeliveryError as error:
            again = f"Press Reject again, or run `pawl reject {click.subject}`"
            raise RefusedError(f"the form for the reason did not open ({error}). {again}") from error

    def _act_once(self, click: Click) -> str | None:
        """Carries out a click and returns the reply, or None if the request is a duplicate.

        Handled requests are recorded in the ledger, because a signed request is still valid after Pawl restarts.
        """
        outbox, key = self._station.front.outbox, f"click/{click.trigger}"
        with self._subject_locks[hash(click.subject) % WORKERS]:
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
