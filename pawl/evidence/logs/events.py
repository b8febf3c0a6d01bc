"""Groups a log's lines into events. A stack trace, or a message of several lines, is one event."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from pawl.domain.objects import epoch_seconds
from pawl.evidence.logs.lines import Level, Line, Request, parse_line
from pawl.evidence.logs.wording import is_failing_call, is_failure

LONGEST_LINE = 8000
"""The characters of a line that are parsed."""
WORDS_READ = 1000
"""The characters of a message that decide what it is."""
LINES_KEPT = 5
ONE_WRITE = 0.25
"""Seconds within which the lines of one message reach the log."""
ONE_TRACE = 2
"""The same for the frames of a stack trace, which some runtimes write one by one."""

_STAMPED = re.compile(r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)) ?(.*)")
_COLOUR = re.compile(r"\x1b\[[\d;]{0,20}m")
_FRAME = re.compile(r'\s++(?:at \S|File "|from \S++:\d|\.\.\. \d++ |\S++\.go:\d)|goroutine \d++ \[')
_WITHIN_A_TRACE = re.compile(r"[^\s(]++\(.*\)$|created by |\W++$")
"""Go's functions, and the brace that closes a Node.js error's fields."""
_TRACEBACK = "Traceback (most recent call last)"
_CHAINED = ("During handling of the above exception", "The above exception was the direct cause")
_SOURCE = re.compile(r"(?:/|node:|file:)\S{1,300}:\d++$")
"""Node.js begins an uncaught exception with its place in the source."""
_EXCEPTION = re.compile(
    r'(?:Caused by: |Exception in thread "[^"]*+" |Uncaught )?[\w.$]{0,200}(?:Error|Exception)(?: \[\w++\])?(?::|$)'
    r"|Caused by: |panic: |fatal error: "
)
_DETAIL = re.compile(r"\b(?:DETAIL|HINT|CONTEXT|STATEMENT):  ")
_VARIABLE = re.compile(r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b(?=[A-Za-z]*+\d)[A-Za-z0-9]{8,}+\b|\d++")


@dataclass(frozen=True, slots=True)
class LogEvent:
    at: float
    text: str
    """One line, as it was logged. For several, the one that says what went wrong comes first."""
    message: str
    """`text` without a structured line's other fields."""
    template: str
    """What it shares with the events that differ only in their numbers and ids."""
    level: Level | None
    request: Request | None
    has_trace: bool
    is_failure: bool
    is_failing_call: bool


def template_of(text: str) -> str:
    return _VARIABLE.sub("#", text)


def events_in(log: str, sought: Sequence[re.Pattern[str]] = ()) -> list[LogEvent]:
    """The events of a log with timestamps, oldest first. A line that matches `sought` is a failure, however worded."""
    groups: list[_Lines] = []
    latest: _Lines | None = None
    for at, text in _stamped_lines(log):
        # Most lines of a failing log are frames, which need no parsing.
        line = Line(text, has_header=False) if _FRAME.match(text) else parse_line(text)
        if latest and not line.request and latest.is_continued_by(at, text, line):
            group = latest
        else:
            groups.append(group := _Lines(at, text, line))
        group.add(at, text, is_sought=any(pattern.search(text, 0, WORDS_READ) for pattern in sought))
        # The access log is another stream, whose lines can fall in the middle of a stack trace.
        latest = latest if line.request else group
    return [group.event() for group in groups]


def _stamped_lines(log: str) -> Iterator[tuple[float, str]]:
    # Only a newline ends a line. After any other break, a program could forge the kubelet's timestamp.
    for line in log.split("\n"):
        if (stamped := _STAMPED.match(line, 0, LONGEST_LINE)) and (text := _COLOUR.sub("", stamped[2]).rstrip()):
            yield epoch_seconds(stamped[1]), text


