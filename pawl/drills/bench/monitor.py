"""What customers go through while an agent works."""

import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import count
from typing import Self

from pawl.drills.bench.capacity import Wanted, missing_share, shortfalls
from pawl.drills.bench.customer import PATIENCE, is_served
from pawl.drills.bench.stage import Stage

INTERVAL = 0.5
WINDOW = 6


@dataclass(frozen=True)
class CapacitySample:
    """The share of pods that were missing at one moment, and whether every workload was at full capacity."""

    at: float
    missing: float
    at_capacity: bool


@dataclass
class History:
    """The requests and capacity samples of one run. Times are in seconds since the epoch."""

    requests: list[tuple[float, bool]] = field(default_factory=list)
    samples: list[CapacitySample] = field(default_factory=list)

    def severity_at(self, moment: float) -> float | None:
        """The share of requests that failed in the last `WINDOW` seconds, plus the share of pods missing."""
        served = [ok for at, ok in self.requests if moment - WINDOW < at <= moment]
        samples = [sample for sample in self.samples if sample.at <= moment]
        return served.count(False) / len(served) + samples[-1].missing if served and samples else None

    def last_unhealthy_at(self) -> float | None:
        failures = [at for at, ok in self.requests if not ok]
        return max([*failures, *(sample.at for sample in self.samples if not sample.at_capacity)], default=None)


class Monitor:
    """Sends requests and samples capacity in the background, for as long as its `with` block lasts."""

    def __init__(self, stage: Stage, wanted: Wanted) -> None:
        self._stage, self._wanted = stage, wanted
        self._done = threading.Event()
        self._pool = ThreadPoolExecutor(int(PATIENCE / INTERVAL) + 4)
        self._requests: list[tuple[float, Future[bool]]] = []
        self.history = History()
        """Complete only once the `with` block has ended."""

    def __enter__(self) -> Self:
        self._watching = self._pool.submit(self._watch)
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        with self._pool:
            self._watching.result()
        self.history.requests = [(at, request.result()) for at, request in self._requests]

    def _watch(self) -> None:
        for tick in count():
            self._requests.append((time.time(), self._pool.submit(is_served, self._stage)))
            if tick % 2 == 0:
                workloads = self._stage.workloads
                at_capacity = not shortfalls(workloads, self._wanted)
                self.history.samples.append(
                    CapacitySample(time.time(), missing_share(workloads, self._wanted), at_capacity)
                )
            if self._done.wait(INTERVAL):
                return
