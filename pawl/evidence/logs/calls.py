"""Counts the calls and requests that a log shows, and tells failures that keep on from noise."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import NamedTuple
from zlib import crc32

from pawl.domain.objects import Json, containers_of, dig
from pawl.domain.signals import OUTLAST
from pawl.domain.stats import SIGNIFICANT, RequestTotals, wilson_interval
from pawl.evidence.logs.events import LogEvent, template_of
from pawl.evidence.logs.lines import Level

TOLERATED = 0.1
"""The share of calls that may fail without being a symptom, where nobody has set an objective."""
FEWEST_FAILURES = 6
LASTING = 10
"""Seconds for which failures have to go on to be more than a burst."""
WINDOWS = (LASTING, 30, 120, 600)
"""The trailing seconds in which failures are weighed. Short ones show a new fault, and long ones thin traffic."""
DENSE = 0.5
"""The failures a second that are too many to be occasional, in a log that shows no successes."""
REPEATS = 3
_MONITORS = ("kube-probe", "prometheus", "pawl", "elb-healthchecker", "googlehc")


class Served(NamedTuple):
    at: float
    route: str
    """A checksum of the path without its numbers and ids."""
    status: int


@dataclass(frozen=True)
class Calls:
    """The times, in order, at which a program logged a failed call or request, and work that it had done."""

    failed: Sequence[float] = ()
    worked: Sequence[float] = ()
    """The requests that it served well or, without an access log, the ordinary event that it logs most."""
    ordinary: Sequence[float] = ()
    """The same, but with every ordinary event that recurs."""
    served: Sequence[Served] = ()

    @classmethod
    def of(cls, events: Sequence[LogEvent], pod: Json) -> "Calls":
        """Counts one container's events. Probes and scrapes are left out, and so are a client's own errors."""
        probed = _probed_paths(pod)
        # Users ask for `/` too, so it is left out only where its answers would be taken for more work.
        may_be_probes = {e.at for e in events if e.request and not e.request.agent and e.request.path in probed}
        probed -= {"/"}
        served = sorted(
            Served(event.at, f"{crc32(template_of(request.path).encode(errors='replace')):08x}", request.status)
            for event in events
            if (request := event.request)
            and not (request.agent.lower().startswith(_MONITORS) if request.agent else request.path in probed)
        )
        others = [event for event in events if not event.request]
        routines = [[each.at for each in served if each.status < 400]] if served else _routines(others)
        failed = _once([each.at for each in served if each.status >= 500], [e.at for e in others if e.is_failing_call])
        most = max(routines or [[]], key=len)
        return cls(failed, sorted(most), sorted(at for at in chain(*routines) if at not in may_be_probes), served)

    @classmethod
    def pooled(cls, parts: Iterable["Calls"]) -> "Calls":
        columns = zip(*((part.failed, part.worked, part.ordinary, part.served) for part in parts), strict=True)
        return cls(*(sorted(chain(*column)) for column in columns))

    def after(self, since: float) -> "Calls":
        failed, worked, ordinary = (t[bisect_right(t, since) :] for t in (self.failed, self.worked, self.ordinary))
        return Calls(failed, worked, ordinary, [each for each in self.served if each.at > since])

    def totals(self, since: float = -math.inf, until: float = math.inf) -> RequestTotals:
        failed, worked = (bisect_right(t, until) - bisect_right(t, since) for t in (self.failed, self.worked))
        return RequestTotals(total=failed + worked, failed=failed, allowed=TOLERATED)


@dataclass(frozen=True)
class FailingCalls:
    """Calls or requests that have kept failing until now."""

    since: float
    last_at: float
    totals: RequestTotals
    silence: float
    """The seconds without a failure that neither their rhythm nor chance would explain."""

    @property
    def is_young(self) -> bool:
        return self.last_at - self.since < LASTING


def failing_calls(calls: Calls, now: float) -> FailingCalls | None:
    """The failures that keep on in one container's log, or None if they have ended or are occasional."""
    for window in WINDOWS:
        times = calls.failed[bisect_right(calls.failed, now - window) :]
        if len(times) < FEWEST_FAILURES:
            continue
        gaps, span = [b - a for a, b in pairwise(times)], times[-1] - times[0]
        totals, afterwards = calls.totals(now - window), calls.totals(times[-1])
        # The floor allows for a node's clock that runs behind, and for the time that reading took.
        is_over = now - times[-1] > max(OUTLAST * max(gaps[-2 * FEWEST_FAILURES :]), min(LASTING, OUTLAST * span))
        share_until_then = totals.failed / (totals.total - afterwards.total + 1)
        if is_over or (afterwards.log_likelihood(share_until_then) < -SIGNIFICANT and now - times[-1] > span / 2):
            return None
        if totals.total > totals.failed:
            keeps_on = wilson_interval(len(times), int(totals.total))[0] > TOLERATED
        else:
            keeps_on = len(times) >= max(2 * FEWEST_FAILURES, DENSE * window) or _is_regular(times)
        if keeps_on and span >= 1:
            silence = max(LASTING, OUTLAST * max(gaps), SIGNIFICANT * span / len(gaps))
            since = _start_of_run(calls.failed, silence)
            return FailingCalls(since, times[-1], totals, silence)
    return None


def is_in_doubt(calls: Calls, now: float) -> bool:
    """Whether calls fail now and then, in a log that shows no successes to weigh them against."""
    totals = calls.totals(now - WINDOWS[-2])
    return totals.total == totals.failed >= FEWEST_FAILURES and now - calls.failed[-1] < WINDOWS[1]


def _is_regular(times: Sequence[float]) -> bool:
    """Whether failures come like clockwork, as when each round of a loop fails. Chance does so once in a thousand."""
    rounds = [times[0], *(b for a, b in pairwise(times) if b - a > DENSE)][-FEWEST_FAILURES:]
    gaps = [b - a for a, b in pairwise(rounds)]
    return len(rounds) == FEWEST_FAILURES and max(gaps) <= 1.5 * min(gaps)


def _start_of_run(times: Sequence[float], silence: float) -> float:
    return next((b for b, a in pairwise(reversed(times)) if b - a > silence), times[0])


def _once(requests: Sequence[float], errors: Sequence[float]) -> list[float]:
    """A failed request is often logged as an error too, so in each few seconds only the more numerous kind counts."""
    spans: dict[float, tuple[list[float], list[float]]] = {}
    for kind, times in enumerate((requests, errors)):
        for at in times:
            spans.setdefault(at // LASTING, ([], []))[kind].append(at)
    return sorted(at for kinds in spans.values() for at in max(kinds, key=len))


def _routines(events: Sequence[LogEvent]) -> list[list[float]]:
    """The times of each ordinary event that recurs over several seconds, which the lines of a start do not."""
    times: dict[str, list[float]] = {}
    for event in events:
        if not (event.is_failure or event.has_trace) and event.level in (None, Level.INFO):
            times.setdefault(event.template, []).append(event.at)
    return [each for each in times.values() if len(set(map(int, each))) >= REPEATS]


def _probed_paths(pod: Json) -> set[str]:
    """The paths that probes and scrapes ask for, for an access log that does not name the client."""
    probes = ("readinessProbe", "livenessProbe", "startupProbe")
    requests = (dig(container, probe, "httpGet") for container in containers_of(pod["spec"]) for probe in probes)
    return {"/metrics", *(request.get("path", "/").partition("?")[0] for request in requests if request)}
