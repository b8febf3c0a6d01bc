"""Handles button clicks: validates the payload, authorises the user, does what the button says, and replies."""

import json
import re
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Self

from pydantic import Field

from pawl.config.settings import Slack, SlackId
from pawl.domain.errors import DeliveryError, LedgerError, NotFoundError, PawlError, RefusedError
from pawl.domain.objects import Json, Value, dig
from pawl.domain.redaction import one_line
from pawl.interfaces.slack.blocks import SlackMessage, TextBlock
from pawl.interfaces.slack.buttons import MAX_REASON, REASON, Button, duration, reason_form
from pawl.interfaces.slack.client import SlackError, Timestamp, WebApi, send
from pawl.ledger.database import OUTAGE_PATIENCE
from pawl.service import governance, oncall
from pawl.service.controller.context import ControllerContext, log
from pawl.service.controller.loop import log_failure
from pawl.service.queries import incident_of

KEPT_FOR_THE_FORM = {"subject", "channel", "thread"}


class Click(Value):
    """The validated fields of a button click or a form submission. No URL is ever taken from the payload."""

    button: Button
    subject: str = Field(pattern=r"^[\w.-]{1,100}$")
    user: SlackId
    name: str
    channel: SlackId
    thread: Timestamp | None
    """None until the card has a reply."""
    trigger: str = Field(pattern=r"^[\w.-]{1,200}$")
    """Slack's trigger id, which is unique to each click."""
    reason: str = ""

    @classmethod
    def on_button(cls, payload: Json) -> Self:
        [action] = payload["actions"]
        place = {"channel": dig(payload, "channel", "id"), "thread": dig(payload, "message", "thread_ts")}
        return cls.model_validate({"button": action["action_id"], "subject": action["value"], **place, **_who(payload)})

    @classmethod
    def on_form(cls, payload: Json) -> Self:
        view = payload["view"]
        reason = str(dig(view, "state", "values", REASON, REASON, "value") or "").strip()[:MAX_REASON]
        given = {"button": Button.REJECT, "reason": reason, **_who(payload)}
        return cls.model_validate({**json.loads(view["private_metadata"]), **given})

    @property
    def for_form(self) -> str:
        """The fields that a form's submission lacks, as JSON for the form's private metadata."""
        return self.model_dump_json(include=KEPT_FOR_THE_FORM)

    @property
    def actor(self) -> str:
        """The user as the audit trail names them. It includes the id, because people choose their own names."""
        name = re.sub(r"[^\w.-]+", "-", self.name)[:64].strip("-")
        return f"{name or 'someone'} (Slack {self.user})"


def _who(payload: Json) -> Json:
    user = payload["user"]
    return {
        "user": user["id"],
        "name": user.get("username") or user.get("name") or "",
        "trigger": payload["trigger_id"],
    }


def carry_out(controller: ControllerContext, click: Click) -> str:
    """Does what a click asks for, and returns the reply for the user who clicked."""
    ledger = controller.request_ledger
    diagnosis = ledger.diagnoses.get(click.subject)
    incident = incident_of(ledger, diagnosis.incident if diagnosis else click.subject)
    if incident.cluster != controller.cluster:
        raise RefusedError(f"{incident.id} is in another cluster, whose Pawl needs a Slack app of its own")
    # Approve and reject would read an incident's id as its latest proposal, which this user may not have seen.
    if click.button in (Button.APPROVE, Button.REJECT) and not ledger.proposals.get(click.subject):
        raise NotFoundError(f"there is no proposal {click.subject}")
    return BUTTON_HANDLERS[click.button](controller, click)


def _approve(controller: ControllerContext, click: Click) -> str:
    oncall.approve(controller.request_ledger, click.subject, click.actor)
    return f"You approved {click.subject}. Pawl checks that it still applies, and the card will say how it went."


def _reject(controller: ControllerContext, click: Click) -> str:
    oncall.reject(controller.request_ledger, click.subject, click.actor, click.reason)
    return f"You rejected {click.subject}. Pawl will not propose that plan again for this incident."


def _undo(controller: ControllerContext, click: Click) -> str:
    left = oncall.undo(controller.request_ledger, click.subject, click.actor)
    return f"You asked for the undo of {', '.join(left)}. The card will say when it is done."


def _acknowledge(controller: ControllerContext, click: Click) -> str:
    if not oncall.acknowledge(controller.request_ledger, click.subject, click.actor):
        raise RefusedError(f"{click.subject} no longer calls for a person")
    quiet_for = duration(controller.settings.take_over_for)
    return f"You acknowledged {click.subject}. The reminders stop. It calls again if it lasts another {quiet_for}."


