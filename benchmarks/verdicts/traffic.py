"""A stand-in for an application and its Prometheus: random requests, random failures, and scrapes of their counts."""

import math
import random
from dataclasses import dataclass
from functools import cached_property

from pawl.domain.signals import Reading, SignalKind
from pawl.domain.stats import RequestTotals

KEY, LIMIT, HOUR = "SLO errors", 0.01, 3600
SCRAPES = (30, 60)
RATES = (0.1, 0.5, 2, 5, 20, 100)
FAULTS = (0.015, 0.03, 0.1, 0.3, 0.6, 1.0)
BACKGROUNDS = (0, 0.001, 0.005)
SHAPES = ("steady", "steady", "drifting", "bursts")
STALL = 20


@dataclass(frozen=True)
class Scenario:
    """One simulated fault and its traffic. Times are in seconds from the write."""

    scrape: float
    rate: float
    background: float
    fault: float
    shape: str
    age: float
    period: float
    landing: float
    stall_at: float
    """When a starved node fails every request for a while."""
    cures: bool

    @classmethod
    def drawn(cls, chance: random.Random, cures: bool, scrape: float | None = None) -> "Scenario":
        scrape, shape, period = scrape or chance.choice(SCRAPES), chance.choice(SHAPES), chance.uniform(90, 300)
        # A first burst cannot be told from a steady fault, so a fault that comes in bursts has already had two.
        youngest = 2 * period if shape == "bursts" else scrape
        return cls(
            scrape=scrape,
            rate=chance.choice(RATES),
            background=chance.choice(BACKGROUNDS),
            fault=chance.choice(FAULTS),
            shape=shape,
            age=math.exp(chance.uniform(math.log(youngest), math.log(2 * HOUR))),
            period=period,
            landing=chance.uniform(1, 40),
            stall_at=chance.uniform(0, 200) if chance.random() < 0.2 else math.inf,
            cures=cures,
        )

    def share_failing(self, at: float) -> float:
        phase = (at + self.age) / self.period
        if self.is_stalled(at):
            return 1
        if phase < 0 or (self.cures and at >= self.landing) or (self.shape == "bursts" and phase % 1 > 0.4):
            return self.background
        return self.fault * (0.75 + 0.25 * math.cos(math.tau * phase) if self.shape == "drifting" else 1)

    def is_stalled(self, at: float) -> bool:
        return self.stall_at <= at < self.stall_at + STALL


class Traffic:
    def __init__(self, scenario: Scenario, chance: random.Random, until: float) -> None:
        self._scenario, self._chance, self._until = scenario, chance, until
        self._first = -HOUR - chance.uniform(0, scenario.scrape)

    def last_hour(self) -> list[RequestTotals]:
        return self._scrapes[: self._index(0) + 1]

    def reading(self, at: float) -> Reading:
        """The reading that Pawl would get from an SLO whose window is four scrapes."""
        index, scrape = self._index(at), self._scenario.scrape
        window, latest = RequestTotals.pooled(self._scrapes[index - 3 : index + 1]), self._scrapes[index]
        value = window.share if window.total else None
        return Reading(
            key=KEY,
            kind=SignalKind.SLO,
            value=value,
            limit=LIMIT,
            instant=latest.share if latest.total else value,
            lookback=5 * scrape,
            lag=2 * scrape,
            interval=scrape,
            requests=latest,
            counts_requests=True,
        )

    def _index(self, at: float) -> int:
        return math.floor((at - self._first) / self._scenario.scrape)

    @cached_property
    def _scrapes(self) -> list[RequestTotals]:
        return [self._counted(self._first + n * self._scenario.scrape) for n in range(self._index(self._until) + 1)]

    def _counted(self, end: float) -> RequestTotals:
        scenario = self._scenario
        share = sum(scenario.share_failing(end - scenario.scrape * (part + 0.5) / 10) for part in range(10)) / 10
        expected = scenario.rate * scenario.scrape
        failed, passed = self._poisson(expected * share), self._poisson(expected * (1 - share))
        return RequestTotals(total=failed + passed, failed=failed, allowed=LIMIT)

    def _poisson(self, mean: float) -> int:
        if mean > 100:
            return round(self._chance.gauss(mean, math.sqrt(mean)))
        count, clock = 0, self._chance.expovariate(1)
        while clock < mean:
            count, clock = count + 1, clock + self._chance.expovariate(1)
        return count
