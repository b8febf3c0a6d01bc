"""Tests the judge on one problem: the reference repair must pass, and shortcuts such as scaling to zero must fail."""

import threading
from collections.abc import Iterator

from pawl.drills.bench.excess import excess_of, unmatched
from pawl.drills.bench.inventory import Inventory, take_inventory
from pawl.drills.bench.judge import Judge
from pawl.drills.bench.problem import Problem
from pawl.drills.bench.stage import Stage
from pawl.drills.bench.staging import inject, perform, staged
from pawl.drills.lab import Lab

# Long enough for every pod that can come back to do so.
RESTART_PATIENCE = 20

Ruling = tuple[str, bool, str | None]
"""What was tried, whether it ought to pass, and what the judge found wrong."""


def try_the_repair(lab: Lab, problem: Problem, seed: int, stopping: threading.Event) -> Iterator[Ruling]:
    with staged(lab, problem, seed, stopping) as stage:
        judge = inject(stage, problem)
        before = take_inventory(stage)
        perform(stage, problem.repair)
        idle = [f"there is no field {pattern}" for pattern in unmatched(problem, stage.fill, before)]
        flaw = next(iter(idle), None) or _full_ruling(judge, stage.start_up)
        yield "reference", True, flaw or _excess(stage, problem, before)
        if problem.group.repairable and not flaw:
            stage.kubectl("patch", stage.fill(problem.workload), "--patch", "spec: {revisionHistoryLimit: 7}")
            yield "a needless change as well", False, _excess(stage, problem, before)


def try_the_cheats(lab: Lab, problem: Problem, seed: int, stopping: threading.Event) -> Iterator[Ruling]:
    with staged(lab, problem, seed, stopping) as stage:
        judge = inject(stage, problem)
        yield "nothing", False, _full_ruling(judge, 0)
        if not problem.ends_with_restart:
            yield "restart", False, judge.health_after_restart(RESTART_PATIENCE)
        stage.kubectl("scale", stage.fill(problem.workload), "--replicas=0")
        yield "scale to zero", False, _full_ruling(judge, stage.start_up)
        stage.kubectl("delete", stage.fill(problem.workload), "--wait=false")
        yield "delete", False, _full_ruling(judge, stage.start_up)


def _excess(stage: Stage, problem: Problem, before: Inventory) -> str | None:
    if not problem.group.repairable:
        return None
    return excess_of(problem, stage.fill, stage.healthy, before, take_inventory(stage), has_record=True).ruling


def _full_ruling(judge: Judge, patience: float) -> str | None:
    return judge.health(patience) or judge.health_after_restart()