def _look_again(controller: ControllerContext, click: Click) -> str:
    oncall.investigate_again(controller.request_ledger, click.subject, click.actor)
    return f"Pawl will look at {click.subject} again."


def _take_over(controller: ControllerContext, click: Click) -> str:
    ledger, seconds = controller.request_ledger, controller.settings.take_over_for
    if earlier := ledger.snoozes.over(click.subject, []):
        raise RefusedError(str(earlier))
    oncall.snooze(ledger, oncall.incident_scope(ledger, click.subject), seconds, click.actor)
    return f"You have taken over {click.subject} for {duration(seconds)}, or until someone presses Hand back."


def _hand_back(controller: ControllerContext, click: Click) -> str:
    ledger = controller.request_ledger
    oncall.end_snooze(ledger, oncall.incident_scope(ledger, click.subject), click.actor)
    return f"You handed {click.subject} back to Pawl."


def _mark(controller: ControllerContext, click: Click) -> str:
    diagnosis = controller.request_ledger.diagnoses.get(click.subject)
    right = click.button is Button.DIAGNOSIS_RIGHT
    word = "right" if right else "wrong"
    if diagnosis is None:
        raise NotFoundError(f"there is no diagnosis {click.subject}")
    if diagnosis.correct is right:
        raise RefusedError(f"the diagnosis was already marked {word} by {diagnosis.marked_by}")
    governance.mark(controller.request_ledger, diagnosis.id, right, click.actor)
    return f"You marked the diagnosis {word}."


BUTTON_HANDLERS: dict[Button, Callable[[ControllerContext, Click], str]] = {
    Button.APPROVE: _approve,
    Button.REJECT: _reject,
    Button.UNDO: _undo,
    Button.ACKNOWLEDGE: _acknowledge,
    Button.LOOK_AGAIN: _look_again,
    Button.TAKE_OVER: _take_over,
    Button.HAND_BACK: _hand_back,
    Button.DIAGNOSIS_RIGHT: _mark,
    Button.DIAGNOSIS_WRONG: _mark,
}


THREADS_PER_POOL = 16
DATABASE_TIMEOUT = 2
TIME_TO_RECORD = 1.5
"""How long to wait for the ledger, out of the 3 s that Slack waits for an acknowledgement."""
REPLY_PAUSES = (0.5, 1, 2, 4, 8, 16, 32)
MAYBE_RECORDED = "so this may or may not have been recorded. If the card does not show it soon, press the button again."


class ClickHandler:
    """Handles button clicks: authorises the user, carries each click out once, and replies to that user alone."""

    def __init__(self, controller: ControllerContext, config: Slack, api: WebApi, destination: str) -> None:
        self._controller, self._config, self._api, self._destination = controller, config, api, destination
        # Separate pools, so that a slow ledger and a slow Slack delay neither each other nor a form (3 s to open).
        self._forms, self._acts, self._replies = (
            ThreadPoolExecutor(THREADS_PER_POOL, f"slack {name}") for name in ("forms", "acts", "replies")
        )
        self._subject_locks = [threading.Lock() for _ in range(THREADS_PER_POOL)]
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
            reply = f"{click.button.caption}: Pawl cannot reach its database, {MAYBE_RECORDED}"
        except PawlError as error:
            reply = f"{click.button.caption} did nothing: {error}"
        except Exception as error:  # noqa: BLE001 - It is logged, and the person is told.
            log_failure("a click in Slack", error, **facts)
            reply = f"{click.button.caption}: Pawl ran into a bug, {MAYBE_RECORDED}"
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
        outbox, key = self._controller.request_ledger.outbox, f"click/{click.trigger}"
        with self._subject_locks[hash(click.subject) % THREADS_PER_POOL]:
            if outbox.message(self._destination, key):
                return None
            outbox.note_message(self._destination, key, click.user)
            return carry_out(self._controller, click)

    def _reply(self, click: Click, text: str, thread: str | None) -> None:
        post = SlackMessage(text, [TextBlock("", one_line(text), 2_000)])
        for pause in (*REPLY_PAUSES, None):
            try:
                send(self._api, "chat.postEphemeral", post, channel=click.channel, user=click.user, thread_ts=thread)
            except DeliveryError as error:
                if pause and not isinstance(error, SlackError) and not self._closing.wait(error.retry_after or pause):
                    continue
                log.warning("a reply to a click was not delivered: %s", error, extra={"caller": click.actor})
            return


def _lacks_a_reason(click: Click) -> bool:
    return click.button is Button.REJECT and not click.reason
