"""The health that versions are seen with, and when one is good."""

import math
from dataclasses import replace

import pytest

from pawl.evidence.known_good import seen_failing, seen_healthy
from pawl.evidence.versions import brought_up_to_date
from tests.support.cases import desk, index, pod_of
from tests.support.kinds import cronjob
from tests.support.objects import (
    LONG_AGO,
    NOW,
    configmap,
    container,
    evidence,
    pod_spec,
    ref,
    resource,
    service,
    slo,
    stamp,
    workload,
    written,
)

TRIAL = 300
TUNING, INDEX, FRONT = ref("ConfigMap", "tuning"), ref("Deployment", "index"), ref("Service", "index")
GOOD = configmap("tuning", {"page": "20"})
READERS = {
    "variables": pod_spec(container(envFrom=[{"configMapRef": {"name": "tuning"}}])),
    "a file": pod_spec(
        container(volumeMounts=[{"name": "v", "mountPath": "/v"}]),
        volumes=[{"name": "v", "configMap": {"name": "tuning"}}],
    ),
}
OLD, NEW = (pod_spec(container(image=f"images.test/app:{tag}")) for tag in (1, 2))


def recorded(*objects, **more):
    found = evidence(*objects, **more)
    for pod in found.view.all("Pod"):
        for status in pod["status"]["containerStatuses"]:
            status["state"]["running"].setdefault("startedAt", pod["metadata"]["creationTimestamp"])
    return replace(found, history=brought_up_to_date(found.history, found.view, found.own_work))


def stored(which, *objects, **more):
    found = recorded(*objects, **more)
    return found.history.including(seen_healthy(found, TRIAL).versions).last_good(which)


def edited(at, by="kubectl-patch"):
    return written(configmap("tuning", {"page": "0"}), by, at, ("data", "page"))


def image_in(found):
    return found and found["spec"]["template"]["spec"]["containers"][0]["image"][-1]


@pytest.mark.parametrize("how", READERS)
@pytest.mark.parametrize(
    ("started", "page"),
    [(LONG_AGO, "20"), (NOW - 10, "20"), (NOW - 400, "0")],
    ids=["never loaded", "just loaded", "has run with it"],
)
def test_an_edit_replaces_the_good_version_once_pods_have_run_with_it(how, started, page):
    readers = workload("index", READERS[how], changed=started)
    assert stored(TUNING, readers, edited(NOW - 1000), known_good=[GOOD])["data"] == {"page": page}


def test_a_first_version_is_good_only_if_it_is_loaded():
    readers = workload("index", READERS["variables"])
    assert stored(TUNING, readers, GOOD)["data"] == GOOD["data"]
    assert stored(TUNING, readers, edited(NOW - 1000)) is None
    assert stored(TUNING, index(), GOOD) is None


def test_what_only_a_cronjob_reads_is_good_once_a_run_has_passed():
    for ending, is_good in (("Complete", True), ("Failed", False)):
        found = evidence(cronjob("sweep", ending, spec=READERS["variables"]), GOOD)
        found = replace(found, history=brought_up_to_date(found.history, found.view, found.own_work))
        assert bool(found.history.including(seen_healthy(found, TRIAL).versions).last_good(TUNING)) is is_good


def test_the_removal_of_a_key_is_not_loaded_either():
    readers = workload("index", READERS["variables"])
    assert stored(TUNING, readers, configmap("tuning", {}), known_good=[GOOD])["data"] == GOOD["data"]


def test_a_repair_of_pawls_is_proven_by_its_verdict():
    readers = workload("index", READERS["a file"])
    assert stored(TUNING, readers, edited(NOW - 20, by="pawl"), known_good=[GOOD])["data"] == {"page": "0"}


def test_a_deleted_object_is_remembered_while_something_names_it():
    good = [GOOD, service("index", (80, 80))]
    assert all(stored(each, desk(), workload("index", READERS["a file"]), known_good=good) for each in (TUNING, FRONT))
    successor = service("search", (80, 80), app="index")
    assert not any(stored(each, index(), successor, known_good=good) for each in (TUNING, FRONT))


