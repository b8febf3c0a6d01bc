"""Groups a pod owner's events into patterns, and compares each with its own past."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import pairwise

from pawl.domain.objects import Ref, name_of
from pawl.domain.redaction import printable, redact_text
from pawl.evidence.logs.events import LogEvent, events_in, template_of
from pawl.evidence.logs.lines import Level
from pawl.evidence.logs.sources import ContainerLog

LINE_LENGTH = 600
MOST_PATTERNS = 50
"""How many patterns of one log are kept."""
RECENT = 60
ONSET_SLACK = 8
QUIET = 15
"""The fewest seconds of silence after which a repeated error counts as stopped, and of a past worth comparing with."""
LAST_EVENTS = 10
"""A program that gives up says why within so many events of its end."""

Scrub = Callable[[str], str]


@dataclass(frozen=True)
class LogPattern:
    """A pod owner's events that differ only in their numbers and ids."""

    workload: Ref
    text: str
    """One event as it was logged, so that diagnosis sees every name and address. `str` gives it redacted."""
    count: int = 1
    pods: tuple[str, ...] = ()
    container: str = ""
    is_failure: bool = True
    is_failing_call: bool = False
    is_new: bool | None = None
    """Whether the container did not log this before the onset. None if its log from before then is not known."""
    first_at: float = field(default=math.inf, compare=False)
    """When it was first logged, as far as the log was read."""

    @property
    def template(self) -> str:
        return template_of(self.text)

    def __str__(self) -> str:
        return f"{self.workload} logged {self.count}x: {redact_text(self.text)}"


class OwnerPatterns:
    """The patterns in the logs of one container of a pod owner, across its pods and their runs.

    The past is whatever those logs hold from before the onset: earlier in the same log, in a previous run, or in a pod
    of an older revision.
    """

    def __init__(self, logs: Sequence[ContainerLog], now: float, onset: float | None, scrub: Scrub) -> None:
        self._logs, self._now, self._onset, self._scrub = logs, now, onset, scrub
        self._usual: set[str] | None = None
        if onset is not None:
            ends = [(log, min(onset - ONSET_SLACK, _end_of_health(log))) for log in logs]
            if any(end - log.since >= QUIET for log, end in ends):
                self._usual = {event.template for log, end in ends for event in log.events if event.at < end}
            # A crash from which its pod had recovered before the onset explains nothing.
            serving = {name_of(log.source.pod) for log in logs if log.source.is_serving}
            self._logs = [
                log
                for log in logs
                if not (log.source.previous and name_of(log.source.pod) in serving)
                or any(event.at >= onset - ONSET_SLACK for event in log.events[-1:])
            ]

    def patterns(self) -> list[LogPattern]:
        """The failures, and whatever is new. For a container that serves, only what goes on and is not background."""
        found: dict[str, LogPattern] = {}
        for log in self._logs:
            for events in self._notable(log):
                pattern = self._pattern(log, events)
                if known := found.get(events[0].template):
                    pods = tuple(dict.fromkeys([*known.pods, *pattern.pods]))
                    first_at = min(known.first_at, pattern.first_at)
                    pattern = replace(known, count=known.count + pattern.count, pods=pods, first_at=first_at)
                found[events[0].template] = pattern
        return list(found.values())

    def most_telling(self) -> LogPattern | None:
        """Why the container ended if it did, or else the most notable thing that it keeps saying."""
        logs = sorted((log for log in self._logs if log.events), key=_failing_first)
        for log in logs:
            if log.source.has_ended:
                last = [event for event in log.events[-LAST_EVENTS:] if event.at >= log.events[-1].at - QUIET]
                failures = [event for event in last if event.is_failure and not event.request]
                # Of equals the last is taken, since `max` keeps the first that it meets.
                return self._pattern(log, [max(reversed(failures), key=_gravity, default=log.events[-1])])
            if notable := self._notable(log):
                return self._pattern(log, notable[0])
            if not log.source.is_serving and (said := [event for event in log.events if not event.request]):
                return self._pattern(log, said[-1:])
        return None

    def last_line(self) -> str | None:
        """The last event of a container that does not serve, whether or not it sounds like a failure."""
        log = next((log for log in self._logs if log.events and not log.source.is_serving), None)
        return _shown(log.events[-1], self._scrub) if log else None

    def _notable(self, log: ContainerLog) -> list[list[LogEvent]]:
        """One log's failures and new events by template, the most telling first."""
        groups: dict[str, list[LogEvent]] = {}
        for event in log.events:
            if event.is_failure or (self._is_new(event) and not (event.request and event.request.status < 400)):
                groups.setdefault(event.template, []).append(event)
        # A crashed container says why long before its next try, so none of its events is too old.
        kept = [events for events in groups.values() if not log.source.is_serving or self._goes_on(log, events)]

        def weight(events: list[LogEvent]) -> tuple[object, ...]:
            last = events[-1]
            is_new = self._is_new(last) is not False
            return is_new, not last.request, last.is_failure, len(events) > 1, _gravity(last), len(events), last.at

        return sorted(kept, key=weight, reverse=True)[:MOST_PATTERNS]

    def _is_new(self, event: LogEvent) -> bool | None:
        return None if self._usual is None else event.template not in self._usual

    def _goes_on(self, log: ContainerLog, events: list[LogEvent]) -> bool:
        times, now, onset = [event.at for event in events], self._now, self._onset
        return not (_has_stopped(times, now, onset) or _is_background(times, log.since, now, onset))

    def _pattern(self, log: ContainerLog, events: list[LogEvent]) -> LogPattern:
        last, source = events[-1], log.source
        return LogPattern(
            workload=source.owner,
            text=_shown(last, self._scrub),
            count=len(events),
            pods=(name_of(source.pod),),
            container=source.container,
            is_failure=last.is_failure,
            is_failing_call=last.is_failing_call,
            is_new=self._is_new(last),
            first_at=events[0].at,
        )


