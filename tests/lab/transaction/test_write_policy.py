"""A StatefulSet's undo needs an eviction, which the real API server may refuse."""

import json

import pytest

from pawl.drills.lab import wait_until
from tests.support import apps
from tests.support.accounts import kubeconfig_for, new_account
from tests.support.marks import first_by_default

NEVER_READY = {"tcpSocket": {"port": 7001}}
ALWAYS = {"unhealthyPodEvictionPolicy": "AlwaysAllow"}


def deploy(lab, namespace, replicas, *budgets):
    apps.deploy(lab, namespace, apps.workload(kind="StatefulSet", replicas=replicas), apps.service())
    for number, extra in enumerate(budgets):
        spec = {"maxUnavailable": 1, "selector": {"matchLabels": {"role": "site"}}, **extra}
        head = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": f"site-{number}"}}
        apps.apply(lab, namespace, {**head, "spec": spec})

    def allowed():
        return [each["status"]["disruptionsAllowed"] for each in lab.get("pdb", namespace=namespace)["items"]]

    wait_until(lambda: allowed() == [1] * len(budgets), "the budgets to count their pods")


def break_readiness(pawl):
    return pawl.act("k8s.probe_set", "statefulset/site", "probe=readiness", f"spec={json.dumps(NEVER_READY)}")


@pytest.mark.parametrize(
    ("budgets", "why"),
    first_by_default([([{}], "site-0 would forbid"), ([ALWAYS, ALWAYS], "more than one PodDisruptionBudget")]),
)
def test_a_change_whose_undo_a_budget_would_block_is_not_made(lab, pawl, budgets, why):
    deploy(lab, pawl.namespace, 1, *budgets)

    assert why in break_readiness(pawl).json["reason"]
    assert not apps.writes_by_pawl(lab, pawl.namespace)


def test_without_the_right_to_evict_no_serving_pod_is_risked(lab, pawl):
    namespace = pawl.namespace
    deploy(lab, namespace, 1)
    token = new_account(lab, namespace, "pawl")
    kinds = "--resource=pods,pods/log,services,deployments,replicasets,statefulsets,daemonsets,leases"
    lab.kubectl("create", "role", "pawl", "--verb=*", kinds, "-n", namespace)
    lab.kubectl("create", "rolebinding", "pawl", "--role=pawl", f"--serviceaccount={namespace}:pawl", "-n", namespace)
    pawl.environment["KUBECONFIG"] = kubeconfig_for(lab, pawl.directory / "limited", {"token": token})

    reason = break_readiness(pawl).json["reason"]
    assert ("an undo would have to evict it" in reason, "pods/eviction" in reason) == (True, True)
    assert not apps.writes_by_pawl(lab, namespace)


@pytest.mark.thorough
@pytest.mark.parametrize(("replicas", "budget"), [(1, ALWAYS), (2, {})])
def test_under_a_budget_that_lets_an_unready_pod_go_the_change_is_made_and_undone(lab, pawl, replicas, budget):
    deploy(lab, pawl.namespace, replicas, budget)

    assert break_readiness(pawl).endings == [("regressed", "undone")]
    apps.await_ready(lab, pawl.namespace, "statefulset/site")


@pytest.mark.thorough
def test_a_restart_has_no_undo_that_a_budget_could_block(lab, pawl):
    deploy(lab, pawl.namespace, 1, {})

    pawl.act("k8s.restart", "statefulset/site")
    assert len(apps.writes_by_pawl(lab, pawl.namespace)) == 1


@pytest.mark.thorough
def test_a_stuck_pod_that_its_budget_protects_is_left_to_a_person_with_the_next_step(lab, pawl):
    deploy(lab, pawl.namespace, 1, {})
    apps.apply(lab, pawl.namespace, apps.workload(kind="StatefulSet", command=["false"]))
    apps.await_waiting(lab, pawl.namespace, "CrashLoopBackOff")

    assert "by hand, and then delete that pod" in pawl.act("k8s.rollout_undo", "sts/site").json["reason"]
    assert not apps.writes_by_pawl(lab, pawl.namespace)
