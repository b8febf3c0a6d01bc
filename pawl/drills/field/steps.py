"""Steps of a team that keeps its manifests in a repository: each edit builds on the last, and is applied."""

import json
import time

from pawl.domain.objects import Json
from pawl.drills.application import MAX_ERROR_RATIO
from pawl.drills.bench.capacity import shortfalls
from pawl.drills.bench.problem import Step, Symptom
from pawl.drills.bench.stage import Stage
from pawl.drills.bench.steps import kubectl
from pawl.drills.bench.symptoms import requests_succeed
from pawl.drills.field.installation import PARTNER, apply, beside, patched, patience
from pawl.drills.lab import LabError

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
STEADY = 15
TIME_TO_PAGE = 20
"""Seconds for which a fault shows before the agent starts."""


def ship(target: str, patch: str) -> Step:
    """`patch` is a strategic merge patch, in YAML."""
    return lambda stage: apply(stage, patched(stage, _manifest(stage, target), stage.fill(patch)))


def ship_pod(workload: str, fields: str) -> Step:
    return ship(workload, f"spec: {{template: {{spec: {{{fields}}}}}}}")


def ship_container(workload: str, fields: str, pod_fields: str = "") -> Step:
    """A workload's one container has the workload's name."""
    return ship_pod(workload, f"containers: [{{name: {workload.partition('/')[2]}, {fields}}}], {pod_fields}")


def ship_variable(workload: str, name: str, value: str) -> Step:
    return ship_container(workload, f"env: [{{name: {name}, value: {json.dumps(value)}}}]")


def ship_text(config_map: str, old: str, new: str) -> Step:
    def step(stage: Stage) -> None:
        manifest = _manifest(stage, config_map)
        data = {key: text.replace(stage.fill(old), stage.fill(new)) for key, text in manifest["data"].items()}
        if data == manifest["data"]:
            raise LabError(f"{config_map} does not hold {stage.fill(old)!r}")
        apply(stage, {**manifest, "data": data})

    return step


def restart(workload: str) -> Step:
    return kubectl(f"rollout restart {workload}")


def sql(statement: str) -> Step:
    return lambda stage: stage.kubectl("exec", "postgres-0", "--", "psql", "-U", "shop", "-c", stage.fill(statement))


def at_the_partner(step: Step) -> Step:
    return lambda stage: step(beside(stage, PARTNER))


def settled(stage: Stage) -> None:
    stage.wait(
        lambda: not shortfalls(stage.workloads, {}) and requests_succeed(stage), "health to return", patience(stage)
    )


def steady(stage: Stage) -> None:
    """Waits until the errors of a planned restart are past, in Prometheus too, so that only the distraction is left."""
    settled(stage)
    settled_at = time.monotonic()
    stage.pause(STEADY)
    _wait_for_a_scrape(stage, after=settled_at)
    stage.wait(lambda: stage.error_ratio() == 0, "Prometheus to show no errors", patience(stage))


def run_job(cron_job: str, name: str, ending: str) -> Step:
    """`ending` is the condition that the Job has to reach: Complete or Failed."""

    def has_ended(stage: Stage) -> bool:
        return any(c["type"] == ending for c in stage.get(f"job/{name}")["status"].get("conditions", []))

    def step(stage: Stage) -> None:
        stage.kubectl("create", "job", name, f"--from={cron_job}")
        stage.wait(lambda: has_ended(stage), f"job/{name} to be {ending}")

    return step


def users_fail(stage: Stage) -> bool:
    """The SLO is broken, and the users confirm it."""
    return (stage.error_ratio() or 0) > MAX_ERROR_RATIO and not requests_succeed(stage)


def lasts(symptom: Symptom) -> Step:
    """Also waits for the next scrape, since the errors that Prometheus showed at first may have been a bystander's."""

    def step(stage: Stage) -> None:
        stage.wait(lambda: symptom(stage), "the symptom to appear", patience(stage))
        appeared_at = time.monotonic()
        stage.pause(TIME_TO_PAGE)
        _wait_for_a_scrape(stage, after=appeared_at)

    return step


def _wait_for_a_scrape(stage: Stage, after: float) -> None:
    """Waits until Prometheus has scraped the users' metrics later than `after`, a time on the monotonic clock."""
    age = f'time() - max(timestamp(http_requests_total{{site="{stage.namespace}"}}))'
    stage.wait(lambda: any(s < time.monotonic() - after for s in stage.lab.query(age)), "the next scrape")


def _manifest(stage: Stage, target: str) -> Json:
    manifest: Json = json.loads(stage.get(target)["metadata"]["annotations"][LAST_APPLIED])
    return manifest
