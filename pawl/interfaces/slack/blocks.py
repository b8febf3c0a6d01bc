"""Builds Block Kit messages that fit Slack's size limits, and in which untrusted text cannot act as markup.

Text from a cluster or a person goes only into rich text, where Slack interprets nothing, and, escaped, into the
notification.
"""

import html
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from pawl.domain.objects import Json
from pawl.domain.redaction import one_line, printable
from pawl.service.summaries import in_utc

# In bytes, which is the strictest reading of Slack's limits.
MAX_NOTIFICATION = 400
MAX_TEXT = 3_000
MAX_BLOCKS_SIZE = 12_500
"""Slack does not document this limit, and is reported to refuse a message's blocks from about 13,200 characters on."""
MAX_MENTIONS = 50
SHARES = (1, 0.8, 0.6, 0.4, 0.2, 0.1)
"""The shares of its room that each text gets, tried in turn until the message fits."""


@dataclass(frozen=True)
class TextBlock:
    """A block of untrusted text under a bold title. Text beyond `room` bytes is cut, and `if_cut` is then shown."""

    title: str
    """Written by Pawl, and never taken from a cluster or a person."""
    text: str
    room: int = 600
    is_code: bool = False
    if_cut: str = ""

    def block(self, share: float) -> Json:
        """The rich text block, cut to this share of its room."""
        whole = printable(self.text)
        shown = clipped(whole, int(self.room * share), _size_in_json)
        title = [_span(self.title if self.is_code else f"{self.title}\n", bold=True)] if self.title else []
        rows = [_row(title), _row([_span(shown)], "preformatted")] if self.is_code else [_row([*title, _span(shown)])]
        if shown != whole and self.if_cut:
            rows.append(_row([_span(self.if_cut, bold=True)]))
        return {"type": "rich_text", "elements": [row for row in rows if row["elements"]]}


@dataclass(frozen=True)
class SlackMessage:
    """A message, which can be rendered as blocks or, if Slack refuses those, as plain text."""

    summary: str
    """What a phone's notification shows."""
    parts: Sequence[TextBlock | Json]
    mentions: Sequence[str] = ()
    if_plain: str = ""

    def with_blocks(self) -> Json:
        """The message's API arguments. Its passages are shortened until the blocks fit."""
        mentioning = [{"type": "section", "text": markup(self._mention_markup.strip())}] if self.mentions else []
        parts = [part for part in self.parts if not isinstance(part, TextBlock) or part.text]
        for share in SHARES:
            blocks = [*(part.block(share) if isinstance(part, TextBlock) else part for part in parts), *mentioning]
            if _size_in_json(blocks) <= MAX_BLOCKS_SIZE:
                break
        summary = _escaped_within(one_line(self.summary), MAX_NOTIFICATION)
        return {"text": summary + self._mention_markup, "blocks": blocks}

    def as_plain_text(self) -> Json:
        """The API arguments without layout. The empty list of blocks removes those of a message that is edited."""
        passages = [f"{p.title}\n{p.text}".strip() for p in self.parts if isinstance(p, TextBlock) and p.text]
        summary = [clipped(one_line(self.summary), MAX_NOTIFICATION, len), self.if_plain] if self.if_plain else []
        text = "\n\n".join([*summary, *passages])
        return {
            "text": _escaped_within(text, MAX_TEXT - len(self._mention_markup)) + self._mention_markup,
            "blocks": [],
        }

    @property
    def _mention_markup(self) -> str:
        return "".join(f" <@{user}>" for user in self.mentions[:MAX_MENTIONS])


def lines(texts: Iterable[str], most: int = 12, longest: int = 400) -> str:
    """Joins up to `most` texts, one a line. Each is cut to `longest`, so that it cannot crowd out the others."""
    kept = [clipped(one_line(text), longest, len) for text in texts if text.strip()]
    return "\n".join([*kept[:most], *([f"and {len(kept) - most} more"] if len(kept) > most else [])])


def clipped(text: str, room: int, size: Callable[[str], int]) -> str:
    if len(text) <= room and size(text) <= room:
        return text
    kept = text[:room]
    while kept and (excess := size(f"{kept}…") - room) > 0:
        kept = kept[: -max(excess // 6, 1)]  # No character takes more than six bytes.
    return f"{kept}…"


def escaped(text: str) -> str:
    """Escapes text for mrkdwn. Backticks, which open or close code and have no escape in Slack, become quotes."""
    return html.escape(printable(text), quote=False).replace("`", "'")


def label(words: str) -> Json:
    return {"type": "plain_text", "text": words}


def markup(words: str) -> Json:
    return {"type": "mrkdwn", "text": words, "verbatim": True}


def context_block(words: str) -> Json:
    return {"type": "context", "elements": [markup(words)]}


def in_local_time(moment: datetime) -> str:
    """Markup that Slack shows in the reader's time zone."""
    seconds = int(moment.timestamp())
    return f"<!date^{seconds}^{{date_short_pretty}} at {{time}}|{in_utc(moment)}>"


def _escaped_within(text: str, room: int) -> str:
    return escaped(clipped(printable(text), room, lambda kept: len(escaped(kept).encode())))


def _size_in_json(value: object) -> int:
    return len(json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode())


def _span(text: str, bold: bool = False) -> Json:
    return {"type": "text", "text": text, **({"style": {"bold": True}} if bold else {})}


def _row(spans: list[Json], kind: str = "section") -> Json:
    return {"type": f"rich_text_{kind}", "elements": spans}
