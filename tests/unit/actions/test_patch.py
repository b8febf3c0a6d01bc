"""How `k8s.patch` is spelled, and what follows from it."""

import json

import jsonpatch
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from pawl.actions.k8s.patch import Patch
from pawl.domain.diff import Change, apply, full_diff, merge_patch
from pawl.domain.errors import RefusedError, UsageError
from pawl.domain.field_paths import parse_path, path_text
from pawl.domain.objects import Ref
from pawl.domain.redaction import masked_call, redact_parameters
from pawl.service.manual_actions import manual_plan, parse_parameters
from tests.support.objects import (
    NAMESPACE,
    autoscaler,
    configmap,
    container,
    evidence,
    pod_spec,
    ref,
    resource,
    step,
    workload,
)

INDEX, MAIN = ref("Deployment", "index"), "spec.template.spec.containers[name=main]"
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=100)


def patched(found, target, fields):
    return step(found, "k8s.patch", target, edits=[{"path": path, "value": value} for path, value in fields.items()])


@pytest.mark.parametrize(
    ("text", "path"),
    [
        ("spec.rules[0].host", ("spec", "rules", "[0]", "host")),
        (".spec.ports[port=80].name", ("spec", "ports", "[port=80]", "name")),
        ("metadata.labels.app.kubernetes.io/name", ("metadata", "labels", "app.kubernetes.io/name")),
        ("data.nginx.conf", ("data", "nginx.conf")),
        ("spec.selector.app.test/role", ("spec", "selector", "app.test/role")),
        ("spec.selector.matchLabels.a.b", ("spec", "selector", "matchLabels", "a.b")),
        ("spec.limits[0].max.cpu", ("spec", "limits", "[0]", "max", "cpu")),
        ('spec.config["log.level"].value', ("spec", "config", "log.level", "value")),
        ('env[name="LIST[0]"].value', ("env", "[name=LIST[0]]", "value")),
        ("mounts[mountPath=/etc/a.d]", ("mounts", "[mountPath=/etc/a.d]")),
    ],
)
def test_a_path_is_read_and_written_back(text, path):
    assert (parse_path(text), parse_path(path_text(path))) == (path, path)


@pytest.mark.parametrize("text", ["", "spec..a", "spec[", "spec[name]", "spec[-1]", 'a["\\x"]', "a." * 50 + "a"])
def test_what_is_no_path_is_refused(text):
    with pytest.raises(UsageError, match="not a field path"):
        parse_path(text)


def test_a_person_types_paths_and_values():
    typed = [f"{MAIN}.env[name=N].value=8080", "spec.replicas=3", "spec.paused=null", 'spec.a="7"', "spec.b=x=y"]
    [call] = manual_plan("k8s.patch", "deploy/index", NAMESPACE, parse_parameters(typed)).calls
    assert [edit["value"] for edit in call.params["edits"]] == ["8080", 3, None, "7", "x=y"]


@pytest.mark.parametrize(
    ("edit", "why"),
    [
        ({"path": "spec.replicas"}, "takes either"),
        ({"path": "spec.replicas", "value": 1, "old": "a", "new": "b"}, "takes either"),
        ({"path": "spec.replicas", "value": float("nan")}, "JSON does not have"),
        ({"path": "spec.template.spec.containers.image", "value": "a"}, "is a list"),
        ({"path": "spec.template.spec.containers[4]", "value": {}}, "has 1 items"),
        ({"path": "spec.template.spec.containers[name=mian].image", "value": "a"}, "there is no"),
        ({"path": "spec.replicas.count", "value": 1}, "spec.replicas is without count"),
        ({"path": f"{MAIN}.volumeMounts[name=v].readOnly", "value": True}, "2 items"),
        ({"path": "metadata.name", "value": "other"}, "immutable"),
        ({"path": "metadata", "value": None}, "immutable"),
        ({"path": "kind", "value": "Secret"}, "immutable"),
    ],
)
def test_an_edit_that_cannot_be_made_says_why(edit, why):
    mounts = [{"name": "v", "mountPath": path} for path in ("/a", "/b")]
    with pytest.raises((UsageError, RefusedError), match=why):
        step(evidence(workload("index", pod_spec(container(volumeMounts=mounts)))), "k8s.patch", INDEX, edits=[edit])


