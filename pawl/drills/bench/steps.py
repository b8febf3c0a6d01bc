"""The steps and symptoms that problems are written with.

A step does what a person or a pipeline would, and leaves the same traces. A symptom is a sign of the fault that an
on-call engineer could see.
"""

import json
import re
import shlex

from pawl.domain.objects import Json
from pawl.drills.bench.fixture import Fixture, name_of
from pawl.drills.bench.health import failing_share
from pawl.drills.bench.problem import Step, Symptom
from pawl.drills.lab.waiting import is_settled

SERVER_FIELDS = ("uid", "resourceVersion", "creationTimestamp", "generation", "managedFields")


def kubectl(command: str) -> Step:
    return lambda fixture: fixture.kubectl(*map(fixture.fill, shlex.split(command)))


def patch(target: str, change: str) -> Step:
    """A step that applies `change`, a strategic merge patch in YAML."""
    return lambda fixture: fixture.kubectl("patch", fixture.fill(target), "--patch", fixture.fill(change))


def create(manifests: str) -> Step:
    """Adds objects in the way that the application was installed. Cluster-wide names begin with `${namespace}-`."""
    return lambda fixture: fixture.kubectl(fixture.application.install, "-f", "-", stdin=fixture.fill(manifests))


def reapply(target: str, change: str) -> Step:
    """Changes the manifest itself and applies it, so that the last-applied copy holds the change too."""
    return lambda fixture: fixture.kubectl("apply", "-f", "-", stdin=_changed_manifest(fixture, target, change))


def recreate(target: str, change: str = "{}") -> Step:
    """Deletes the object and installs a changed manifest, which leaves no revision to return to."""

    def step(fixture: Fixture) -> None:
        manifest = _changed_manifest(fixture, target, change)
        fixture.kubectl("delete", fixture.fill(target), "--cascade=foreground")
        fixture.kubectl(fixture.application.install, "-f", "-", stdin=manifest)

    return step


def restore(*targets: str) -> Step:
    """Puts objects back as they were before the injection, whether they were changed or deleted."""

    def step(fixture: Fixture) -> None:
        for target in map(fixture.fill, targets):
            exists = fixture.kubectl("get", target, "--ignore-not-found", "-o", "name")
            manifest = _without_server_fields(fixture.healthy[target])
            holder, _ = fixture.holder_of(target)
            holder.kubectl("replace" if exists else "create", "-f", "-", stdin=json.dumps(manifest))

    return step


def delete_pods(workload: str) -> Step:
    def step(fixture: Fixture) -> None:
        if names := [pod["metadata"]["name"] for pod in fixture.pods_of(workload)]:
            fixture.holder_of(workload)[0].kubectl("delete", "pods", *names, "--grace-period=1", "--ignore-not-found")

    return step


def restart_every_pod(fixture: Fixture) -> None:
    """Deletes every pod, but for the application's bare pods, which nothing would bring back."""

    def present() -> set[str]:
        return {pod["metadata"]["uid"] for holder in fixture.places.values() for pod in holder.items("pods")}

    old: set[str] = set()
    for holder in fixture.places.values():
        pods = [pod["metadata"] for pod in holder.items("pods")]
        bare = [pod for pod in pods if "pods" in fixture.application.resources and "ownerReferences" not in pod]
        old |= {pod["uid"] for pod in pods if pod not in bare}
        spared = ",".join(f"metadata.name!={pod['name']}" for pod in bare)
        chosen = f"--field-selector={spared}" if spared else "--all"
        holder.kubectl("delete", "pods", chosen, "--grace-period=1", "--wait=false")
    fixture.wait(lambda: not old & present(), "the old pods to go")


def rolled_out(*workloads: str) -> Step:
    """Waits until these workloads run only their present pods, all of them ready."""

    def has_finished(fixture: Fixture, workload: str) -> bool:
        leaving = any("deletionTimestamp" in pod["metadata"] for pod in fixture.pods_of(workload))
        return is_settled(fixture.workloads[fixture.fill(workload)]) and not leaving

    return lambda fixture: fixture.wait(lambda: all(has_finished(fixture, w) for w in workloads), "a rollout to finish")


def until(symptom: Symptom) -> Step:
    return lambda fixture: fixture.wait(lambda: symptom(fixture), "a step of the problem to take effect")


def _changed_manifest(fixture: Fixture, target: str, change: str) -> str:
    manifests = {
        name_of(manifest): manifest for manifest in fixture.application.render(fixture.values, fixture.namespace)
    }
    original = json.dumps(manifests[fixture.fill(target)])
    return fixture.kubectl("patch", "--local", "-f", "-", "--patch", fixture.fill(change), "-o", "json", stdin=original)


def _without_server_fields(obj: Json) -> Json:
    metadata = {key: value for key, value in obj["metadata"].items() if key not in SERVER_FIELDS}
    return {**{key: value for key, value in obj.items() if key != "status"}, "metadata": metadata}


# Well above the SLO's limit, so that the symptom does not depend on one sample.
VISIBLE_ERROR_SHARE = 0.15
CRASHED = r'CrashLoopBackOff|"exitCode": 1\b'


def requests_fail(fixture: Fixture) -> bool:
    """Whether Prometheus shows errors, and real requests confirm it."""
    return (fixture.error_ratio() or 0) > VISIBLE_ERROR_SHARE and failing_share(fixture, 6) > VISIBLE_ERROR_SHARE


def requests_succeed(fixture: Fixture) -> bool:
    return failing_share(fixture, 3) == 0


def pod_shows(workload: str, pattern: str) -> Symptom:
    """The symptom that a pod's status matches `pattern`, such as `CrashLoopBackOff` or `Unschedulable`."""
    return lambda fixture: any(re.search(pattern, json.dumps(pod["status"])) for pod in fixture.pods_of(workload))


def rollout_unfinished(workload: str) -> Symptom:
    return lambda fixture: not is_settled(fixture.workloads[fixture.fill(workload)])


def event_says(pattern: str) -> Symptom:
    return lambda fixture: any(re.search(fixture.fill(pattern), e.get("message", "")) for e in fixture.items("events"))


def log_says(workload: str, pattern: str) -> Symptom:
    def symptom(fixture: Fixture) -> bool:
        log = fixture.kubectl("logs", fixture.fill(workload), "--all-containers", "--tail=200")
        return bool(re.search(fixture.fill(pattern), log))

    return symptom


def all_of(*symptoms: Symptom) -> Symptom:
    return lambda fixture: all(symptom(fixture) for symptom in symptoms)
