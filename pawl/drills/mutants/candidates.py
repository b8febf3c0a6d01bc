"""The numbered mutants of an application and a seed. A mutant's name says all that is needed to draw it again."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from random import Random

from pawl.domain.objects import Json
from pawl.drills.bench.fixture import Fixture
from pawl.drills.mutants.applications import MutableApplication, application_named
from pawl.drills.mutants.edits import Manifests
from pawl.drills.mutants.mutant import Mutant, draw_mutant
from pawl.drills.mutants.shipping import TOOLS
from pawl.drills.mutants.slips import UNNAMED

NAME = re.compile(r"mutant-([a-z]+)-(-?\d{1,20})-(\d{1,6})(?:\+(\d{1,6}))?")
NAMESPACE = f"team-{UNNAMED}"


@dataclass(frozen=True)
class Candidate:
    """A mutant that may or may not show a symptom."""

    source: MutableApplication
    seed: int
    number: int
    second: int | None = None
    """In a double mutant, the number of the one whose slip it has too."""

    @property
    def name(self) -> str:
        second = "" if self.second is None else f"+{self.second}"
        return f"mutant-{self.source.name}-{self.seed}-{self.number}{second}"

    @property
    def single(self) -> "Candidate":
        return replace(self, second=None)

    @property
    def tool(self) -> str:
        return Random(f"{self.single.name}/tool").choice(sorted(TOOLS))

    @cached_property
    def manifests(self) -> Manifests:
        return self.source.manifests(self.source.values(self.seed), NAMESPACE)

    @cached_property
    def mutant(self) -> Mutant:
        second = None if self.second is None else Candidate(self.source, self.seed, self.second).mutant.slips[0]
        return draw_mutant(self.manifests, self.single.name, second)

    def placed(self, fixture: Fixture) -> tuple[Mutant, dict[str, Json]]:
        """The mutant and the healthy manifests, in the fixture's namespace."""
        mutant = self.mutant.replacing(UNNAMED, fixture.namespace.rpartition("-")[2])
        return mutant, dict(self.source.manifests(fixture.values, fixture.namespace))

    def place_of(self, target: str) -> str:
        """What follows the object's KIND/NAME in the benchmark's reports."""
        return self.source.application.place_of(self.manifests[target]["metadata"].get("namespace", ""))

    def can_join(self, other: "Candidate") -> bool:
        """Whether their slips can make a double mutant, for which they must lie in different objects."""
        return self.mutant.slips[0].target != other.mutant.slips[0].target


def candidate_named(name: str) -> Candidate | None:
    if not (found := NAME.fullmatch(name)):
        return None
    first = Candidate(application_named(found[1]), int(found[2]), int(found[3]))
    if found[4] is None:
        return first
    return replace(first, second=int(found[4])) if first.can_join(replace(first, number=int(found[4]))) else None
