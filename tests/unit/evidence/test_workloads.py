"""The pods of owners that are no Deployment, StatefulSet or DaemonSet."""

import pytest

from pawl.evidence.container_settings import addresses_of
from pawl.evidence.pod_warnings import pod_warnings_of
from pawl.evidence.workloads import failed_pods_of, status_of
from tests.support.objects import NOW, container, event, pod_spec, resource, view

OPERATOR = resource("Cluster", "db", apiVersion="example.test/v1", spec={})
CRONJOB = resource("CronJob", "backup", spec={"jobTemplate": {"spec": {"template": {"spec": pod_spec()}}}})
RUNNING, CRASHING = {"running": {}}, {"waiting": {"reason": "CrashLoopBackOff"}}
FAILED = {"terminated": {"reason": "Error", "exitCode": 3}}


def pod(name, owner, state, phase="Running", ready=False, age=900, **spec):
    status = {
        "phase": phase,
        "conditions": [{"type": "Ready", "status": str(ready)}],
        "containerStatuses": [{"name": "main", "state": state}],
    }
    spec = pod_spec(container(env={"PEER_URL": "http://index:80"}), **spec)
    return resource("Pod", name, owner=owner, created=NOW - age, spec=spec, status=status)


def run(name, phase, age):
    ended = {"type": "Complete" if phase == "Succeeded" else "Failed", "status": "True"}
    job = resource("Job", name, owner=CRONJOB, spec={}, status={"conditions": [ended]})
    return [job, pod(f"{name}-x", job, FAILED if phase == "Failed" else {}, phase, age=age, restartPolicy="Never")]


def test_an_operators_pods_are_counted_and_have_settings():
    seen = view(OPERATOR, pod("db-1", OPERATOR, RUNNING, ready=True), pod("db-2", OPERATOR, CRASHING))
    status = status_of(seen, OPERATOR)
    assert (status.wanted, status.serving, status.rolling) == (2, 1, False)
    assert [problem.split(":")[:2] for problem in status.problems] == [
        ["pod/db-2, container main", " CrashLoopBackOff"]
    ]
    assert [address.host for address in addresses_of(seen, OPERATOR)] == ["index"]


@pytest.mark.parametrize(
    ("state", "phase", "has_a_problem"), [(RUNNING, "Running", False), (FAILED, "Running", True), ({}, "Pending", True)]
)
def test_a_jobs_pod_need_not_be_ready_but_has_to_start_and_not_fail(state, phase, has_a_problem):
    job = resource("Job", "import", spec={})
    status = status_of(view(job, pod("import-x", job, state, phase, restartPolicy="Never")), job)
    assert (status.wanted, bool(status.problems)) == (0, has_a_problem)


@pytest.mark.parametrize(("success_age", "failed"), [(300, []), (3000, ["pod/backup-1-x"])])
def test_only_a_later_success_makes_up_for_a_failed_run(success_age, failed):
    seen = view(CRONJOB, run("backup-1", "Failed", 900), run("backup-2", "Succeeded", success_age))
    assert [warning.subject for warning in pod_warnings_of(seen, CRONJOB)] == failed
    assert len(failed_pods_of(seen, CRONJOB)) == len(failed)


def test_a_cronjob_shows_that_its_jobs_pods_are_refused():
    job = resource("Job", "backup-1", owner=CRONJOB, spec={})
    seen = view(CRONJOB, job, event(job, "FailedCreate", "exceeded quota: small"))
    assert status_of(seen, CRONJOB).problems == ["pods are refused: exceeded quota: small"]
