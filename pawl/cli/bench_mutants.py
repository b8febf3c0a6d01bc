"""The part of `pawl bench` that finds the suite `mutants`, and records its evidence."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pawl.cli.bench_output import BenchProgress
from pawl.domain.errors import UsageError
from pawl.drills.bench.harness import open_lab
from pawl.drills.bench.problem import BenchProblem
from pawl.drills.mutants.applications import APPLICATIONS, MutableApplication, application_named
from pawl.drills.mutants.problem import problem_of
from pawl.drills.mutants.recording import check_recordable, record_all
from pawl.drills.mutants.screening import select

USUAL_COUNT = 20


@dataclass(frozen=True)
class MutantSuite:
    applications: Sequence[str]
    seeds: Sequence[int]
    count: int | None
    provider: str | None
    profile: str | None
    jobs: int

    def problems(self, erased: bool) -> list[BenchProblem]:
        sources, seed, display = self._sources(APPLICATIONS), self._seed(), BenchProgress(0)
        lab = open_lab(self.provider, self.profile, display)
        kept = select(lab, sources, seed, self.count or USUAL_COUNT, self.jobs, display.say)
        return [problem_of(candidate, erased) for candidate in kept]

    def record(self, directory: Path) -> None:
        sources, seed = self._sources([each for each in APPLICATIONS if not each.held_out]), self._seed()
        check_recordable(sources, directory)
        display = BenchProgress(0)
        lab = open_lab(self.provider, self.profile, display)
        kept = select(lab, sources, seed, self.count or USUAL_COUNT, self.jobs, display.say)
        record_all(lab, kept, directory, self.jobs, display.say)

    def _sources(self, by_default: Sequence[MutableApplication]) -> Sequence[MutableApplication]:
        return [application_named(name) for name in dict.fromkeys(self.applications)] or by_default

    def _seed(self) -> int:
        if len(set(self.seeds)) > 1:
            raise UsageError("the suite mutants takes one --seed: for more of them, raise --mutants")
        return self.seeds[0]
