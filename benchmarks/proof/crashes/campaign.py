"""Runs all the episodes of one scenario, in a namespace of its own."""

import secrets
import sys
import tempfile
from collections.abc import Iterator
from itertools import chain, repeat
from pathlib import Path
from random import Random

from benchmarks.proof.boundaries import Boundary
from benchmarks.proof.crashes.aims import Sweep, at, at_random, either
from benchmarks.proof.crashes.episode import Episode, Stage
from benchmarks.proof.crashes.scenarios import Scenario
from benchmarks.proof.launcher import Aim
from pawl.drills import shop
from pawl.drills.lab import Lab


class Campaign:
    def __init__(self, lab: Lab, scenario: Scenario, seed: int) -> None:
        self.scenario = scenario
        self.episodes: list[Episode] = []
        self._lab, self._seed, self._sweep = lab, seed, Sweep(scenario)
        self._namespace: str | None = None

    def run(self, random_kills: int, kills: int) -> None:
        """Kills at every boundary, then at random until there are `random_kills` random kills, and `kills` in all."""
        try:
            self._exhaust()
            for boundary in [] if self.scenario.fault else list(filter(_leaves_a_doubt, self._sweep.tried)):
                self._exhaust(at(boundary))
            random = Random(f"{self._seed} {self.scenario.name}")
            while self._count(at_boundary=False) < random_kills or self._count(True) + self._count(False) < kills:
                self._play([either(self._sweep, aim) for aim in random_aims(self.scenario, random)])
        finally:
            self._remove_shop()

    def _exhaust(self, *opening: Aim) -> None:
        """Replays the episode until it meets no new boundary, since each kill hides the boundaries after it."""
        known = -1
        while known < len(self._sweep.tried):
            known = len(self._sweep.tried)
            self._play(list(opening))

    def _play(self, opening: list[Aim]) -> None:
        if self._namespace is None:
            self._namespace = f"proof-{secrets.token_hex(4)}"
            shop.deploy(self._lab, self._namespace)
        random = Random(f"{self._seed} {len(self.episodes)}")
        with tempfile.TemporaryDirectory() as directory:
            stage = Stage(self._lab, self._namespace, Path(directory))
            episode = stage.play(self.scenario, chain(opening, repeat(self._sweep)), random)
        self.episodes.append(episode)
        name = f"{self.scenario.name} {len(self.episodes)}"
        print(f"{name}: {len(episode.kills)} kills, ending {', '.join(episode.states[-3:])}", file=sys.stderr)
        if episode.problems:
            print(episode.story, *(f"{name} FAILED: {each}" for each in episode.problems), sep="\n", file=sys.stderr)
        # The next episode has a new ledger, and would take this one's outage in Prometheus for the start of its own.
        if episode.problems or self.scenario.fault:
            self._remove_shop()

    def _remove_shop(self) -> None:
        if self._namespace is not None:
            shop.remove(self._lab, self._namespace)
            self._namespace = None

    def _count(self, at_boundary: bool) -> int:
        return sum(life.at_boundary == at_boundary for episode in self.episodes for life in episode.kills)


def random_aims(scenario: Scenario, random: Random) -> Iterator[Aim]:
    """Yields one random kill of the work and two of its recovery. A repair gets two rounds, since it starts again."""
    for _ in range(2 if scenario.fault else 1):
        yield at_random(random, scenario.phases)
        yield at_random(random, ("recovery",))
        yield at_random(random, ("recovery",))


def _leaves_a_doubt(boundary: Boundary) -> bool:
    """Whether a kill here leaves the journal unable to say if a write was sent.

    Recovery then takes its longest paths.
    """
    changes_the_app = boundary.kind == "cluster write" and "pawl-lease" not in boundary.operation
    return changes_the_app and boundary.side != "during" and boundary.phase != "recovery"
