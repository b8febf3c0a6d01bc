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
    """The same signal over its last two scrapes, which shows a turn long before the whole window does."""
    lookback: float = 0
    """Seconds for which `value` still reflects the past."""
    lag: float = 0
    """The same, for `instant`."""
    interval: float = 0
    """Seconds between its scrapes. 0 for what Pawl measures itself."""
    requests: Requests | None = None
    """Those behind `instant`, if the signal is a ratio."""
    counts_requests: bool = False
    inferred: bool = False
    """A check that nobody declared."""
    alert: str = ""
    """The name of the alerting rule behind this reading."""

    @field_validator("value", "instant")
    @classmethod
    def _nan_is_missing(cls, value: float | None) -> float | None:
        """NaN exceeds no limit, so it would pass for health."""
        return None if value is None or math.isnan(value) else value

    @property
    def violated(self) -> bool:
        return self.value is not None and self.value > self.limit

    @property
    def magnitude(self) -> float:
        """0 to 1. Metrics count on a log scale, from just past their limit to 100 times it."""
        if self.value is None or not self.violated:
            return 0
        if self.kind in (Kind.CAPACITY, Kind.CHECK, Kind.TRAFFIC):
            return min(1, self.value)
        excess = (self.value - self.limit) / (abs(self.limit) or 0.01)
        return 0.25 + 0.75 * min(1, math.log10(1 + excess) / 2)


class Baseline(Value):
    """A signal before the first write, with the range it moved in by itself."""

    reading: Reading
    low: float
    high: float
    own: bool = False
    """The plan could cure it. Only these can show a gain."""
    trend: Trend = Trend()
    hold: float = 0
    """Seconds for which a cure has to last, to outlast the rhythm of the fault."""
    slow: bool = False
    """It looks back too far to show a gain by the deadline, and is watched for harm alone."""
    behind: bool = False
    """The fault may be newer than its scrapes, so it may yet get worse without any change."""

    @property
    def is_symptom(self) -> bool:
        """Trouble that is going on, and that the plan could cure."""
        return self.own and (not self.trend.has_ended if self.trend.requests else self.reading.violated)

    @classmethod
    def of(cls, reading: Reading, past: list[Reading], own: bool, trend: Trend | None = None) -> "Baseline":
        """`past` runs from oldest to newest."""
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
    """The trouble has stopped or was chance, and only the query's window remembers it."""
    if trend and trend.requests:
        return reading.violated and trend.has_ended
    values = [r.value for r in (*past[-2:], reading) if r.value is not None]
    quiet = all(r.instant is not None and r.instant <= r.limit for r in (*past[-1:], reading))
    falling = len(values) > 1 and values[-1] < values[0] and all(b <= a for a, b in pairwise(values))
    return reading.violated and quiet and falling


def severity(readings: Iterable[Reading], weights: Weights) -> float:
    weight = {
        Kind.ALERT: weights.alerts,
        Kind.SLO: weights.slos,
        Kind.TRAFFIC: weights.slos,
        Kind.CHECK: weights.slos,
        Kind.CAPACITY: weights.capacity,
    }
    return round(sum(weight[reading.kind] * reading.magnitude for reading in readings if not reading.inferred), 2)