def test_a_deleted_service_is_remembered_while_its_pods_have_no_other():
    good = [service("index", (80, 80))]
    assert stored(FRONT, index(), known_good=good)
    assert not stored(FRONT, workload("other"), known_good=good)


@pytest.mark.parametrize(
    ("state", "tag"),
    [
        pytest.param({"changed": NOW - 400}, "2", id="has run"),
        pytest.param({"changed": NOW - 10}, "1", id="just rolled out"),
        pytest.param({"changed": NOW - 400, "old_pods": 1}, "1", id="half rolled out"),
        pytest.param({"replicas": 0}, "1", id="parked"),
    ],
)
def test_a_template_replaces_the_good_one_once_all_its_pods_have_run(state, tag):
    found = stored(INDEX, workload("index", OLD, NEW, **state), known_good=workload("index", OLD))
    assert (image_in(found), found["spec"]["replicas"]) == (tag, state.get("replicas", 2))


@pytest.mark.parametrize(
    ("life", "is_taken"), [(45, False), (1, True)], ids=["keeps crashing", "crashed as it started"]
)
def test_a_pod_between_two_crashes_proves_nothing(life, is_taken):
    objects = index()
    last = {"startedAt": stamp(NOW - 50 - life), "finishedAt": stamp(NOW - 50), "exitCode": 1}
    running = {"running": {"startedAt": stamp(NOW - 40)}}
    pod_of(objects)["status"]["containerStatuses"][0] |= {"state": running, "lastState": {"terminated": last}}
    assert bool(stored(INDEX, objects)) == is_taken


@pytest.mark.parametrize(
    ("front", "errors", "target"),
    [
        pytest.param(service("index", (80, "web")), 0, 7700, id="a name that no pod has"),
        pytest.param(service("index", (80, 7701), app="other"), 0, 7700, id="no pods"),
        pytest.param(service("index", (80, 7702)), None, 7700, id="undeclared, and unmeasured"),
        pytest.param(service("index", (80, 7702)), 0, 7702, id="undeclared, and requests succeed"),
    ],
)
def test_a_service_has_to_lead_somewhere(front, errors, target):
    written(front, "kubectl-patch", NOW - 400, ("spec", "ports"))
    found = stored(FRONT, index({7700: "api"}), front, errors=errors, known_good=[service("index", (80, 7700))])
    assert found["spec"]["ports"][0]["targetPort"] == target


def test_an_unproven_version_leaves_the_good_one_and_says_when_it_is_due():
    found = recorded(workload("index", OLD, NEW, changed=NOW - 100), known_good=workload("index", OLD))
    update = seen_healthy(found, TRIAL)
    assert (update.unproven, update.due_in) == ([INDEX], 200)
    assert [version.good_at for version in found.history.including(update.versions).versions[INDEX]] == [
        NOW - 3000,
        None,
    ]
    assert seen_healthy(recorded(index(), GOOD), TRIAL).due_in == math.inf


@pytest.mark.parametrize(
    ("kind", "age", "proven"),
    [("Role", 400, True), ("Role", 10, False), ("ResourceQuota", 400, False), ("ResourceQuota", 2000, True)],
)
def test_any_kind_has_a_trial_and_a_quota_waits_for_a_new_pod(kind, age, proven):
    old, new = (resource(kind, "limits", spec={"most": most}) for most in (9, 1))
    written(new, "helm", NOW - age, ("spec", "most"))
    found = stored(ref(kind, "limits"), workload("index", changed=NOW - 1000), new, known_good=[old])
    assert found["spec"] == {"most": 1 if proven else 9}


@pytest.mark.parametrize(("started", "blamed"), [(LONG_AGO, [INDEX]), (NOW - 10, [INDEX, TUNING])])
def test_symptoms_are_noted_only_on_versions_that_the_failing_pods_run(started, blamed):
    found = recorded(workload("index", READERS["variables"], changed=started), edited(NOW - 1000), desk())
    assert [version.ref for version in seen_failing(found, [slo(1, subject=INDEX)])] == blamed
