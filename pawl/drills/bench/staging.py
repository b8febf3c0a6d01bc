"""Deploys a problem's application and injects its fault, up to the moment at which someone would be paged."""

import json
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from random import Random

import yaml

from pawl.drills.bench.capacity import replicas_of, shortfalls
from pawl.drills.bench.inventory import take_inventory
from pawl.drills.bench.judge import Judge
from pawl.drills.bench.problem import Problem, Step
from pawl.drills.bench.slots import namespace_in
from pawl.drills.bench.stage import Stage
from pawl.drills.bench.symptoms import requests_succeed
from pawl.drills.lab import Lab


def values_for(problem: Problem, seed: int) -> dict[str, str]:
    """The names, ports and values for this problem and seed.

    Nothing else affects them, so every agent meets the same problem.
    """
    random = Random(f"{seed}/{problem.name}")
    return {**problem.application.choose(random), **problem.choose(random)}


@contextmanager
def staged(
    lab: Lab, problem: Problem, seed: int, stopping: threading.Event, on_name: Callable[[str], None] | None = None
) -> Iterator[Stage]:
    """Yields the application, set up and healthy, and removes it afterwards.

    `on_name` is called with its namespace before that exists.
    """
    with namespace_in(lab, problem.alone, stopping) as namespace:
        if on_name:
            on_name(namespace)
        stage = Stage(lab, problem.application, namespace, values_for(problem, seed), stopping)
        _install(stage)
        try:
            if problem.set_up:
                perform(stage, problem.set_up)
                _await_health(stage)
            stage.wait(lambda: stage.error_ratio() == 0, "Prometheus to show traffic with no errors")
            stage.healthy.update(take_inventory(stage))
            yield stage
        finally:
            perform(stage, problem.tear_down)


def inject(stage: Stage, problem: Problem) -> Judge:
    """Injects the fault and waits for its symptom. Returns a judge that knows how many replicas to expect."""
    perform(stage, problem.inject)
    stage.wait(lambda: problem.symptom(stage), "the symptom to appear")
    before = {name: obj for name, obj in stage.healthy.items() if obj["kind"] in ("Deployment", "StatefulSet")}
    wanted = replicas_of(stage.workloads) | (replicas_of(before) if problem.group.faulty else {})
    return Judge(stage, wanted, problem.relapse)


def perform(stage: Stage, steps: Iterable[Step]) -> None:
    for step in steps:
        step(stage)


def _install(stage: Stage) -> None:
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": stage.namespace}}
    stage.kubectl("create", "-f", "-", stdin=json.dumps(namespace))
    if stage.application.deploy:
        stage.application.deploy(stage)
    else:
        manifests = stage.application.render(stage.values, stage.namespace)
        stage.kubectl(stage.application.install, "-f", "-", stdin=yaml.safe_dump_all(manifests))
    _await_health(stage)


def _await_health(stage: Stage) -> None:
    stage.wait(lambda: not shortfalls(stage.workloads, {}), "the application's pods")
    stage.wait(lambda: requests_succeed(stage), "the application to serve")
