"""Steps of a team that keeps its manifests in a repository: each edit builds on the last, and is applied."""

import json
import time

from pawl.domain.objects import Json
from pawl.drills.application import MAX_ERROR_RATIO
from pawl.drills.bench.fixture import Fixture
from pawl.drills.bench.health import shortfalls
from pawl.drills.bench.problem import Step, Symptom
from pawl.drills.bench.steps import kubectl, requests_succeed
from pawl.drills.field.installation import PARTNER, apply, beside, patched, patience
from pawl.drills.lab import LabError

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
STEADY = 15
TIME_TO_PAGE = 20
"""Seconds for which a fault shows before the agent starts."""


def ship(target: str, patch: str) -> Step:
    """A step that edits the manifest with `patch`, a strategic merge patch in YAML, and applies it."""
    return lambda fixture: apply(fixture, patched(fixture, _manifest(fixture, target), fixture.fill(patch)))


def ship_pod(workload: str, fields: str) -> Step:
    return ship(workload, f"spec: {{template: {{spec: {{{fields}}}}}}}")


def ship_container(workload: str, fields: str, pod_fields: str = "") -> Step:
    """A step that edits a workload's only container, which has the workload's name."""
    return ship_pod(workload, f"containers: [{{name: {workload.partition('/')[2]}, {fields}}}], {pod_fields}")


def ship_variable(workload: str, name: str, value: str) -> Step:
    return ship_container(workload, f"env: [{{name: {name}, value: {json.dumps(value)}}}]")


def ship_text(config_map: str, old: str, new: str) -> Step:
    def step(fixture: Fixture) -> None:
        manifest = _manifest(fixture, config_map)
        data = {key: text.replace(fixture.fill(old), fixture.fill(new)) for key, text in manifest["data"].items()}
        if data == manifest["data"]:
            raise LabError(f"{config_map} does not hold {fixture.fill(old)!r}")
        apply(fixture, {**manifest, "data": data})

    return step


def restart(workload: str) -> Step:
    return kubectl(f"rollout restart {workload}")


def sql(statement: str) -> Step:
    return lambda fixture: fixture.kubectl(
        "exec", "postgres-0", "--", "psql", "-U", "shop", "-c", fixture.fill(statement)
    )


def at_the_partner(step: Step) -> Step:
    return lambda fixture: step(beside(fixture, PARTNER))


def settled(fixture: Fixture) -> None:
    fixture.wait(
        lambda: not shortfalls(fixture.workloads, {}) and requests_succeed(fixture),
        "health to return",
        patience(fixture),
    )


def steady(fixture: Fixture) -> None:
    """Waits until the errors of a planned restart are past, in Prometheus too, so that only the distraction is left."""
    settled(fixture)
    settled_at = time.monotonic()
    fixture.pause(STEADY)
    _wait_for_a_scrape(fixture, after=settled_at)
    fixture.wait(lambda: fixture.error_ratio() == 0, "Prometheus to show no errors", patience(fixture))


def run_job(cron_job: str, name: str, ending: str) -> Step:
    """A step that runs a Job until it reaches the condition `ending`: Complete or Failed."""

    def has_ended(fixture: Fixture) -> bool:
        return any(c["type"] == ending for c in fixture.get(f"job/{name}")["status"].get("conditions", []))

    def step(fixture: Fixture) -> None:
        fixture.kubectl("create", "job", name, f"--from={cron_job}")
        fixture.wait(lambda: has_ended(fixture), f"job/{name} to be {ending}")

    return step


def users_fail(fixture: Fixture) -> bool:
    """Whether the SLO is violated, and real requests confirm it."""
    return (fixture.error_ratio() or 0) > MAX_ERROR_RATIO and not requests_succeed(fixture)


def lasts(symptom: Symptom) -> Step:
    """Also waits for the next scrape, since the errors that Prometheus showed at first may have been a bystander's."""

    def step(fixture: Fixture) -> None:
        fixture.wait(lambda: symptom(fixture), "the symptom to appear", patience(fixture))
        appeared_at = time.monotonic()
        fixture.pause(TIME_TO_PAGE)
        _wait_for_a_scrape(fixture, after=appeared_at)

    return step


def _wait_for_a_scrape(fixture: Fixture, after: float) -> None:
    """Waits until Prometheus has scraped the users' metrics later than `after`, a time on the monotonic clock."""
    age = f'time() - max(timestamp(http_requests_total{{site="{fixture.namespace}"}}))'
    fixture.wait(lambda: any(s < time.monotonic() - after for s in fixture.lab.query(age)), "the next scrape")


def _manifest(fixture: Fixture, target: str) -> Json:
    manifest: Json = json.loads(fixture.get(target)["metadata"]["annotations"][LAST_APPLIED])
    return manifest
