"""What actions write, how far that reaches, and what they refuse."""

import pytest

from pawl.actions.registry import registry
from pawl.domain.errors import RefusedError, UsageError
from pawl.domain.objects import Ref
from pawl.service.manual_actions import manual_plan
from pawl.transaction.write_policy import check_write
from tests.support.objects import (
    IMAGE,
    autoscaler,
    configmap,
    container,
    evidence,
    pod_spec,
    ref,
    resource,
    service,
    step,
    workload,
)

INDEX, STORE = ref("Deployment", "index"), ref("StatefulSet", "index")


def changes(planned):
    return {(write.target.kind, change.field): change.new for write in planned.writes for change in write.changes}


def stuck(kind, **more):
    history = (pod_spec(), pod_spec(container(image="typo")))
    return evidence(workload("index", *history, kind=kind, failing={"main": "ErrImagePull"}, old_pods=2, **more))


@pytest.mark.parametrize(
    ("present", "wanted", "expected"),
    [
        (
            3,
            5,
            {("HorizontalPodAutoscaler", "spec.minReplicas"): 5, ("HorizontalPodAutoscaler", "spec.maxReplicas"): 5},
        ),
        (3, 2, {("HorizontalPodAutoscaler", "spec.maxReplicas"): 2}),
        (0, 2, {("Deployment", "spec.replicas"): 2}),
        (3, 0, {("Deployment", "spec.replicas"): 0}),
    ],
)
def test_an_autoscaler_is_steered_by_its_bounds_except_at_zero(present, wanted, expected):
    found = evidence(workload("index", replicas=present), autoscaler("index", 2, 4))
    assert changes(step(found, "k8s.scale", INDEX, replicas=wanted)) == expected


def test_the_blast_radius_names_callers_and_the_last_replica():
    desk = workload("desk", pod_spec(container(env={"URL": "http://index"})))
    found = evidence(desk, workload("index", replicas=1), service("index", (80, 80)))
    radius = step(found, "k8s.scale", INDEX, replicas=0).blast_radius
    assert (radius.callers, radius.last_replica, radius.down_at_once) == (["deployment/desk"], True, 1)


def test_scaling_down_never_deletes_a_volume():
    policy = {"whenScaled": "Delete", "whenDeleted": "Retain"}
    claims = [{"metadata": {"name": "data"}}]
    found = evidence(
        workload("index", kind="StatefulSet", persistentVolumeClaimRetentionPolicy=policy, volumeClaimTemplates=claims)
    )
    with pytest.raises(RefusedError):
        step(found, "k8s.scale", STORE, replicas=1)
    [growth] = step(found, "k8s.scale", STORE, replicas=3).writes
    assert ("delete the new pods' volumes" in growth.no_inverse, growth.inverse) == (True, [])


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet"])
def test_returning_to_the_revision_that_serves_endangers_no_pod(kind):
    planned = step(stuck(kind), "k8s.rollout_undo", ref(kind, "index"))
    assert changes(planned) == {(kind, "spec.template.spec.containers[name=main].image"): IMAGE}
    assert (planned.writes[0].no_inverse, planned.blast_radius.down_at_once) == ("", 0)


@pytest.mark.parametrize(("action", "params"), [("k8s.scale", {"replicas": 0}), ("k8s.image_set", {"image": "third"})])
def test_removing_the_pods_that_outlived_a_stuck_rollout_has_no_inverse(action, params):
    [write] = step(stuck("Deployment"), action, INDEX, **params).writes
    assert write.no_inverse
    assert write.endangered == ["index-r1-0", "index-r1-1"]


@pytest.mark.parametrize(
    ("source", "present", "endangered"), [({}, [], 2), ({"optional": True}, [], 0), ({}, [configmap("flags", {})], 0)]
)
def test_replacing_pods_whose_configmap_is_gone_has_no_inverse(source, present, endangered):
    reader = pod_spec(container(envFrom=[{"configMapRef": {"name": "flags", **source}}]))
    [write] = step(evidence(workload("index", reader), present), "k8s.image_set", INDEX, image="third").writes
    assert (len(write.endangered), "configmap/flags" in write.no_inverse) == (endangered, bool(endangered))


def orphan(kind):
    """It serves, and its ConfigMap is gone."""
    return workload("index", pod_spec(container(envFrom=[{"configMapRef": {"name": "flags"}}])), kind=kind, replicas=1)


@pytest.mark.parametrize(
    ("action", "target", "params"),
    [
        ("k8s.image_set", STORE, {"image": "third"}),
        ("k8s.restart", STORE, {}),
        ("k8s.evict", ref("Pod", "index-0"), {}),
    ],
)
def test_no_serving_pod_is_stopped_for_one_that_cannot_start(action, target, params):
    with pytest.raises(RefusedError, match="no other could start without configmap/flags"):
        step(evidence(orphan("StatefulSet")), action, target, **params)


def test_a_configmap_that_an_undo_would_delete_again_is_nothing_to_restart_on():
    found = evidence(orphan("StatefulSet"), known_good=[configmap("flags", {})])
    [creation] = step(found, "k8s.recreate", ref("ConfigMap", "flags")).writes
    with pytest.raises(RefusedError, match="bring that back first"):
        step(evidence(orphan("StatefulSet"), creation.body), "k8s.image_set", STORE, image="third")


