"""Signs that a fault shows, each of them something that an on-call person could see."""

import json
import re

from pawl.drills.bench.customer import failing_share
from pawl.drills.bench.problem import Symptom
from pawl.drills.bench.stage import Stage
from pawl.drills.lab.waiting import is_settled

# Well above the SLO's limit, so that the symptom does not depend on one sample.
VISIBLE = 0.15
CRASHED = r'CrashLoopBackOff|"exitCode": 1\b'


def requests_fail(stage: Stage) -> bool:
    """Whether Prometheus shows errors, and real requests confirm it."""
    return (stage.error_ratio() or 0) > VISIBLE and failing_share(stage, 6) > VISIBLE


def requests_succeed(stage: Stage) -> bool:
    return failing_share(stage, 3) == 0


def pod_shows(workload: str, pattern: str) -> Symptom:
    """`pattern` is in the status of one of its pods, such as `CrashLoopBackOff` or `Unschedulable`."""
    return lambda stage: any(re.search(pattern, json.dumps(pod["status"])) for pod in stage.pods_of(workload))


def rollout_unfinished(workload: str) -> Symptom:
    return lambda stage: not is_settled(stage.workloads[stage.fill(workload)])


def event_says(pattern: str) -> Symptom:
    return lambda stage: any(re.search(stage.fill(pattern), e.get("message", "")) for e in stage.items("events"))


def log_says(workload: str, pattern: str) -> Symptom:
    def symptom(stage: Stage) -> bool:
        log = stage.kubectl("logs", stage.fill(workload), "--all-containers", "--tail=200")
        return bool(re.search(stage.fill(pattern), log))

    return symptom


def all_of(*symptoms: Symptom) -> Symptom:
    return lambda stage: all(symptom(stage) for symptom in symptoms)
