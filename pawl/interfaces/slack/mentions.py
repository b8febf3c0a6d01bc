"""Answers a mention of Pawl. In a card's thread it is a question about that incident, and elsewhere a complaint."""

import html
import re
import threading
from typing import Self

from pawl.config.settings import NAMESPACE_PATTERN, Slack, SlackId
from pawl.domain.errors import DeliveryError, LedgerError, PawlError, RefusedError, UsageError
from pawl.domain.objects import Json, Value
from pawl.domain.redaction import one_line, redact_text
from pawl.interfaces.slack.blocks import SlackMessage, TextBlock, lines
from pawl.interfaces.slack.client import Channel, Timestamp
from pawl.service import questions
from pawl.service.controller.context import ControllerContext, log
from pawl.service.controller.loop import log_failure
from pawl.service.summaries import in_words

TRIES = 4
HOW_TO_ASK = "ask in an incident's thread, or begin with a namespace and a colon, as in `shop: checkout is slow`"
CUT = "This is cut short, so do not run it. `pawl diagnose --ask` prints all of it."


class Mention(Value):
    """The validated fields of an `app_mention` event."""

    user: SlackId
    channel: SlackId
    ts: Timestamp
    thread: Timestamp
    text: str

    @classmethod
    def on_event(cls, payload: Json) -> Self:
        event = payload["event"]
        # Slack wraps mentions and links in angle brackets, and escapes those that a person typed.
        text = re.sub(r"<(?:[^<>|]*\|)?([^<>]*)>", r"\1", re.sub(r"<@\w+>", "", event["text"]))
        thread = event.get("thread_ts", event["ts"])
        return cls.model_validate({**event, "thread": thread, "text": html.unescape(text).strip()})


class MentionHandler:
    def __init__(self, controller: ControllerContext, config: Slack, channel: Channel, destination: str) -> None:
        self._controller, self._config, self._channel, self._destination = controller, config, channel, destination
        self._lock = threading.Lock()

    def take(self, mention: Mention) -> None:
        """Answers on a thread of its own, since Slack waits 3 s. A question that a restart cuts short is lost."""
        if mention.channel == self._config.channel:
            threading.Thread(target=self._handle, args=(mention,), name="slack mention", daemon=True).start()

    def _handle(self, mention: Mention) -> None:
        try:
            if not self._is_new(mention):
                return
            post = self._answer(mention)
        except LedgerError as error:
            log_failure("a question in Slack", error, caller=mention.user)
            return  # Nothing can be posted without the ledger.
        except PawlError as error:
            post = _message("Pawl cannot answer that", redact_text(str(error)))
        except Exception as error:  # noqa: BLE001 - It is logged, and the person is told.
            log_failure("a question in Slack", error, caller=mention.user)
            post = _message("Pawl cannot answer that", "it ran into a bug")
        self._post(mention, post)

    def _post(self, mention: Mention, post: SlackMessage) -> None:
        """It is sent again only if Slack asks for that, since after any other failure it may have arrived."""
        for tries_left in reversed(range(TRIES)):
            try:
                self._channel.post(f"answer/{mention.ts}", post, mention.thread)
            except (DeliveryError, LedgerError) as error:
                pause = error.retry_after if isinstance(error, DeliveryError) else None
                if tries_left and pause and not self._controller.notifiers_stopping.wait(pause):
                    continue
                log.warning("an answer was not delivered: %s", error, extra={"caller": mention.user})
            return

    def _is_new(self, mention: Mention) -> bool:
        """Slack sends an event again if its acknowledgement is late."""
        outbox, key = self._controller.request_ledger.outbox, f"mention/{mention.ts}"
        with self._lock:
            is_new = outbox.message(self._destination, key) is None
            outbox.note_message(self._destination, key, mention.user)
        return is_new

    def _answer(self, mention: Mention) -> SlackMessage:
        if mention.user not in self._config.approvers:
            raise RefusedError("only those who are listed in service.slack.approvers may ask")
        ctx = self._controller.ctx_for_a_request()
        if card := self._controller.request_ledger.outbox.key_of(self._destination, "card/inc-", mention.thread):
            found = questions.answer(ctx, card.split("/")[1], mention.text)
            evidence = [
                TextBlock("Evidence", lines(found.citations), 2_500),
                TextBlock("Notes", lines(found.notes), 1_500),
            ]
            return _message("The model's answer", found.answer or "", *evidence)
        namespace, _, complaint = mention.text.partition(":")
        if not (complaint.strip() and re.fullmatch(NAMESPACE_PATTERN, namespace.strip())):
            raise UsageError(HOW_TO_ASK)
        report = questions.investigate(ctx, namespace.strip(), complaint)
        causes = [
            text
            for cause in report.causes[:2]
            for text in (f"{cause.summary} ({cause.basis_in_words})", *cause.evidence[:3])
        ]
        return _message(
            in_words(report.outcome),
            report.reason or "Pawl changed nothing.",
            TextBlock("Symptoms", lines((symptom.summary for symptom in report.symptoms), most=5), 1_000),
            TextBlock("Causes", lines(causes), 2_500),
            TextBlock("Change, not made", "\n".join(report.change.kubectl if report.change else []), 2_500, True, CUT),
            TextBlock("Notes", lines(report.notes), 1_500),
        )


def _message(title: str, text: str, *more: TextBlock) -> SlackMessage:
    summary = f"{title}: {text}" if text else "Pawl's answer"
    return SlackMessage(summary, [TextBlock(title, one_line(text), 3_000), *more])