keys = st.sampled_from(["a", "a.b", "name", "port", "labels", "limits", "selector", "data", "[x]", 'q"'])
leaves = st.sampled_from(["", "a", "b", "[x=1]", "1\n2\n3\n", "1\n4\n3\n", 2, 3, False])
values = st.recursive(leaves, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner), max_leaves=8)
named = st.lists(st.fixed_dictionaries({"name": keys}, optional={"a": values}), max_size=3)
specs = st.fixed_dictionaries({}, optional={"items": named, "labels": values, "free": values})


def custom(spec):
    return resource("Service", "it", spec=spec) | {"apiVersion": "example.test/v1"}


def merged(obj, patch):
    """RFC 7386, written apart from the product."""
    if not isinstance(patch, dict):
        return patch
    base = obj if isinstance(obj, dict) else {}
    return {
        key: value
        for key, value in (base | {k: merged(base.get(k), v) for k, v in patch.items()}).items()
        if value is not None
    }


@seeded
@given(specs, specs)
def test_any_change_to_a_custom_resource_can_be_spelled_applied_and_undone(old, new):
    before, after = custom(old), custom(new)
    assume(changes := full_diff(before, after))
    call = Patch.making(changes).on(Ref.of(before))
    [write] = step(evidence(before), call.action, call.target, **json.loads(json.dumps(call.params))).writes
    assert merged(before, merge_patch(before, apply(before, write.changes))) == after
    assert jsonpatch.apply_patch(before, write.json_patch) == after
    assert merged(after, merge_patch(after, apply(after, write.inverse))) == before


def test_an_undo_takes_away_a_label_selector_and_does_not_leave_one_that_selects_everything():
    budget = resource("PodDisruptionBudget", "it", spec={"maxUnavailable": 1})
    [write] = patched(evidence(budget), Ref.of(budget), {"spec.selector.matchLabels.app": "index"}).writes
    after = apply(budget, write.changes)
    assert merge_patch(after, apply(after, write.inverse)) == {"spec": {"selector": None}}


def test_a_few_lines_of_a_file_are_changed_without_carrying_the_rest():
    old = "port: 1\nhost: a\npassword: hunter2hunter2\nhost2: b\nworkers: 4\n"
    new, files = old.replace("port: 1", "port: 2").replace("workers: 4\n", ""), configmap("tuning", {"app.yaml": old})
    call = Patch.making([Change(path=("data", "app.yaml"), old=old, new=new)]).on(Ref.of(files))
    assert [(edit["old"], edit["new"]) for edit in call.params["edits"]] == [
        ("port: 1\n", "port: 2\n"),
        ("workers: 4\n", ""),
    ]
    reader = workload("index", pod_spec(container(envFrom=[{"configMapRef": {"name": "tuning"}}])))
    write, restart = step(evidence(files, reader), call.action, call.target, **call.params).writes
    assert (write.changes[0].new, restart.target, restart.refresh) == (new, INDEX, True)


@pytest.mark.parametrize(
    ("action", "target", "params"),
    [
        ("k8s.patch", "deploy/index", {f"{MAIN}.env[name=DB_PASSWORD].value": "plainword"}),
        ("k8s.patch", "deploy/index", {f"{MAIN}.env[name=DB_PASSWORD]": {"value": "plainword"}}),
        ("k8s.patch", "cm/tuning", {"data.db": "plainword"}),
        ("k8s.patch", "cm/tuning", {"data": {"db": "plainword"}}),
        ("k8s.patch", "cm/tuning", {"edits": [{"path": "data.db", "old": "a", "new": "plainword"}]}),
        ("k8s.patch", "cm/tuning", {"data.app.conf": "a\nplainword\nc\n"}),
        ("k8s.create", "cm/tuning", {"manifest": {"data": {"db": "plainword"}}}),
    ],
)
def test_a_credential_is_not_shown_however_it_is_addressed(action, target, params):
    plan = manual_plan(action, target, NAMESPACE, params)
    shown = redact_parameters(masked_call(plan.calls[0], {"tuning": {"db": ["DB_PASSWORD"]}}).params)
    assert "plainword" not in json.dumps([plan.summary, shown])


