"""Readings of health, and the severity they add up to."""

import math
from collections.abc import Iterable
from enum import StrEnum
from itertools import pairwise

from pydantic import Field, field_validator

from pawl.domain.objects import Ref, Value
from pawl.domain.ratios import Requests
from pawl.domain.trends import Trend


class Kind(StrEnum):
    ALERT = "alert"
    SLO = "slo"
    CAPACITY = "capacity"
    CHECK = "check"
    TRAFFIC = "traffic"
    """The share of earlier traffic that has gone. It can show harm, and is never a symptom."""


class Weights(Value, extra="forbid"):
    alerts: float = Field(default=1, gt=0, allow_inf_nan=False)
    slos: float = Field(default=2, gt=0, allow_inf_nan=False)
    capacity: float = Field(default=1, gt=0, allow_inf_nan=False)


class Reading(Value):
    """One signal at one moment. Higher is always worse, and `None` is missing data."""

    key: str
    kind: Kind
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
    requests: Requests | None = None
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

    @property
    def violated(self) -> bool:
        return self.value is not None and self.value > self.limit

    @property
    def magnitude(self) -> float:
        """The size of the violation, from 0 to 1. Metrics count on a log scale, up to 100 times their limit."""
        if self.value is None or not self.violated:
            return 0
        if self.kind in (Kind.CAPACITY, Kind.CHECK, Kind.TRAFFIC):
            return min(1, self.value)
        excess = (self.value - self.limit) / (abs(self.limit) or 0.01)
        return 0.25 + 0.75 * min(1, math.log10(1 + excess) / 2)


class Baseline(Value):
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
    def of(cls, reading: Reading, past: list[Reading], own: bool, trend: Trend | None = None) -> "Baseline":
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
        Kind.ALERT: weights.alerts,
        Kind.SLO: weights.slos,
        Kind.TRAFFIC: weights.slos,
        Kind.CHECK: weights.slos,
        Kind.CAPACITY: weights.capacity,
    }
    return round(sum(weight[reading.kind] * reading.magnitude for reading in readings if not reading.inferred), 2)
