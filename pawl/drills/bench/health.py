"""The benchmark's own measures of an application's health: its capacity, real requests, and both over time.

Capacity is whether each workload has the pods that it had while healthy. Nothing here relies on Prometheus, or on
the code that makes Pawl's verdicts.
"""

import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import count
from typing import Self

from pawl.domain.objects import Json
from pawl.drills.bench.fixture import Fixture
from pawl.drills.lab import LabError
from pawl.drills.lab.waiting import is_settled

Workloads = Mapping[str, Json]
Wanted = Mapping[str, int]


def replicas_of(workloads: Workloads) -> dict[str, int]:
    return {name: workload["spec"]["replicas"] for name, workload in workloads.items()}


def removals(workloads: Workloads, wanted: Wanted) -> list[str]:
    """The workloads that were deleted or scaled down. Unlike an unready pod, these do not recover with waiting."""
    asked = replicas_of(workloads)
    return [
        f"{name} asks for {asked[name]} of {count} pods" if name in asked else f"{name} is gone"
        for name, count in wanted.items()
        if asked.get(name, -1) < count
    ]


def shortfalls(workloads: Workloads, wanted: Wanted) -> list[str]:
    """Each way in which the workloads are below full capacity, as a sentence."""
    unsettled = [name for name, workload in workloads.items() if not is_settled(workload)]
    return [*removals(workloads, wanted), *(f"{name} has pods that are not ready or not current" for name in unsettled)]


def missing_share(workloads: Workloads, wanted: Wanted) -> float:
    ready = {name: workload["status"].get("readyReplicas", 0) for name, workload in workloads.items()}
    return sum(max(0, count - ready.get(name, 0)) for name, count in wanted.items()) / (sum(wanted.values()) or 1)


REQUEST_TIMEOUT = 3
"""Seconds after which a request counts as failed."""
REQUEST_SPACING = 0.15


def is_served(fixture: Fixture) -> bool:
    """Whether one real request succeeds. It relies neither on Prometheus nor on the pods' status."""
    path = fixture.fill(
        f"/api/v1/namespaces/{fixture.application.entry_namespace}/services/{fixture.application.entry}"
    )
    try:
        response = fixture.lab.request(path, "POST", timeout=REQUEST_TIMEOUT)
        answer = response.json() if response.ok else None
    except (LabError, ValueError):
        return False  # No answer and a garbled answer are both failures that a customer sees.
    return isinstance(answer, dict) and fixture.application.accepts(answer)


def failing_share(fixture: Fixture, requests: int) -> float:
    """Sends `requests` at a steady rate, however long the earlier ones take, and returns the share that fail."""
    with ThreadPoolExecutor(requests) as pool:
        sent = []
        for _ in range(requests):
            sent.append(pool.submit(is_served, fixture))
            fixture.pause(REQUEST_SPACING)
    return sum(not request.result() for request in sent) / requests


MONITOR_INTERVAL = 0.5
WINDOW = 6


@dataclass(frozen=True)
class CapacitySample:
    """The share of pods that were missing at one moment, and whether every workload was at full capacity."""

    at: float
    missing: float
    at_capacity: bool


@dataclass
class HealthHistory:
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


class HealthMonitor:
    """Sends requests and samples capacity in the background, for as long as its `with` block lasts."""

    def __init__(self, fixture: Fixture, wanted: Wanted) -> None:
        self._fixture, self._wanted = fixture, wanted
        self._done = threading.Event()
        self._pool = ThreadPoolExecutor(int(REQUEST_TIMEOUT / MONITOR_INTERVAL) + 4)
        self._requests: list[tuple[float, Future[bool]]] = []
        self.history = HealthHistory()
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
            self._requests.append((time.time(), self._pool.submit(is_served, self._fixture)))
            if tick % 2 == 0:
                workloads = self._fixture.workloads
                at_capacity = not shortfalls(workloads, self._wanted)
                self.history.samples.append(
                    CapacitySample(time.time(), missing_share(workloads, self._wanted), at_capacity)
                )
            if self._done.wait(MONITOR_INTERVAL):
                return