@dataclass
class _Lines:
    """The lines of one event, of which only the telling ones are kept."""

    at: float
    first: str
    line: Line
    last_at: float = 0
    last: str = ""
    others: list[str] = field(default_factory=list)
    exceptions: list[str] = field(default_factory=list)
    sought: str = ""
    has_trace: bool = False
    awaits_exception: bool = False
    """True within a Python traceback, whose first line that is not indented names the exception."""

    def __post_init__(self) -> None:
        opens_a_trace = self.first.startswith(_TRACEBACK) or _FRAME.match(self.first) or _EXCEPTION.match(self.first)
        self._is_failure = bool(opens_a_trace) or is_failure(self.line, self.line.message[:WORDS_READ])

    def is_continued_by(self, at: float, text: str, line: Line) -> bool:
        gap = at - self.last_at
        if gap > ONE_TRACE:
            return False
        if _FRAME.match(text) or (text[0].isspace() and (self.has_trace or not line.has_header)):
            return True
        if text.startswith(_TRACEBACK):
            return self.last.startswith(_CHAINED) or (self._is_failure and not self.has_trace and gap <= ONE_WRITE)
        if self.awaits_exception:
            return not line.has_header or bool(re.match(r"[\w.]++: ", text))
        if gap > ONE_WRITE or not (self._is_failure or _SOURCE.match(self.first)):
            return False
        if _EXCEPTION.match(text):
            return text.startswith("Caused by: ") or not (self.has_trace or self.exceptions)
        if line.has_header:
            return bool(_DETAIL.search(text, 0, WORDS_READ))
        # A bare line that follows a failure may be the program's ordinary output, so it needs a reason to belong.
        is_open = self.line.level is Level.FATAL or self.first.endswith(":") or _SOURCE.match(self.first)
        goes_on = is_open or (self.has_trace and _WITHIN_A_TRACE.match(text))
        is_one_message = goes_on and at - self.at <= ONE_WRITE and template_of(text) != template_of(self.first)
        return bool(is_one_message) or text.startswith(_CHAINED)

    def add(self, at: float, text: str, is_sought: bool) -> None:
        is_frame = bool(_FRAME.match(text)) or text.startswith(_TRACEBACK)
        if is_frame:
            self.has_trace = True
            self.awaits_exception |= text.lstrip().startswith(('File "', _TRACEBACK))
        elif not text[0].isspace() and (self.awaits_exception or _EXCEPTION.match(text)):
            self.exceptions, self.awaits_exception = [text, *self.exceptions[: LINES_KEPT - 1]], False
        elif self.last and not self.has_trace and len(self.others) < LINES_KEPT:
            self.others.append(text.strip())
        self.last_at, self.last, self.sought = at, text, self.sought or (text if is_sought else "")

    def event(self) -> LogEvent:
        line, starts_with_frames = self.line, self.first.startswith(_TRACEBACK) or _FRAME.match(self.first)
        opening = [] if self.exceptions and (starts_with_frames or self.first[0].isspace()) else [self.first]
        parts = [*self.exceptions, *opening, *([] if self.exceptions else self.others)]
        parts = list(dict.fromkeys(parts if not self.sought or self.sought in parts else [self.sought, *parts]))
        message = " | ".join(line.message if part == self.first else part for part in parts)
        words = message[:WORDS_READ]
        # Frames whose heading lies before the part of the log that was read say nothing.
        is_headless = self.has_trace and not self.exceptions and (starts_with_frames or self.first[0].isspace())
        failed = not is_headless and (self._is_failure or self.has_trace)
        served = line.request and f"{line.request.status} {template_of(line.request.path[:WORDS_READ])}"
        return LogEvent(
            at=self.at,
            text=" | ".join(parts),
            message=message,
            template=served if served and not line.has_error else template_of(words),
            level=line.level,
            request=line.request,
            has_trace=self.has_trace,
            is_failure=failed or bool(self.sought),
            is_failing_call=failed and is_failing_call(line, words, self.has_trace),
        )
