from dataclasses import replace

from pawl.evidence.changes import timeline
from tests.support.objects import (
    LATELY,
    LONG_AGO,
    applied,
    configmap,
    container,
    event,
    evidence,
    pod_spec,
    service,
    stamp,
    workload,
    written,
)


def told(found):
    """What happened since the namespace was set up."""
    return [
        (str(edit.target), edit.at, edit.author, [(c.path[-1], c.old, c.new) for c in edit.changes] or edit.what)
        for edit in timeline(found)
        if edit.at != LONG_AGO
    ]


def test_a_rollout_is_told_once_and_marks_the_last_healthy_revision():
    rolled = workload("index", pod_spec(container(image="a:1")), pod_spec(container(image="a:2")), changed=LATELY)
    before = workload("index", pod_spec(container(image="a:1")))
    found = evidence([applied(rolled[0], before[0]), *rolled[1:]], known_good=before)
    assert told(found) == [("deployment/index", LATELY, None, [("image", "a:1", "a:2")])]
    assert timeline(found)[-1].source == "revision 2, against revision 1 (the last healthy one)"


def test_each_edit_has_its_own_author_and_time():
    tuning = applied(configmap("tuning", {"a": "2", "b": "2"}), {"data": {"a": "1", "b": "1"}})
    written(written(tuning, "helm", LATELY + 9, ("data", "a")), "kubectl-edit", LATELY, ("data", "b"))
    assert told(evidence(tuning)) == [
        ("configmap/tuning", LATELY, "kubectl-edit", [("b", "1", "2")]),
        ("configmap/tuning", LATELY + 9, "helm", [("a", "1", "2")]),
    ]


def test_an_edit_whose_values_are_lost_is_still_told():
    [(_, at, author, what)] = told(evidence(written(configmap("tuning", {"a": "2"}), "helm", LATELY, ("data", "a"))))
    assert (at, author, "no record" in what) == (LATELY, "helm", True)


def test_an_event_tells_of_a_scaling():
    stopped = workload("index", replicas=0)
    written(stopped[0], "kubectl", LATELY, ("spec", "replicas"))["metadata"]["managedFields"][0].pop("time")
    scaled = event(stopped[0], "ScalingReplicaSet", "Scaled down replica set index-r1 from 3 to 0")
    assert told(evidence(stopped, scaled)) == [("deployment/index", None, "kubectl", [("replicas", 3, 0)])]


def test_a_kind_that_may_not_be_listed_is_not_taken_for_deleted():
    found = evidence(known_good=[service("index", (80, 80)), configmap("tuning", {})])
    found = replace(found, view=replace(found.view, forbidden=frozenset({"ConfigMap"})))
    assert told(found) == [("service/index", None, None, "was deleted")]


def test_a_manager_that_lost_every_key_is_not_their_author():
    tuning = applied(configmap("tuning", {"a": "2"}), {"data": {"a": "1"}})
    written(tuning, "kubectl-patch", LATELY, ("data", "a"))
    tuning["metadata"]["managedFields"][0] |= {"fieldsV1": {"f:data": {}}, "time": stamp(LATELY)}
    assert [author for _, _, author, _ in told(evidence(tuning))] == ["kubectl-patch"]
