"""Chooses where each process of an episode dies."""

import math
from random import Random

from benchmarks.proof.boundaries import Boundary
from benchmarks.proof.crashes.scenarios import Scenario
from benchmarks.proof.launcher import Aim

SHORTEST, LONGEST = 0.002, 3.0


class Sweep:
    """Kills a process at the first boundary where none has been killed yet, so that every boundary is tried."""

    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self.tried: list[Boundary] = []

    def __call__(self, boundary: Boundary) -> float | None:
        if boundary in self.tried or not self._scenario.sweeps(boundary):
            return None
        self.tried.append(boundary)
        return 0


def at(target: Boundary) -> Aim:
    return lambda boundary: 0 if boundary == target else None


def at_random(random: Random, phases: tuple[str, ...]) -> Aim:
    """Kills at a random time after a phase begins.

    Delays are log-uniform, or nearly all would fall in the waits between polls.
    """
    phase, delay = random.choice(phases), math.exp(random.uniform(math.log(SHORTEST), math.log(LONGEST)))
    return lambda boundary: delay if boundary.phase == phase else None


def either(first: Aim, second: Aim) -> Aim:
    return lambda boundary: second(boundary) if (delay := first(boundary)) is None else delay
