from copy import deepcopy
from dataclasses import replace

import pytest

from pawl.domain.diff import Change, apply
from pawl.domain.plans import Write
from pawl.evidence.changes import Happened, done_by, object_changes, timeline
from pawl.evidence.history import History, OwnWork, OwnWrite
from pawl.evidence.versions import brought_up_to_date
from tests.support.objects import (
    LATELY,
    LONG_AGO,
    NOW,
    applied,
    configmap,
    container,
    event,
    evidence,
    pod_spec,
    ref,
    resource,
    service,
    stamp,
    view,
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


def after(*readings, own_writes=()):
    """The evidence of the last of several readings, a minute apart. The first was good."""
    views = [replace(view(*each), taken_at=NOW - 60 * back) for back, each in enumerate(reversed(readings))][::-1]
    history = replace(History.of(views[0]), own_writes=own_writes)
    for each in views[1:]:
        history = replace(brought_up_to_date(history, each, OwnWork()), read_at=each.taken_at)
    return replace(evidence(*readings[-1]), history=history)


def images(*tags, **more):
    return workload("index", *(pod_spec(container(image=f"a:{tag}")) for tag in tags), **more)


def test_successive_edits_stay_apart_and_one_reverts_without_the_other():
    first = written(configmap("tuning", {"page": "0", "level": "info"}), "ada", NOW - 70, ("data", "page"))
    second = written(deepcopy(first) | {"data": {"page": "0", "level": "debug"}}, "ben", NOW - 10, ("data", "level"))
    _, bad, innocent = object_changes(after([configmap("tuning", {"page": "20", "level": "info"})], [first], [second]))
    assert [(edit.author, edit.at) for edit in (bad, innocent)] == [("ada", NOW - 70), ("ben", NOW - 10)]
    assert apply(second, [change.inverse() for change in bad.changes])["data"] == {"page": "20", "level": "debug"}


def test_rollouts_between_two_readings_are_rebuilt_from_revisions_and_outlive_them():
    later = images(1, 2, 3, changed=NOW - 70)
    later[2]["metadata"]["creationTimestamp"] = stamp(NOW - 100)
    assert told(after(images(1), later, later[:1])) == [
        ("deployment/index", NOW - 100, None, [("image", "a:1", "a:2")]),
        ("deployment/index", NOW - 70, None, [("image", "a:2", "a:3")]),
    ]


def test_any_kind_has_its_edits_told_labels_and_annotations_included():
    def role(verbs, **metadata):
        return resource("Role", "reader", metadata, rules=[{"verbs": verbs}])

    edited = written(role(["get"], labels={"team": "a"}), "helm", NOW - 9, ("rules",), ("metadata", "labels", "team"))
    assert told(after([role(["list"])], [edited])) == [
        ("role/reader", NOW - 9, "helm", [("team", None, "a"), ("rules", [{"verbs": ["list"]}], [{"verbs": ["get"]}])])
    ]


def test_what_the_server_rewrote_in_a_manifest_is_no_edit():
    claim = applied(
        resource("ResourceQuota", "most", spec={"hard": {"cpu": "1"}}), {"spec": {"hard": {"cpu": "1000m"}}}
    )
    annotation = ("metadata", "annotations", *claim["metadata"]["annotations"])
    assert (
        told(evidence(written(claim, "kubectl-client-side-apply", LONG_AGO, ("spec", "hard", "cpu"), annotation))) == []
    )


def test_a_removal_a_scaling_and_a_deletion_lie_between_two_readings():
    front = service("index", (80, 80))
    before = [configmap("tuning", {"a": "1", "b": "1"}), front, images(1)]
    edits = object_changes(after(before, before, [configmap("tuning", {"a": "1"}), images(1, replicas=0)]))[3:]
    assert {(edit.what, edit.at, edit.author, edit.between) for edit in edits} == {
        (what, None, None, (NOW - 60, NOW)) for what in (Happened.CHANGED, Happened.SCALED, Happened.DELETED)
    }
    assert [edit.before["spec"] for edit in edits if edit.before] == [front["spec"]]


def test_an_object_made_again_between_two_readings_shows_how_it_differs():
    again = configmap("tuning", {"a": "2"}, created=NOW - 5)
    *_, edit = object_changes(after([configmap("tuning", {"a": "1"})], [again]))
    assert (edit.what, edit.at, [change.old for change in edit.changes]) == (Happened.RECREATED, NOW - 5, ["1"])


def test_neither_secrets_nor_churn_nor_status_make_a_version():
    def objects(count):
        cron = resource("CronJob", "report", spec={}, status={"active": count})
        churn = [resource(kind, f"n{count}") for kind in ("Secret", "Event", "Lease", "EndpointSlice")]
        return [cron, resource("Job", f"run-{count}", owner=cron), resource("Pod", "bare", spec={}), *churn, images(1)]

    versions = after(objects(1), objects(2)).history.versions
    assert {ref.kind: len(each) for ref, each in versions.items()} == {"CronJob": 1, "Pod": 1, "Deployment": 1}


def test_pawls_own_changes_are_told_once_from_the_journal_even_if_undone():
    def own(new, at, undone_at=None):
        change = Change(path=("data", "page"), old="0", new=new)
        return OwnWrite("tx-1", Write(verb="patch", target=ref("ConfigMap", "tuning"), changes=[change]), at, undone_at)

    repaired = written(configmap("tuning", {"page": "20"}), "pawl", NOW - 20, ("data", "page"))
    writes = [own("5", NOW - 50, NOW - 40), own("20", NOW - 20)]
    assert [edit[1:] for edit in told(after([configmap("tuning", {"page": "0"})], [repaired], own_writes=writes))] == [
        (NOW - 50, "pawl", [("page", "0", "5")]),
        (NOW - 40, "pawl-undo", [("page", "5", "0")]),
        (NOW - 20, "pawl", [("page", "0", "20")]),
    ]


def test_binary_data_is_not_shown():
    readings = ([configmap("keys", {}, binaryData={"store": text})] for text in ("b2xk", "bmV3"))
    assert [changes for *_, changes in told(after(*readings))] == [[("store", "[hidden]", "[hidden]")]]


def test_cold_a_custom_resource_is_compared_with_its_manifest():
    def gateway(number):
        servers = [{"port": {"number": number}}]
        return resource("Gateway", "edge", spec={"servers": servers, "filled": "in"}) | {"apiVersion": "mesh.test/v1"}

    live = applied(gateway(81), {"spec": {"servers": gateway(80)["spec"]["servers"]}})
    [(target, at, author, [(field, *_)])] = told(evidence(written(live, "ada", LATELY, ("spec", "servers"))))
    assert (target, at, author, field) == ("gateway.mesh.test/edge", LATELY, "ada", "servers")


@pytest.mark.parametrize("attempt_was_seen", [False, True])
def test_an_undo_neither_hides_nor_repeats_the_edit_that_it_put_back(attempt_was_seen):
    good, bad = configmap("tuning", {"page": "20"}), configmap("tuning", {"page": "0"})
    written(bad, "ada", NOW - 121, ("data", "page"))
    attempt = written(configmap("tuning", {"page": "20"}), "pawl", NOW - 119, ("data", "page"))
    write = Write(
        verb="patch", target=ref("ConfigMap", "tuning"), changes=[Change(path=("data", "page"), old="0", new="20")]
    )
    own = OwnWrite("tx-1", write, NOW - 119, NOW + 1 if attempt_was_seen else NOW - 118)
    found = after([good], [bad], [attempt if attempt_was_seen else bad], [bad], own_writes=[own])
    assert [author for _, _, author, _ in told(found)] == ["ada", "pawl", "pawl-undo"]


def test_a_write_of_pawls_does_not_hide_a_later_removal_of_what_it_edited():
    before, later = (workload("index", pod_spec(container(env=env))) for env in ({"A": "2", "B": "1"}, {"B": "1"}))
    path = ("spec", "template", "spec", "containers", "[name=main]", "env", "[name=A]", "value")
    write = Write(verb="patch", target=ref("Deployment", "index"), changes=[Change(path=path, old="2", new="1")])
    *_, (_, _, author, changes) = told(after(before, later, own_writes=[OwnWrite("tx-1", write, NOW - 50, NOW - 40)]))
    assert (author, changes) == (None, [("[name=A]", {"name": "A", "value": "2"}, None)])


def test_cold_an_event_tells_of_a_scaling_to_zero_which_has_no_manager():
    stopped = workload("index", replicas=0)
    scaled = event(stopped[0], "ScalingReplicaSet", "Scaled down replica set index-r1 from 3 to 0")
    scaled["lastTimestamp"] = stamp(LATELY)
    assert told(evidence(stopped, scaled)) == [("deployment/index", LATELY, None, [("replicas", 3, 0)])]


def test_an_author_follows_the_deed_and_not_the_remark_on_it():
    told = done_by(Happened.CHANGED_WITHOUT_RECORD, "helm")
    assert told == "was edited by helm, and no record holds its earlier values"
    assert (done_by(Happened.SCALED, "helm"), done_by(Happened.SCALED, None)) == ("was scaled by helm", "was scaled")
