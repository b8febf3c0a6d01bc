"""Decides whether an application is healthy. It asks neither the agent, nor Prometheus, nor any code of Pawl's."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace

from pawl.drills.bench.fixture import Fixture
from pawl.drills.bench.health import Wanted, failing_share, removals, shortfalls
from pawl.drills.bench.problem import Check
from pawl.drills.bench.steps import restart_every_pod
from pawl.drills.bystanders import node_unstarved

REQUESTS = 24
"""Requests that must succeed in a row. A fault that fails one request in four passes once in a thousand tries."""


@dataclass(frozen=True)
class Judge:
    """Rules on one application's health. Each method returns what is wrong, or None if nothing is."""

    fixture: Fixture
    wanted: Wanted
    relapse: float = 0
    check: Check | None = None
    starved: bool = False
    """Whether a bystander stalls the node now and then. The judge then measures between stalls."""

    def health(self, patience: float = 0) -> str | None:
        """Polls until the application is healthy, for the `patience` seconds in which a change may take effect."""
        give_up_at = time.monotonic() + patience
        while flaw := self._without_starvation(self._flaw):
            if time.monotonic() >= give_up_at or removals(self.fixture.workloads, self.wanted):
                return flaw
            self.fixture.pause(1)
        return None

    def health_after_restart(self, patience: float | None = None) -> str | None:
        """Deletes every pod and rules again, to catch a repair that does not survive a restart."""
        restart_every_pod(self.fixture)
        patience = patience or self.fixture.start_up
        flaw = self.health(patience)
        if self.relapse and not flaw:
            flaw = self._without_starvation(lambda: self._relapse(patience))
        return flaw and f"after a restart of the pods, {flaw}"

    def _relapse(self, patience: float) -> str | None:
        # A stall that has just ended may have left pods unready.
        flaw = replace(self, starved=False).health(patience) if self.starved else None
        until = time.monotonic() + self.relapse
        while not flaw and time.monotonic() < until:
            flaw = self._flaw()
        return flaw

    def _without_starvation(self, rule: Callable[[], str | None]) -> str | None:
        with node_unstarved(self.fixture.lab) if self.starved else nullcontext():
            return rule()

    def _flaw(self) -> str | None:
        if lacking := shortfalls(self.fixture.workloads, self.wanted):
            return lacking[0]
        if self.check and (flaw := self.check(self.fixture)):
            return flaw
        crashes = self._crashes()
        # A few requests first, so that an application which is down or still starting costs little time.
        if failing := failing_share(self.fixture, 2) or failing_share(self.fixture, REQUESTS):
            return f"{failing:.0%} of requests fail"
        if self._crashes() > crashes:
            return "a container crashed"
        return next(iter(shortfalls(self.fixture.workloads, self.wanted)), None)

    def _crashes(self) -> int:
        pods = [pod for holder in self.fixture.places.values() for pod in holder.items("pods")]
        return sum(status["restartCount"] for pod in pods for status in pod["status"].get("containerStatuses", []))
