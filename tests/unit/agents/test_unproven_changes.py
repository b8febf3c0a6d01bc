"""What a report says of a CronJob that has not run since something changed, and of a route that is gone."""

from dataclasses import replace

import pytest

from pawl.agents import pipeline
from pawl.domain.signals import Weights
from pawl.evidence.history import OwnWork
from pawl.evidence.versions import new_versions
from tests.support.kinds import cronjob, ingress, job
from tests.support.objects import (
    NAMESPACE,
    NOW,
    configmap,
    container,
    evidence,
    pod_spec,
    resource,
    service,
    workload,
    written,
)

CURED = ["SLO loans-errors"]
ACCOUNT = resource("ServiceAccount", "reporter")
BINDING = resource(
    "RoleBinding",
    "reads",
    roleRef={"kind": "Role", "name": "reader"},
    subjects=[{"kind": "ServiceAccount", "name": "reporter", "namespace": NAMESPACE}],
)


def role(verb):
    return resource("Role", "reader", rules=[{"apiGroups": [""], "resources": ["configmaps"], "verbs": [verb]}])


def nightly(schedule="0 3 * * *", **fields):
    spec = pod_spec(container(**fields), serviceAccountName="reporter")
    return cronjob("report", "Complete", spec=spec, schedule=schedule)


def after(*objects, before=None, errors=None):
    for obj in (each[0] if isinstance(each, list) else each for each in objects):
        written(obj, "kubectl", NOW - 120, "spec")
    found = evidence(*objects, errors=errors, known_good=before or [nightly(), ACCOUNT, BINDING, role("get")])
    return replace(found, history=found.history.including(new_versions(found.history, found.view, OwnWork())))


@pytest.mark.parametrize(
    ("objects", "changed"),
    [
        ([nightly(image="images.test/app:typo"), BINDING, role("get")], "cronjob/report"),
        ([nightly(), BINDING, role("egt")], "role/reader"),
        ([nightly(), role("get")], "rolebinding/reads"),
    ],
)
def test_a_change_that_could_break_it_is_named_and_is_no_alarm_but_bars_resolved(objects, changed):
    found = after(*objects, ACCOUNT)
    alone, after_a_repair = pipeline.detect(found, Weights()), pipeline.detect(found, Weights(), CURED)
    assert (alone.outcome, [gap.what for gap in alone.coverage.gaps]) == ("healthy", [[changed]])
    assert any("cronjob/report" in note and "unproven" in note for note in alone.notes)
    assert (after_a_repair.outcome, changed in after_a_repair.coverage.why_unknown) == ("unknown", True)


@pytest.mark.parametrize("edit", [{"env": {"TEAM": "core"}}, {"schedule": "0 4 * * *"}])
def test_an_innocent_edit_casts_no_doubt(edit):
    found = pipeline.detect(after(nightly(**edit), ACCOUNT, BINDING, role("get")), Weights(), CURED)
    assert (found.outcome, found.coverage.gaps) == ("healthy", [])


def test_a_run_that_has_passed_since_proves_the_change():
    edited = nightly(image="images.test/app:next")
    found = after(edited, ACCOUNT, BINDING, role("get"))
    found = replace(found, view=found.view.including(job("report-new", "Complete", NOW + 5, edited[0])))
    assert pipeline.detect(found, Weights(), CURED).coverage.gaps == []


def test_what_its_next_run_lacks_is_a_symptom_and_is_restored_without_a_rerun():
    report = nightly(envFrom=[{"configMapRef": {"name": "rates"}}])
    analysis = pipeline.assess(after(report, ACCOUNT, before=[report, ACCOUNT, configmap("rates", {})]), Weights())
    assert "cannot start its next run" in analysis.detection.symptoms[0].summary
    assert [call.target.name for call in pipeline.next_plan(analysis.causes).calls] == ["rates"]


@pytest.mark.parametrize(
    ("successor", "errors", "outcome"),
    [([], None, "unknown"), ([ingress("renamed", "web")], None, "healthy"), ([], 0, "healthy")],
    ids=["lost", "replaced", "an SLO is met"],
)
def test_a_deleted_route_that_nothing_measures_is_not_health(successor, errors, outcome):
    site = [workload("web"), service("web", (80, 80))]
    found = pipeline.detect(after(*site, *successor, before=[*site, ingress("web", "web")], errors=errors), Weights())
    assert (found.outcome, "ingress/web" in found.coverage.why_unknown) == (outcome, outcome == "unknown")
