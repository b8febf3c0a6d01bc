"""How often Prometheus scrapes, and whether it is keeping up."""

import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from pawl.domain.errors import TelemetryError
from pawl.evidence.promql import label_name, quoted
from pawl.tools.prometheus import Prometheus, Series

USUAL_INTERVAL = 30
REMEMBER_FOR = 300
TARGETS_ASKED = 8
FEWEST_STALLED = 3
"""The fewest failing targets that can show a stall of the whole cluster."""


@dataclass(frozen=True)
class ScrapeIntervals:
    """The shortest and longest scrape interval, in seconds, among the targets that one query reads."""

    shortest: float
    longest: float


class Scrapes:
    def __init__(self, prometheus: Prometheus) -> None:
        self._prometheus = prometheus
        self._known: dict[str, tuple[float, list[float]]] = {}

    @property
    def usual_interval(self) -> float:
        return statistics.median(self._intervals("up") or [USUAL_INTERVAL])

    def intervals_of(self, selectors: Sequence[str]) -> ScrapeIntervals:
        """The scrape intervals of the first selector that has series."""
        found = next(filter(None, map(self._intervals, selectors)), None) or [self.usual_interval]
        return ScrapeIntervals(min(found), max(found))

    def are_fresh(self) -> bool | None:
        """Whether scrapes are recent. None if the metrics are pushed.

        A server that has stopped scraping, or lost its data, still answers queries.
        """
        if age := self._prometheus.query("time() - max(timestamp(up))"):
            return age[0].value <= 3 * self.usual_interval + 2
        if "up" in self._known:
            raise TelemetryError("Prometheus no longer has any data")
        return None

    def stall_outside(self, namespace: str) -> str:
        """Describes a stall if most scrapes of other namespaces have begun to fail or slow down.

        Otherwise empty. No change in this namespace explains that.
        """
        others = f"{{namespace!={quoted(namespace)}}}"
        took = f"scrape_duration_seconds{others}"
        failing = f"(up{others} == 0 and max_over_time(up{others}[10m]) == 1)"
        crawling = f"({took} > 1 and {took} > 10 * min_over_time({took}[10m]))"
        most = f"count({failing} or {crawling}) >= {FEWEST_STALLED} > count(up{others}) / 2"
        stalled = self._prometheus.query(most)
        return f"{stalled[0].value:.0f} scrapes in other namespaces fail or are slow" if stalled else ""

    def _intervals(self, selector: str) -> list[float]:
        asked_at, intervals = self._known.get(selector, (-REMEMBER_FOR, []))
        if not intervals or time.monotonic() - asked_at > REMEMBER_FOR:
            # The targets with the fewest samples are the slowest or the newest, and those with the most the quickest.
            samples = f"max by (job, instance) (count_over_time({selector}[5m]) > 1)"
            targets = self._prometheus.query(f"bottomk({TARGETS_ASKED - 1}, {samples}) or topk(1, {samples})")
            if intervals := list(filter(None, (self._interval_at(selector, target) for target in targets))):
                self._known[selector] = time.monotonic(), intervals
        return intervals

    def _interval_at(self, selector: str, target: Series) -> float | None:
        matchers = ",".join(f"{label_name(name)}={quoted(value)}" for name, value in target.labels.items())
        name, _, rest = selector.partition("{")
        narrowed = f"{name}{{{','.join(filter(None, [matchers, rest[:-1]]))}}}"
        times = max(self._prometheus.sample_times(f"{narrowed}[5m]"), key=len, default=[])
        # A missed scrape makes a longer gap, and nothing makes a shorter one.
        gaps = [later - earlier for earlier, later in pairwise(times)]
        return max(1, round(statistics.median_low(gaps))) if gaps else None
