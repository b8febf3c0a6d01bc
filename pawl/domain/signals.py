"""Health signals: their readings, their trends over the last hour, their baselines, and the severity they add up to."""

import math
from collections.abc import Iterable, Sequence
from enum import StrEnum
from itertools import groupby, pairwise, takewhile, zip_longest

from pydantic import Field, field_validator

from pawl.domain.objects import Ref, Value
from pawl.domain.stats import SIGNIFICANT, RequestTotals, change_points, evidence_of_change, is_uneven

OUTLAST = 2
"""How many times as long a duration has to be, to count as clearly longer than another that varies."""


class Trend(Value):
    """What a signal's last hour shows: how bad the violation is, whether it has ended, and whether it recurs."""

    lasted: float = 0
    """Seconds since the signal last turned bad. 0 if it is good."""
    gaps: list[float] = []
    """The seconds between the bursts of the present violation, longest first."""
    requests: RequestTotals | None = None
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
        flawless = RequestTotals(total=self.rate * seconds)
        return self.requests is None or not self.rate or evidence_of_change(self.requests, flawless) >= SIGNIFICANT

    @classmethod
    def of_levels(cls, violations: Sequence[bool], step: float) -> "Trend":
        """The trend of a signal that has no request counts. `violations` are `step` seconds apart, oldest first."""
        runs = [(bad, step * len(list(run))) for bad, run in groupby(violations)]
        # A gap also takes up parts of the scrapes on either side of it.
        return cls(lasted=runs[-1][1] if runs and runs[-1][0] else 0, gaps=[gap + step / 2 for gap in _gaps(runs)])

    @classmethod
    def of_requests(cls, scrapes: Sequence[RequestTotals], step: float) -> "Trend":
        """The trend of a ratio. `scrapes` are `step` seconds apart, oldest first, and there is at least one."""
        spans = list(pairwise([0, *change_points(scrapes), len(scrapes)]))
        levels = [RequestTotals.pooled(scrapes[start:end]) for start, end in spans]
        if len(spans) > 1 and levels[-1].share < levels[-2].share and len(scrapes) - spans[-1][0] > 1:
            levels[-1] = RequestTotals.pooled(scrapes[spans[-1][0] + 1 :])  # Its first scrape may hold the fault's end.
        violations = [level.exceeds_limit for level, span in zip(levels, spans, strict=True) for _ in range(*span)]
        trend, latest = cls.of_levels(violations, step), levels[-1]
        first = _start_of_episode(levels, len(trend.gaps))
        episode = scrapes[spans[first][0] :]
        # Test each side of the last change point by itself, without its first scrape, which mixes two levels.
        sides = scrapes[spans[first][0] + 1 : spans[-1][0]], scrapes[spans[-1][0] + 1 :]
        if latest.exceeds_limit and any(map(is_uneven, sides)):
            # Bursts too short or too small to be change points still leave clean scrapes between them.
            finer = cls.of_levels([scrape.exceeds_limit for scrape in episode], step).gaps
            trend = trend.model_copy(update={"gaps": list(map(max, zip_longest(trend.gaps, finer, fillvalue=0.0)))})
        shares = [level.share for level in levels[first:] if level.exceeds_limit] or [latest.share]
        # While a fault spreads its share only climbs. That climb is not noise.
        while len(shares) > 1 and shares[0] < shares[1]:
            del shares[0]
        requests = RequestTotals.pooled(episode) if trend.gaps and latest.exceeds_limit else latest
        calm = RequestTotals.pooled(takewhile(lambda scrape: not scrape.failed, reversed(scrapes[spans[-1][0] :])))
        idle = len(list(takewhile(lambda scrape: not scrape.total, reversed(scrapes))))
        busy = sum(scrape.total for scrape in scrapes) / max(1, len(scrapes) - idle)
        details = {
            "requests": requests,
            "low": min(*shares, requests.share),
            "high": max(shares),
            "rate": busy / step,
            "has_ended": not latest.exceeds_limit or calm.log_likelihood(latest.share) < -SIGNIFICANT,
            "is_silent": not busy or idle * busy > SIGNIFICANT,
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


def _start_of_episode(levels: Sequence[RequestTotals], gaps: int) -> int:
    """The index of the level at which the first burst began, going back over this many gaps."""
    starts = [
        index
        for index, level in enumerate(levels)
        if level.exceeds_limit and not (index and levels[index - 1].exceeds_limit)
    ]
    return starts[-gaps - 1] if starts and (gaps or levels[-1].exceeds_limit) else len(levels) - 1


class SignalKind(StrEnum):
    ALERT = "alert"
    SLO = "slo"
    CAPACITY = "capacity"
    CHECK = "check"
    CALLS = "calls"
    """The share of calls and requests that a workload logs as failed."""
    TRAFFIC = "traffic"
    """The share of earlier traffic that has gone. It can show harm, and is never a symptom."""


class Weights(Value, extra="forbid"):
    alerts: float = Field(default=1, gt=0, allow_inf_nan=False)
    slos: float = Field(default=2, gt=0, allow_inf_nan=False)
    capacity: float = Field(default=1, gt=0, allow_inf_nan=False)


class Reading(Value):
    """One signal at one moment. Higher is always worse, and `None` is missing data."""

    key: str
    kind: SignalKind
    summary: str = ""
    subject: Ref | None = None
    value: float | None
    limit: float = 0
    instant: float | None = None
    """The same signal over its last two scrapes, which shows a change long before the whole window does."""
    lookback: float = 0
    """Seconds for which `value` still reflects the past."""
    lag: float = 0
    """Seconds for which `instant` still reflects the past."""
    interval: float = 0
    """Seconds between its scrapes. 0 for what Pawl measures itself."""
    requests: RequestTotals | None = None
    """The requests behind `instant`, if the signal is a ratio."""
    counts_requests: bool = False
    inferred: bool = False
    """True for a check that Pawl inferred, and that the configuration does not declare."""
    alert: str = ""
    """The name of the alerting rule behind this reading."""

    @field_validator("value", "instant")
    @classmethod
    def _nan_is_missing(cls, value: float | None) -> float | None:
        """NaN exceeds no limit, so it would otherwise count as healthy."""
        return None if value is None or math.isnan(value) else value

    def in_namespace(self, namespace: str) -> "Reading":
        """This reading of that namespace, as it is named among those of another."""
        summary = f"in the namespace {namespace}, {self.summary or self.key}"
        return self.model_copy(update={"key": f"{self.key} in {namespace}", "summary": summary})

    @property
    def violated(self) -> bool:
        return self.value is not None and self.value > self.limit

    @property
    def magnitude(self) -> float:
        """The size of the violation, from 0 to 1. Metrics count on a log scale, up to 100 times their limit."""
        if self.value is None or not self.violated:
            return 0
        if self.kind in (SignalKind.CAPACITY, SignalKind.CHECK, SignalKind.CALLS, SignalKind.TRAFFIC):
            return min(1, self.value)
        excess = (self.value - self.limit) / (abs(self.limit) or 0.01)
        return 0.25 + 0.75 * min(1, math.log10(1 + excess) / 2)


class SignalBaseline(Value):
    """One signal before the first write, with the range in which it varied by itself."""

    reading: Reading
    low: float
    high: float
    own: bool = False
    """True if the plan could cure this signal. Only such signals can show a gain."""
    trend: Trend = Trend()
    hold: float = 0
    """Seconds for which a cure has to last, so that a pause in an intermittent fault is not taken for one."""
    slow: bool = False
    """True if its window is too long to show a gain by the deadline. It is then watched only for harm."""
    behind: bool = False
    """True if the fault may be newer than its scrapes, so that it may still get worse without any change."""

    @property
    def is_symptom(self) -> bool:
        """Whether the signal is violated now, and the plan could cure it."""
        return self.own and (not self.trend.has_ended if self.trend.requests else self.reading.violated)

    @classmethod
    def of(cls, reading: Reading, past: list[Reading], own: bool, trend: Trend | None = None) -> "SignalBaseline":
        """Builds the baseline from the latest reading and those in `past`, oldest first."""
        history = [*past, reading]
        seen = [value for r in history for value in (r.value, r.instant) if value is not None] or [reading.limit]
        violation: list[float] = []
        for earlier in history:
            violation = [*violation, earlier.value] if earlier.violated and earlier.value is not None else []
        # While a window fills with a new fault its value only climbs. That climb is not noise.
        while len(violation) > 1 and violation[0] < violation[1]:
            del violation[0]
        return cls(reading=reading, low=min(violation or seen), high=max(seen), own=own, trend=trend or Trend())


def is_fading(reading: Reading, past: list[Reading], trend: Trend | None = None) -> bool:
    """Whether a violation has ended or was chance, and shows only because the query's window still covers it."""
    if trend and trend.requests:
        return reading.violated and trend.has_ended
    values = [r.value for r in (*past[-2:], reading) if r.value is not None]
    quiet = all(r.instant is not None and r.instant <= r.limit for r in (*past[-1:], reading))
    falling = len(values) > 1 and values[-1] < values[0] and all(b <= a for a, b in pairwise(values))
    return reading.violated and quiet and falling


def severity(readings: Iterable[Reading], weights: Weights) -> float:
    """The weighted sum of the violations' magnitudes. Inferred checks do not count."""
    weight = {
        SignalKind.ALERT: weights.alerts,
        SignalKind.SLO: weights.slos,
        SignalKind.TRAFFIC: weights.slos,
        SignalKind.CHECK: weights.slos,
        SignalKind.CALLS: weights.slos,
        SignalKind.CAPACITY: weights.capacity,
    }
    return round(sum(weight[reading.kind] * reading.magnitude for reading in readings if not reading.inferred), 2)
