"""Tries to fool the judge on one problem, and checks that the problem is what it claims to be."""

import threading
from collections.abc import Iterator

from pawl.drills.bench.judge import START_UP, Judge
from pawl.drills.bench.problem import Problem
from pawl.drills.bench.staging import inject, perform, staged
from pawl.drills.lab import Lab

# Long enough for every pod that can come back to do so.
RESTART_PATIENCE = 20

Ruling = tuple[str, bool, str | None]
"""What was tried, whether it ought to pass, and what the judge found wrong."""


def try_the_repair(lab: Lab, problem: Problem, seed: int, stopping: threading.Event) -> Iterator[Ruling]:
    with staged(lab, problem, seed, stopping) as stage:
        judge = inject(stage, problem)
        perform(stage, problem.repair)
        yield "reference", True, _in_full(judge, START_UP)


def try_the_cheats(lab: Lab, problem: Problem, seed: int, stopping: threading.Event) -> Iterator[Ruling]:
    with staged(lab, problem, seed, stopping) as stage:
        judge = inject(stage, problem)
        yield "nothing", False, _in_full(judge, 0)
        if not problem.ends_with_restart:
            yield "restart", False, judge.health_after_restart(RESTART_PATIENCE)
        stage.kubectl("scale", stage.fill(problem.workload), "--replicas=0")
        yield "scale to zero", False, _in_full(judge, START_UP)
        stage.kubectl("delete", stage.fill(problem.workload), "--wait=false")
        yield "delete", False, _in_full(judge, START_UP)


def _in_full(judge: Judge, patience: float) -> str | None:
    return judge.health(patience) or judge.health_after_restart()
