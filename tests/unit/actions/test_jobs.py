"""A Job is run again only after a failure, and never beside an active run."""

from dataclasses import replace

import pytest

from pawl.actions.k8s.jobs import RERUN_OF
from pawl.domain.errors import RefusedError
from pawl.domain.objects import Ref
from tests.support.objects import LONG_AGO, container, evidence, pod_spec, resource
from tests.support.risk import classified

SPEC = pod_spec(container(envFrom=[{"secretRef": {"name": "db"}}]), serviceAccountName="loader")
CRONJOB = resource("CronJob", "report", spec={"jobTemplate": {"spec": {"template": {"spec": SPEC}}}})


def job(name, ended=None, later=0, spec=SPEC, **more):
    template = {"metadata": {"labels": {"job-name": name, "app": "load"}}, "spec": spec}
    status = {"conditions": [{"type": ended, "status": "True"}] if ended else []}
    return resource(
        "Job", name, created=LONG_AGO + later, spec={"selector": {}, "template": template}, status=status, **more
    )


FAILED = job("load", "Failed")
OTHER_IMAGE = pod_spec(container(image="other"))


def rerun(target, *others, **params):
    return classified(evidence(target, *others), "k8s.job_rerun", Ref.of(target), **params)


def test_a_rerun_is_a_new_guarded_job_with_the_old_ones_access():
    change = rerun(FAILED, job("unrelated", spec=OTHER_IMAGE))
    [write] = change.writes
    assert str(change.risk) == "guarded: it has no inverse: what it does once it runs cannot be taken back"
    assert write.body["spec"] == {"template": {"metadata": {"labels": {"app": "load"}}, "spec": SPEC}}
    assert write.target == rerun(FAILED).writes[0].target != Ref.of(FAILED)


def test_a_cronjobs_rerun_belongs_to_it_and_has_its_present_template():
    change = rerun(CRONJOB, job("report-1", "Failed", spec=OTHER_IMAGE, owner=CRONJOB))
    body = change.writes[0].body
    assert (change.risk.level, body["spec"]["template"]["spec"]) == ("guarded", SPEC)
    assert body["metadata"]["ownerReferences"][0]["uid"] == CRONJOB["metadata"]["uid"]


@pytest.mark.parametrize(("field", "value"), [("hostPID", True), ("serviceAccountName", "admin")])
def test_a_reruns_edits_are_under_the_risk_table(field, value):
    assert rerun(FAILED, edits=[{"path": f"spec.template.spec.{field}", "value": value}]).risk.level == "forbidden"


@pytest.mark.parametrize(
    ("objects", "why"),
    [
        ([job("load")], "still active"),
        ([job("load", "FailureTarget")], "still active"),
        ([job("load", "Complete")], "has not failed"),
        ([FAILED, resource("Pod", "load-a", owner=FAILED, spec=SPEC, status={"phase": "Running"})], "still active"),
        ([FAILED, job("by-hand", later=5)], "job/by-hand is still active"),
        ([FAILED, job("again", spec=OTHER_IMAGE, metadata={"annotations": {RERUN_OF: "load"}})], "job/again is still"),
        ([FAILED, job("by-hand", "Complete", later=5)], "has not failed"),
        ([job("report-1", "Failed", owner=CRONJOB), CRONJOB], "belongs to cronjob/report"),
        ([CRONJOB], "no run that has failed"),
        ([CRONJOB, job("report-1", "Failed", owner=CRONJOB), job("report-2", later=5, owner=CRONJOB)], "still active"),
        (
            [CRONJOB | {"spec": CRONJOB["spec"] | {"suspend": True}}, job("report-1", "Failed", owner=CRONJOB)],
            "suspended",
        ),
    ],
)
def test_a_rerun_is_refused(objects, why):
    with pytest.raises(RefusedError, match=why):
        rerun(*objects)


def test_runs_that_cannot_be_seen_may_be_active():
    found = evidence(FAILED)
    with pytest.raises(RefusedError, match="may be active"):
        classified(replace(found, view=replace(found.view, forbidden={"Job"})), "k8s.job_rerun", Ref.of(FAILED))
