"""Pawl neither repeats nor takes back what another controller, or a person, has in hand."""

import pytest

from pawl.actions.conflicts import check_not_managed
from pawl.domain.errors import RefusedError
from pawl.domain.objects import Ref
from pawl.transaction.write_policy import check_budgets
from tests.support.objects import (
    LATELY,
    configmap,
    container,
    evidence,
    pod_spec,
    ref,
    resource,
    service,
    step,
    workload,
    written,
)

INDEX, NODE = ref("Deployment", "index"), ref("Node", "first")
RELOADER = "reloader.stakater.com"


def check(found, action, target, **params):
    [write] = step(found, action, target, **params).writes
    check_not_managed(found.view, found.view.objects[write.target], write)
    return write.target


def test_a_deployment_that_a_rollout_takes_its_template_from_stays_parked():
    template = {"metadata": {"labels": {"app": "index", "rollouts-pod-template-hash": "a"}}, "spec": pod_spec()}
    replicas = resource("ReplicaSet", "live-a", owner=resource("Rollout", "live"), spec={"template": template})
    found = evidence(workload("index", replicas=0), workload("desk", replicas=0), replicas)
    with pytest.raises(RefusedError, match="only the template of Rollout/live"):
        check(found, "k8s.scale", INDEX, replicas=2)
    assert check(found, "k8s.scale", ref("Deployment", "desk"), replicas=2).name == "desk"


def test_a_deployment_that_flagger_has_copied_stays_parked():
    primary = resource("Deployment", "index-primary", owner=resource("Canary", "index"), spec=workload("a")[0]["spec"])
    with pytest.raises(RefusedError, match="only the template of Canary/index"):
        check(evidence(workload("index", replicas=0), primary), "k8s.scale", INDEX, replicas=2)


@pytest.mark.parametrize(("label", "manager"), [("rollouts-pod-template-hash", "Argo Rollouts"), ("role", "failover")])
def test_a_selector_that_a_controller_manages_is_left_to_it(label, manager):
    stable, pods = service("index", (80, 1)), workload("index")
    stable["spec"]["selector"][label] = "a"
    written(stable, "failover", LATELY, ("spec", "selector", label))
    written(pods[-1], "failover", LATELY, ("metadata", "labels", label))
    found = evidence(stable, pods)
    with pytest.raises(RefusedError, match=f"{manager} manages the selector"):
        check(found, "k8s.service_selector_set", Ref.of(stable), selector={"app": "index"})
    assert check(found, "k8s.service_port_set", Ref.of(stable), target_port=80) == Ref.of(stable)


def cordoned(by="kubectl", metadata=None, **spec):
    node = resource("Node", "first", metadata, spec={"unschedulable": True, **spec})
    return written(node, by, LATELY, ("spec", "unschedulable"))


def resident(*conditions):
    status = {"conditions": [{"type": each, "status": "True"} for each in conditions]}
    return resource("Pod", "one", {"labels": {"app": "index"}}, spec={"nodeName": "first"}, status=status)


def budget(allowed):
    selector = {"matchLabels": {"app": "index"}}
    return resource("PodDisruptionBudget", "pdb", spec={"selector": selector}, status={"disruptionsAllowed": allowed})


@pytest.mark.parametrize(
    ("objects", "sign"),
    [
        ([cordoned(metadata={"deletionTimestamp": "2027-01-01T00:00:00Z"})], "being deleted"),
        ([cordoned(taints=[{"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}])], "has the taint"),
        ([cordoned(by="kured")], "kured cordoned it"),
        ([cordoned(), resident("DisruptionTarget")], "pod/one is being evicted"),
        ([cordoned(), resident(), budget(0)], "waiting for the disruption budget"),
    ],
)
def test_a_node_that_is_being_drained_stays_cordoned(objects, sign):
    with pytest.raises(RefusedError, match=sign):
        step(evidence(objects), "k8s.uncordon", NODE)


def test_a_cordon_with_no_sign_of_a_drain_is_proposed_with_a_warning():
    assert "ask first" in step(evidence(cordoned(), resident(), budget(1)), "k8s.uncordon", NODE).warnings[0]


def flag_set(annotations, env=None, restart=None, more=(), **spec):
    reader = workload("index", pod_spec(container(env=env, envFrom=[{"configMapRef": {"name": "app-tuning"}}])), **spec)
    reader[0]["metadata"]["annotations"] = annotations
    found = evidence(reader, configmap("app-tuning", {"a": "2"}), *more)
    target = ref("ConfigMap", "app-tuning")
    return found, step(found, "k8s.configmap_flag_set", target, key="a", value="1", restart=restart)


@pytest.mark.parametrize(
    ("annotations", "env", "restart", "by_pawl"),
    [
        ({f"{RELOADER}/auto": "true"}, None, None, False),
        ({f"configmap.{RELOADER}/reload": "other, app-tuning"}, None, None, False),
        ({"wave.pusher.com/update-on-config-change": "true"}, None, None, False),
        ({}, {"STAKATER_APP_TUNING_CONFIGMAP": "4f"}, True, False),
        ({f"{RELOADER}/auto": "true"}, None, True, True),
        ({f"configmap.{RELOADER}/reload": "other"}, None, None, True),
        ({f"{RELOADER}/search": "true"}, None, None, True),
    ],
)
def test_a_reader_is_restarted_once_and_that_is_part_of_the_change(annotations, env, restart, by_pawl):
    _, planned = flag_set(annotations, env, restart)
    assert [write.target for write in planned.writes[1:]] == [INDEX] * by_pawl
    assert (planned.rollouts, planned.blast_radius.pods_replaced) == ([INDEX], 2)
    assert bool(planned.propagation) is not by_pawl


def test_another_controllers_restart_has_to_fit_the_disruption_budget_too():
    found, planned = flag_set({f"{RELOADER}/auto": "true"}, more=[budget(1)], strategy={"type": "Recreate"})
    with pytest.raises(RefusedError, match="take 2"):
        check_budgets(found.view, planned)
