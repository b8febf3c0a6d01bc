"""What enters the known-good snapshot of a healthy namespace."""

import math

import pytest

from pawl.evidence.history import History
from pawl.evidence.known_good import updated_snapshot
from tests.support.cases import desk, index, pod_of
from tests.support.objects import (
    LONG_AGO,
    NOW,
    configmap,
    container,
    evidence,
    pod_spec,
    ref,
    service,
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


def stored(which, *objects, **more):
    return updated_snapshot(evidence(*objects, **more), TRIAL).history.last_good(which)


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


def test_the_first_snapshot_takes_only_what_is_loaded():
    readers = workload("index", READERS["variables"])
    assert stored(TUNING, readers, GOOD)["data"] == GOOD["data"]
    assert stored(TUNING, readers, edited(NOW - 1000)) is None
    assert stored(TUNING, index(), GOOD) is None


def test_the_removal_of_a_key_is_not_loaded_either():
    readers = workload("index", READERS["variables"])
    assert stored(TUNING, readers, configmap("tuning", {}), known_good=[GOOD])["data"] == GOOD["data"]


def test_a_repair_of_pawls_is_proven_by_its_verdict():
    readers = workload("index", READERS["a file"])
    assert stored(TUNING, readers, edited(NOW - 20, by="pawl"), known_good=[GOOD])["data"] == {"page": "0"}


def test_a_deleted_object_is_remembered_while_something_names_it():
    good = [GOOD, service("index", (80, 80))]
    assert all(stored(each, desk(), workload("index", READERS["a file"]), known_good=good) for each in (TUNING, FRONT))
    assert not any(stored(each, index(), known_good=good) for each in (TUNING, FRONT))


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
    found = stored(FRONT, index({7700: "api"}), front, errors=errors, known_good=[service("index", (80, 7700))])
    assert found["spec"]["ports"][0]["targetPort"] == target


def test_what_is_held_back_keeps_its_own_time_and_says_when_it_is_due():
    found = evidence(workload("index", OLD, NEW, changed=NOW - 100), known_good=workload("index", OLD))
    update = updated_snapshot(found, TRIAL)
    assert (update.history.time_of(INDEX), update.due_in) == (found.history.taken_at, 200)
    assert updated_snapshot(evidence(index(), GOOD), TRIAL).due_in == math.inf


def test_a_snapshot_stored_without_times_of_its_objects_opens():
    assert History.model_validate({"taken_at": 5, "objects": []}).time_of(INDEX) == 5
