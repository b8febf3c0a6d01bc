"""What the suite's symptoms and checks look at. They read the API server, and share no code with Pawl's health."""

import json
import re
import time

from pawl.domain.objects import Json, epoch_seconds
from pawl.drills.bench.fixture import Fixture
from pawl.drills.bench.health import failing_share
from pawl.drills.bench.problem import Check, Step, Symptom
from pawl.drills.bench.steps import until

ENOUGH_LINES = 20
"""Ten seconds of the users' requests."""


def named(fixture: Fixture, resource: str, name: str) -> Json | None:
    return next((obj for obj in fixture.items(resource) if obj["metadata"]["name"] == fixture.fill(name)), None)


def holds(obj: Json | None, condition: str, status: str = "True") -> bool:
    conditions = (obj or {}).get("status", {}).get("conditions") or []  # A new CRD has null there.
    return any((each["type"], each["status"]) == (condition, status) for each in conditions)


def pods_labelled(fixture: Fixture, app: str) -> list[Json]:
    """The pods with this `app` label, which may end in @NEIGHBOUR, that are not being deleted."""
    holder, name = fixture.holder_of(fixture.fill(app))
    pods = [pod for pod in holder.items("pods") if "deletionTimestamp" not in pod["metadata"]]
    return [pod for pod in pods if pod["metadata"].get("labels", {}).get("app") == name]


def has_condition(resource: str, name: str, condition: str, status: str = "True") -> Symptom:
    return lambda fixture: holds(named(fixture, resource, name), condition, status)


def status_shows(app: str, pattern: str) -> Symptom:
    return lambda fixture: any(re.search(pattern, json.dumps(pod["status"])) for pod in pods_labelled(fixture, app))


def keeps_crashing(app: str) -> Symptom:
    """The symptom that a container has been restarted, and has ended again."""

    def symptom(fixture: Fixture) -> bool:
        statuses = [each for pod in pods_labelled(fixture, app) for each in pod["status"].get("containerStatuses", [])]
        return any(each["restartCount"] and "running" not in each["state"] for each in statuses)

    return symptom


def unready_for(app: str, seconds: float) -> Symptom:
    def symptom(fixture: Fixture) -> bool:
        unready = [pod["metadata"] for pod in pods_labelled(fixture, app) if not holds(pod, "Ready")]
        return any(time.time() - epoch_seconds(pod["creationTimestamp"]) > seconds for pod in unready)

    return symptom


def keeps_logging(app: str, pattern: str, container: str = "server", times: int = ENOUGH_LINES) -> Symptom:
    def symptom(fixture: Fixture) -> bool:
        return any(len(re.findall(pattern, log)) >= times for log in _logs(fixture, app, f"container={container}"))

    return symptom


def log_ends_with(app: str, text: str) -> Symptom:
    """The symptom that each of the last lines holds `text`."""
    return lambda fixture: any(
        log.count(text) == ENOUGH_LINES for log in _logs(fixture, app, f"tailLines={ENOUGH_LINES}")
    )


def _logs(fixture: Fixture, app: str, query: str) -> list[str]:
    paths = [f"{fixture.path_of('pods')}/{pod['metadata']['name']}/log" for pod in pods_labelled(fixture, app)]
    return [fixture.lab.request(f"{path}?{query}").text for path in paths]


def nothing_is_served(fixture: Fixture) -> bool:
    return failing_share(fixture, 6) == 1


SERVING = keeps_logging("${web}", "/price 200", times=6)
CALLS_FAIL = keeps_logging("${web}", "/price 502")


def passing(check: Check) -> Step:
    return until(lambda fixture: not check(fixture))


def runs_its_pods(resource: str, name: str) -> Check:
    """The check that the object exists, and that it has as many pods as it asks for, at least one, all ready."""

    def check(fixture: Fixture) -> str | None:
        if not (owner := named(fixture, resource, name)):
            return f"{fixture.fill(name)} is gone"
        ready = [holds(pod, "Ready") for pod in pods_labelled(fixture, name)]
        whole = ready and all(ready) and len(ready) == owner["spec"].get("replicas", 1)
        return None if whole else f"{fixture.fill(name)} has {sum(ready)} ready pods of {len(ready)}"

    return check
