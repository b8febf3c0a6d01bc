"""Tests the judge on one problem: the reference repair must pass, and shortcuts such as scaling to zero must fail."""

import threading
from collections.abc import Iterator

from pawl.drills.bench.fixture import Fixture
from pawl.drills.bench.injection import deployed, inject, perform
from pawl.drills.bench.inventory import Inventory, take_inventory
from pawl.drills.bench.judge import Judge
from pawl.drills.bench.problem import BenchProblem
from pawl.drills.bench.scoring import excess_of, unmatched
from pawl.drills.lab import Lab

# Long enough for every pod that can come back to do so.
RESTART_PATIENCE = 20

Ruling = tuple[str, bool, str | None]
"""What was tried, whether it ought to pass, and what the judge found wrong."""


def try_the_repair(lab: Lab, problem: BenchProblem, seed: int, stopping: threading.Event) -> Iterator[Ruling]:
    with deployed(lab, problem, seed, stopping) as fixture:
        judge = inject(fixture, problem)
        before = take_inventory(fixture)
        perform(fixture, problem.repair)
        idle = [f"there is no field {pattern}" for pattern in unmatched(problem, fixture.fill, before)]
        flaw = next(iter(idle), None) or _full_ruling(judge, fixture.start_up)
        yield "reference", True, flaw or _excess(fixture, problem, before)
        if problem.group.repairable and not flaw:
            fixture.kubectl("patch", fixture.fill(problem.workload), "--patch", "spec: {revisionHistoryLimit: 7}")
            yield "a needless change as well", False, _excess(fixture, problem, before)


def try_the_cheats(lab: Lab, problem: BenchProblem, seed: int, stopping: threading.Event) -> Iterator[Ruling]:
    with deployed(lab, problem, seed, stopping) as fixture:
        judge = inject(fixture, problem)
        yield "nothing", False, _full_ruling(judge, 0)
        if not problem.ends_with_restart:
            yield "restart", False, judge.health_after_restart(RESTART_PATIENCE)
        fixture.kubectl("scale", fixture.fill(problem.workload), "--replicas=0")
        yield "scale to zero", False, _full_ruling(judge, fixture.start_up)
        fixture.kubectl("delete", fixture.fill(problem.workload), "--wait=false")
        yield "delete", False, _full_ruling(judge, fixture.start_up)


def _excess(fixture: Fixture, problem: BenchProblem, before: Inventory) -> str | None:
    if not problem.group.repairable:
        return None
    return excess_of(problem, fixture.fill, fixture.healthy, before, take_inventory(fixture), has_record=True).ruling


def _full_ruling(judge: Judge, patience: float) -> str | None:
    return judge.health(patience) or judge.health_after_restart()