def test_a_patch_has_the_consequences_of_the_preset_for_its_fields():
    found = evidence(workload("index"), autoscaler("index", 2, 2))
    both = patched(found, INDEX, {"spec.replicas": 3, f"{MAIN}.image": "a:2"})
    presets = [step(found, "k8s.image_set", INDEX, image="a:2"), step(found, "k8s.scale", INDEX, replicas=3)]
    assert both.writes == [write for each in presets for write in each.writes]
    assert (both.rollouts, both.blast_radius.pods_replaced) == ([INDEX], 2)
    lowered = patched(found, ref("HorizontalPodAutoscaler", "index"), {"spec.minReplicas": 1, "spec.maxReplicas": 1})
    assert (lowered.rollouts, lowered.blast_radius.down_at_once) == ([INDEX], 1)


@pytest.mark.parametrize(
    ("target", "fields"),
    [
        (ref("StatefulSet", "index"), {"spec.replicas": 1}),
        (ref("StatefulSet", "index"), {"spec.ordinals.start": 5}),
        (ref("HorizontalPodAutoscaler", "index"), {"spec.minReplicas": 1}),
    ],
)
def test_no_patch_scales_down_a_statefulset_that_would_delete_its_volumes(target, fields):
    store = workload("index", kind="StatefulSet", persistentVolumeClaimRetentionPolicy={"whenScaled": "Delete"})
    with pytest.raises(RefusedError, match="deletes"):
        patched(evidence(store, autoscaler("index", 2, 4, "StatefulSet")), target, fields)


@pytest.mark.parametrize(
    ("objects", "fields"),
    [
        ([resource("PersistentVolumeClaim", "it", spec={})], {"spec.resources.requests.storage": "2Gi"}),
        ([configmap("it", {"a": "1"})], {"immutable": True}),
        ([resource("Service", "it", spec={"type": "LoadBalancer"})], {"spec.type": "ClusterIP"}),
        ([resource("Job", "it", spec={"suspend": True})], {"spec.suspend": False}),
        (workload("it"), {"spec.template.metadata.annotations.kubectl.kubernetes.io/restartedAt": "now"}),
        ([custom({"free": {"a": None}})], {"spec.free": None}),
        (workload("it", pod_spec(), pod_spec(container(image="b")), old_pods=2, paused=True), {"spec.paused": None}),
    ],
)
def test_a_change_that_kubernetes_cannot_take_back_has_no_inverse(objects, fields):
    [write] = patched(evidence(objects), Ref.of(objects[0]), fields).writes
    assert (bool(write.no_inverse), write.inverse) == (True, [])


@pytest.mark.parametrize(
    "wrong", [{"kind": "Secret"}, {"metadata": {"namespace": "other"}}, {"apiVersion": "a.test/v1"}]
)
def test_a_manifest_cannot_name_another_object_than_its_target(wrong):
    with pytest.raises(UsageError, match="another"):
        step(evidence(), "k8s.create", ref("ConfigMap", "it"), manifest=wrong)


def test_an_undo_does_not_delete_a_new_workload_that_has_adopted_running_pods():
    lost, replica_set, *pods = workload("index")
    assert not step(evidence(known_good=[lost]), "k8s.create", INDEX).writes[0].no_inverse
    replica_set["metadata"] |= {"ownerReferences": [], "labels": {"app": "index"}}
    [write] = step(evidence(replica_set, pods, known_good=[lost]), "k8s.create", INDEX).writes
    assert "adopts replicaset/index-r1" in write.no_inverse


@pytest.mark.parametrize(("old_pods", "stopped"), [(0, 0), (2, 2)])
def test_a_new_strategy_stops_the_pods_that_an_unfinished_rollout_has_kept(old_pods, stopped):
    history = pod_spec(container(image="old")), pod_spec(container(image="new"))
    found = evidence(workload("index", *history, old_pods=old_pods, failing=old_pods and {"main": "CrashLoopBackOff"}))
    change = patched(found, INDEX, {"spec.strategy": {"type": "Recreate"}})
    assert (change.blast_radius.down_at_once, bool(change.writes[0].no_inverse)) == (stopped, bool(stopped))
