"""What a signal's last hour says of its trouble: how bad it is, whether it has ended, and whether it comes and goes."""

import math
from collections.abc import Sequence
from itertools import groupby, pairwise, takewhile

from pawl.domain.objects import Value
from pawl.domain.ratios import SURE, Requests, change_points, evidence_of_change, is_uneven

OUTLAST = 2
"""A duration counts as clearly longer than one that varies if it is this many times as long."""


class Trend(Value):
    """What a signal's last hour shows: how bad the violation is, whether it has ended, and whether it recurs."""

    lasted: float = 0
    """Seconds since the signal last turned bad. 0 if it is good."""
    gaps: list[float] = []
    """The seconds between the bursts of the present violation, longest first."""
    requests: Requests | None = None
    """For a ratio: the requests since its level last changed, or since the first burst if there are gaps."""
    low: float = 0
    high: float = 0
    """`low` and `high` are the failure rates between which a ratio has varied by itself."""
    rate: float = 0
    """A ratio's usual requests per second."""
    has_ended: bool = False
    """True if the latest requests are within the limit, even if the query's window is not yet."""
    is_silent: bool = False
    """True if there has been no request for longer than the usual rate explains."""

    def could_show_a_cure(self, seconds: float) -> bool:
        """Whether so many seconds without a failure would be more than chance, at the usual traffic."""
        flawless = Requests(total=self.rate * seconds)
        return self.requests is None or not self.rate or evidence_of_change(self.requests, flawless) >= SURE

    @classmethod
    def of_levels(cls, violations: Sequence[bool], step: float) -> "Trend":
        """The trend of a signal that has no request counts. `violations` are `step` seconds apart, oldest first."""
        runs = [(bad, step * len(list(run))) for bad, run in groupby(violations)]
        # A gap also takes up parts of the scrapes on either side of it.
        return cls(lasted=runs[-1][1] if runs and runs[-1][0] else 0, gaps=[gap + step / 2 for gap in _gaps(runs)])

    @classmethod
    def of_requests(cls, scrapes: Sequence[Requests], step: float) -> "Trend":
        """The trend of a ratio. `scrapes` are `step` seconds apart, oldest first, and there is at least one."""
        spans = list(pairwise([0, *change_points(scrapes), len(scrapes)]))
        levels = [Requests.pooled(scrapes[start:end]) for start, end in spans]
        if len(spans) > 1 and levels[-1].share < levels[-2].share and len(scrapes) - spans[-1][0] > 1:
            levels[-1] = Requests.pooled(scrapes[spans[-1][0] + 1 :])  # Its first scrape may hold the fault's end.
        violations = [level.exceeds_limit for level, span in zip(levels, spans, strict=True) for _ in range(*span)]
        trend, latest = cls.of_levels(violations, step), levels[-1]
        first = _start_of_episode(levels, len(trend.gaps))
        episode = scrapes[spans[first][0] :]
        # Test each side of the last change point by itself, without its first scrape, which mixes two levels.
        sides = scrapes[spans[first][0] + 1 : spans[-1][0]], scrapes[spans[-1][0] + 1 :]
        if latest.exceeds_limit and any(map(is_uneven, sides)):
            # Bursts too short or too small to be change points still leave clean scrapes between them.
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
    """The gaps between bursts, longest first.

    It goes back from the latest burst, and stops at a gap after which the signal was bad for clearly longer than before
    it.
    """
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
    """The index of the level at which the first burst began, going back over this many gaps."""
    starts = [
        index
        for index, level in enumerate(levels)
        if level.exceeds_limit and not (index and levels[index - 1].exceeds_limit)
    ]
    return starts[-gaps - 1] if starts and (gaps or levels[-1].exceeds_limit) else len(levels) - 1
