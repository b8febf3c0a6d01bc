"""What a signal's last hour says of its trouble: how bad it is, whether it has ended, and whether it comes and goes."""

import math
from collections.abc import Sequence
from itertools import groupby, pairwise, takewhile

from pawl.domain.objects import Value
from pawl.domain.ratios import SURE, Requests, change_points, evidence_of_change, is_uneven

OUTLAST = 2
"""To outlast something that varies is to last this many times as long."""


class Trend(Value):
    lasted: float = 0
    """Seconds since the signal last turned bad. 0 if it is good."""
    gaps: list[float] = []
    """Seconds of calm between the bursts of the present trouble, longest first."""
    requests: Requests | None = None
    """For a ratio: those since its level last changed, or since the first burst if there are gaps."""
    low: float = 0
    high: float = 0
    """The shares of failures between which a ratio has moved by itself."""
    rate: float = 0
    """A ratio's usual requests per second."""
    has_ended: bool = False
    """The latest requests are within the limit, whatever the query's window remembers."""
    is_silent: bool = False
    """There has been no request for longer than the usual rate explains."""

    def could_show_a_cure(self, seconds: float) -> bool:
        """Whether so many seconds without a failure would be more than chance, at the usual traffic."""
        flawless = Requests(total=self.rate * seconds)
        return self.requests is None or not self.rate or evidence_of_change(self.requests, flawless) >= SURE

    @classmethod
    def of_levels(cls, violations: Sequence[bool], step: float) -> "Trend":
        """`violations` are `step` seconds apart, oldest first."""
        runs = [(bad, step * len(list(run))) for bad, run in groupby(violations)]
        # A gap also takes up parts of the scrapes on either side of it.
        return cls(lasted=runs[-1][1] if runs and runs[-1][0] else 0, gaps=[gap + step / 2 for gap in _gaps(runs)])

    @classmethod
    def of_requests(cls, scrapes: Sequence[Requests], step: float) -> "Trend":
        """`scrapes` are `step` seconds apart, oldest first, and there is at least one."""
        spans = list(pairwise([0, *change_points(scrapes), len(scrapes)]))
        levels = [Requests.pooled(scrapes[start:end]) for start, end in spans]
        if len(spans) > 1 and levels[-1].share < levels[-2].share and len(scrapes) - spans[-1][0] > 1:
            levels[-1] = Requests.pooled(scrapes[spans[-1][0] + 1 :])  # Its first scrape may hold the fault's end.
        violations = [level.exceeds_limit for level, span in zip(levels, spans, strict=True) for _ in range(*span)]
        trend, latest = cls.of_levels(violations, step), levels[-1]
        first = _start_of_episode(levels, len(trend.gaps))
        episode = scrapes[spans[first][0] :]
        # One step up is no unevenness, and the first scrape on either side of it holds only a part of its level.
        sides = scrapes[spans[first][0] + 1 : spans[-1][0]], scrapes[spans[-1][0] + 1 :]
        if latest.exceeds_limit and any(map(is_uneven, sides)):
            # Bursts that are too short or too thin to make levels of their own still leave clean scrapes between them.
            finer = cls.of_levels([scrape.exceeds_limit for scrape in episode], step).gaps
            trend = trend.model_copy(update={"gaps": max(trend.gaps, finer)})
        shares = [level.share for level in levels[first:] if level.exceeds_limit] or [latest.share]
        # While a fault spreads its share only climbs. That climb is not noise.
        while len(shares) > 1 and shares[0] < shares[1]:
            del shares[0]
        requests = Requests.pooled(episode) if trend.gaps and latest.exceeds_limit else latest
        calm = Requests.pooled(takewhile(lambda scrape: not scrape.failed, reversed(scrapes[spans[-1][0] :])))
        idle = len(list(takewhile(lambda scrape: not scrape.total, reversed(scrapes))))
        busy = sum(scrape.total for scrape in scrapes) / max(1, len(scrapes) - idle)
        details = {
            "requests": requests,
            "low": min(*shares, requests.share),
            "high": max(shares),
            "rate": busy / step,
            "has_ended": not latest.exceeds_limit or calm.log_likelihood(latest.share) < -SURE,
            "is_silent": not busy or idle * busy > SURE,
        }
        return trend.model_copy(update=details)


def _gaps(runs: Sequence[tuple[bool, float]]) -> list[float]:
    """Going back from the latest burst, until the trouble since has outlasted all that came before it."""
    before, since, gaps = math.fsum(seconds for bad, seconds in runs if bad), 0.0, []
    for bad, seconds in reversed(runs):
        if bad:
            before, since = before - seconds, since + seconds
        elif since > OUTLAST * before:
            break
        elif since:
            gaps.append(seconds)
    return sorted(gaps, reverse=True)


def _start_of_episode(levels: Sequence[Requests], gaps: int) -> int:
    """The index of the level with which the burst before this many gaps began."""
    starts = [
        index
        for index, level in enumerate(levels)
        if level.exceeds_limit and not (index and levels[index - 1].exceeds_limit)
    ]
    return starts[-gaps - 1] if starts and (gaps or levels[-1].exceeds_limit) else len(levels) - 1