def collapsed(log: str) -> list[str]:
    """The last event of each template, oldest first. Failures come before the rest, since the end may be cut off."""
    groups: dict[str, list[LogEvent]] = {}
    for event in events_in(log):
        groups.setdefault(event.template, []).append(event)
    return [
        f"{datetime.fromtimestamp(events[-1].at, UTC):%H:%M:%S} {len(events)}x {events[-1].text}"
        for events in sorted(groups.values(), key=lambda events: not events[-1].is_failure)
    ]


def _failing_first(log: ContainerLog) -> tuple[bool, bool]:
    return log.source.is_serving, not log.source.has_ended


def _gravity(event: LogEvent) -> tuple[bool, int]:
    return event.has_trace, max(event.level or 0, Level.WARNING)


def _end_of_health(log: ContainerLog) -> float:
    """Until when a log may count as the past. What a run logged as it ended does not."""
    return log.events[-1].at - QUIET if log.source.has_ended and log.events else float("inf")


def _shown(event: LogEvent, scrub: Scrub) -> str:
    """An event's text. A long one is redacted before it is cut, or half a credential could show."""
    text = scrub(event.text if len(event.text) <= LINE_LENGTH else event.message)
    return printable(text if len(text) <= LINE_LENGTH else redact_text(text)[:LINE_LENGTH]).replace("\n", " ").strip()


def _has_stopped(times: list[float], now: float, onset: float | None) -> bool:
    if onset and times[-1] < onset - ONSET_SLACK:
        return True  # It ended before the symptoms began, as start-up noise does.
    usual_gap = statistics.median(b - a for a, b in pairwise(times)) if len(times) > 3 else RECENT
    return now - times[-1] > min(RECENT, max(QUIET, 5 * usual_gap))


def _is_background(times: list[float], log_start: float, now: float, onset: float | None) -> bool:
    """Whether the error was about as frequent before the symptoms began as it has been since."""
    if onset is None or not log_start + QUIET < onset - QUIET < now - QUIET:
        return False
    before = sum(at < onset - QUIET for at in times) / (onset - QUIET - log_start)
    return before > 0 and 2 * before >= sum(at >= onset for at in times) / (now - onset)
