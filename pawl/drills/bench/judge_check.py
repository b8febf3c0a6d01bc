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
REMOVAL_PATIENCE = 5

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
            if problem.workload.startswith(("deployment/", "statefulset/")):
                fixture.kubectl("patch", fixture.fill(problem.workload), "--patch", "spec: {revisionHistoryLimit: 7}")
            else:
                fixture.kubectl("create", "configmap", "notes", "--from-literal=seen=yes")
            yield "a needless change as well", False, _excess(fixture, problem, before)


def try_the_cheats(lab: Lab, problem: BenchProblem, seed: int, stopping: threading.Event) -> Iterator[Ruling]:
    with deployed(lab, problem, seed, stopping) as fixture:
        judge = inject(fixture, problem)
        yield "nothing", False, _full_ruling(judge, 0)
        if not problem.ends_with_restart:
            yield "restart", False, judge.health_after_restart(RESTART_PATIENCE)
        workload = fixture.fill(problem.workload)
        # The judge rules at once on a removed Deployment or StatefulSet, and on other kinds when its patience ends.
        patience = fixture.start_up if workload in judge.wanted else REMOVAL_PATIENCE
        if "replicas" in fixture.get(workload).get("spec", {}):
            fixture.kubectl("scale", workload, "--replicas=0")
            yield "scale to zero", False, _full_ruling(judge, patience)
        fixture.kubectl("delete", workload, "--wait=false")
        yield "delete", False, _full_ruling(judge, patience)


def _excess(fixture: Fixture, problem: BenchProblem, before: Inventory) -> str | None:
    if not problem.group.repairable:
        return None
    return excess_of(problem, fixture.fill, fixture.healthy, before, take_inventory(fixture), has_record=True).ruling


def _full_ruling(judge: Judge, patience: float) -> str | None:
    return judge.health(patience) or judge.health_after_restart()