@pytest.mark.parametrize(("kind", "goes_back"), [("StatefulSet", False), ("Deployment", True)])
def test_a_lost_configmap_is_gone_back_to_only_where_the_new_pod_would_serve_on(kind, goes_back):
    found = evidence(orphan(kind), configmap("flags2", {}))
    [write] = step(found, "k8s.source_set", ref(kind, "index"), kind="configmap", old="flags", new="flags2").writes
    assert ("configmap/flags" in write.no_inverse, bool(write.inverse)) == (True, goes_back)


def test_a_rollout_whose_pods_are_refused_is_stuck_too():
    history = (pod_spec(), pod_spec(container(image="second")))
    top, *rest = workload("index", *history, old_pods=2)
    top["status"]["conditions"] = [{"type": "ReplicaFailure", "status": "True", "message": "violates PodSecurity"}]
    found = evidence(top, [each for each in rest if each["metadata"]["name"] != "index-r2-0"])
    assert step(found, "k8s.scale", INDEX, replicas=0).writes[0].endangered == ["index-r1-0", "index-r1-1"]


def test_scaling_by_an_autoscalers_bounds_says_what_an_undo_cannot_do():
    top, *rest = orphan("Deployment")
    top["spec"]["replicas"] = 3
    planned = step(evidence(top, rest, autoscaler("index", 2, 4)), "k8s.scale", INDEX, replicas=2)
    assert "configmap/flags" in planned.writes[0].no_inverse
    assert "leaves the count of deployment/index to it" in planned.warnings[0]


def test_a_service_whose_endpoints_are_kept_by_hand_gets_no_selector():
    bare, wish = service("index", (80, 80)), {"selector": {"app": "index"}}
    del bare["spec"]["selector"]
    with pytest.raises(RefusedError, match="overwrite its endpoints"):
        step(evidence(bare), "k8s.service_selector_set", ref("Service", "index"), **wish)
    found = evidence(bare, known_good=[service("index", (80, 80))])
    assert step(found, "k8s.service_selector_set", ref("Service", "index"), **wish).writes[0].inverse


def test_only_the_stuck_pod_of_a_statefulset_is_evicted():
    writes = step(stuck("StatefulSet"), "k8s.image_set", STORE, image=IMAGE).writes
    assert [(write.verb, write.target.name) for write in writes] == [("patch", "index"), ("evict", "index-2")]


def test_a_pod_below_the_partition_is_not_evicted():
    strategy = {"type": "RollingUpdate", "rollingUpdate": {"partition": 1}}
    found = evidence(
        workload("index", kind="StatefulSet", failing={"main": "CrashLoopBackOff"}, updateStrategy=strategy)
    )
    writes = step(found, "k8s.image_set", STORE, image="other").writes
    assert [write.target.name for write in writes if write.verb == "evict"] == ["index-1"]


@pytest.mark.parametrize(
    ("use", "restarts"),
    [
        ({"volumeMounts": [{"name": "v", "mountPath": "/v"}]}, False),
        ({"volumeMounts": [{"name": "v", "mountPath": "/v", "subPath": "strict"}]}, True),
        ({"envFrom": [{"configMapRef": {"name": "tuning"}}]}, True),
        ({"env": [{"name": "A", "valueFrom": {"configMapKeyRef": {"name": "tuning", "key": "strict"}}}]}, True),
        ({"env": [{"name": "A", "valueFrom": {"configMapKeyRef": {"name": "tuning", "key": "other"}}}]}, False),
        ({"volumeMounts": [{"name": "v", "mountPath": "/v", "subPath": "other"}]}, False),
    ],
    ids=["file", "subPath", "envFrom", "variable", "another key's variable", "another key's subPath"],
)
def test_only_readers_that_would_not_notice_a_flag_are_restarted(use, restarts):
    spec = pod_spec(container() | use, volumes=[{"name": "v", "configMap": {"name": "tuning"}}])
    found = evidence(workload("index", spec), configmap("tuning", {"strict": "true", "other": "1"}))
    planned = step(found, "k8s.configmap_flag_set", ref("ConfigMap", "tuning"), key="strict", value="false")
    assert [write.target for write in planned.writes if write.refresh] == [INDEX] * restarts


def volume(phase="Released", policy="Retain"):
    claim = {"namespace": "library", "name": "data", "uid": "old", "resourceVersion": "7"}
    spec = {"claimRef": claim, "persistentVolumeReclaimPolicy": policy}
    return resource("PersistentVolume", "disk", spec=spec, status={"phase": phase})


PENDING_CLAIM = resource("PersistentVolumeClaim", "data", status={"phase": "Pending"})
FAILED_JOB = resource(
    "Job",
    "load",
    spec={"template": {"spec": pod_spec()}},
    status={"conditions": [{"type": "Failed", "status": "True"}]},
)
IRREVERSIBLE = {
    "k8s.restart": INDEX,
    "k8s.evict": ref("Pod", "index-r1-0"),
    "k8s.volume_release": ref("PersistentVolume", "disk"),
    "k8s.job_rerun": ref("Job", "load"),
}


@pytest.mark.parametrize("action", [name for name, action in registry().items() if not action.reversible])
def test_an_action_without_an_inverse_says_so_and_stays_within_its_paths(action):
    found = evidence(workload("index"), volume(), PENDING_CLAIM, FAILED_JOB)
    [write] = step(found, action, IRREVERSIBLE[action]).writes
    check_write(registry()[action], write)
    assert (bool(write.no_inverse), write.inverse) == (True, [])


@pytest.mark.parametrize(
    ("objects", "action", "params", "why"),
    [
        (workload("index", paused=True), "k8s.image_set", {"image": "a"}, "paused"),
        (workload("index", kind="DaemonSet", updateStrategy={"type": "OnDelete"}), "k8s.restart", {}, "on delete"),
        ([configmap("tuning", {}, immutable=True)], "k8s.configmap_flag_set", {"key": "a", "value": "b"}, "immutable"),
        ([service("index")], "k8s.recreate", {}, "exists"),
        ([resource("Pod", "bare")], "k8s.evict", {}, "would replace"),
        ([volume(phase="Bound"), PENDING_CLAIM], "k8s.volume_release", {}, "not a Released"),
        ([volume(policy="Delete"), PENDING_CLAIM], "k8s.volume_release", {}, "Retain"),
        ([volume()], "k8s.volume_release", {}, "not pending"),
    ],
)
def test_refusals(objects, action, params, why):
    with pytest.raises(RefusedError, match=why):
        step(evidence(objects), action, Ref.of(objects[0]), **params)


@pytest.mark.parametrize(
    ("action", "target", "params", "why"),
    [
        ("k8s.exec", INDEX, {}, "no action"),
        ("k8s.scale", ref("DaemonSet", "index"), {"replicas": 1}, "not on DaemonSet"),
        ("k8s.scale", ref("Deployment", "absent"), {"replicas": 1}, "does not exist"),
        ("k8s.scale", INDEX, {"replicas": "-1"}, "replicas"),
        ("k8s.scale", INDEX, {"replica": "1"}, "it takes replicas"),
        ("k8s.image_set", INDEX, {"image": "a"}, "one of: main, proxy"),
        ("k8s.image_set", INDEX, {"image": "a; b", "container": "main"}, "image"),
        ("k8s.command_set", INDEX, {"command": "sh -c id"}, "not valid JSON"),
        ("k8s.scheduling_set", INDEX, {"affinity": "[" * 5000}, "too deeply"),
        ("k8s.rollout_undo", INDEX, {}, "no such earlier revision"),
        ("k8s.service_port_set", ref("Service", "index"), {"target_port": "1"}, "ports of service/index: a, b"),
        ("k8s.service_port_set", ref("Service", "index"), {"port": "a", "target_port": "70000"}, "target_port"),
    ],
)
def test_usage_errors(action, target, params, why):
    two = workload("index", pod_spec(container(), container("proxy")))
    with pytest.raises(UsageError, match=why):
        step(evidence(two, service("index", (80, 80, "a"), (81, 81, "b"))), action, target, **params)


@pytest.mark.parametrize(("typed", "stored"), [("8080", 8080), ("api", "api")])
def test_a_typed_port_is_a_number_if_it_can_be(typed, stored):
    planned = step(
        evidence(service("index", (80, 1))), "k8s.service_port_set", ref("Service", "index"), target_port=typed
    )
    assert list(changes(planned).values()) == [stored]


@pytest.mark.parametrize(
    ("kind", "replicas", "rolling", "down"),
    [
        ("Deployment", 1, {"maxSurge": 0, "maxUnavailable": "25%"}, 1),
        ("Deployment", 3, {"maxSurge": "0%", "maxUnavailable": "25%"}, 1),
        ("Deployment", 3, {"maxSurge": "25%", "maxUnavailable": "25%"}, 0),
        ("Deployment", 9, {"maxSurge": 0, "maxUnavailable": "25%"}, 2),
        ("DaemonSet", 5, {"maxSurge": 0, "maxUnavailable": "25%"}, 2),
        ("DaemonSet", 5, {"maxSurge": 1, "maxUnavailable": 0}, 0),
        ("StatefulSet", 3, {"maxUnavailable": "10%"}, 1),
        ("StatefulSet", 5, {"maxUnavailable": "50%"}, 2),
    ],
)
def test_a_rollout_takes_down_as_many_pods_as_its_controller_would(kind, replicas, rolling, down):
    strategy = {"strategy" if kind == "Deployment" else "updateStrategy": {"rollingUpdate": rolling}}
    found = evidence(workload("index", kind=kind, replicas=replicas, **strategy))
    assert step(found, "k8s.restart", ref(kind, "index")).blast_radius.down_at_once == down


def test_a_masked_value_pasted_from_a_report_is_refused():
    with pytest.raises(RefusedError, match="would overwrite a credential"):
        manual_plan("k8s.env_set", "deploy/index", "library", {"name": "URL", "value": "db://app:[hidden]@store"})
