"""Who may approve which class of change, through the real command."""

import json

import pytest

from pawl.drills.lab import wait_until
from tests.support import apps

IMAGE = ("k8s.image_set", "deployment/site", f"image={apps.MISSING_IMAGE}")


def keep_off_every_node(lab, pawl):
    """A rollout adds a node selector that no node has. Taking it back removes placement."""
    apps.deploy(lab, pawl.namespace, apps.workload("vault", spec={"strategy": {"type": "Recreate"}}))
    patch = json.dumps({"spec": {"template": {"spec": {"nodeSelector": {"disk": "none"}}}}})
    lab.kubectl("patch", "deployment", "vault", "-n", pawl.namespace, "-p", patch)
    wait_until(lambda: pawl.diagnose().json["causes"], "Pawl to see the pending pod")


def test_yes_alone_leaves_a_guarded_change_waiting(lab, pawl):
    apps.deploy(lab, pawl.namespace, apps.workload())
    pawl.approval = ["--yes"]
    act = pawl.act(*IMAGE)
    assert (act.status, act.json["outcome"], act.json["change"]["risk"]["class"]) == (3, "awaiting_approval", "guarded")
    assert "--allow guarded" in act.json["reason"]
    assert "risk: guarded: no record of deployment/site" in pawl("show", act.json["proposal"]).stdout
    assert not apps.writes_by_pawl(lab, pawl.namespace)


def test_nobody_approves_a_forbidden_change(lab, pawl):
    apps.apply(lab, pawl.namespace, apps.workload(replicas=0, pod={"hostPID": True}))
    apps.deploy(lab, pawl.namespace, apps.workload(replicas=0))
    act = pawl.act("k8s.rollout_undo", "deployment/site").json
    assert (act["outcome"], act["proposal"], act["change"]["risk"]["class"]) == ("escalated", None, "forbidden")
    assert not apps.writes_by_pawl(lab, pawl.namespace)


def test_an_approval_does_not_cover_a_risk_that_it_did_not_show(lab, pawl):
    """As one that an earlier release stored."""
    apps.deploy(lab, pawl.namespace, apps.workload())
    pawl.approval = []
    proposal = pawl.act(*IMAGE).json["proposal"]
    pawl.sql("UPDATE proposals SET preview = preview::jsonb #- '{steps,0,writes,0,risk}'")
    assert "did not cover" in pawl("approve", proposal, "--json").json["reason"]
    assert not apps.writes_by_pawl(lab, pawl.namespace)


@pytest.mark.thorough
def test_a_waiting_guarded_repair_does_not_keep_yes_from_a_routine_one(lab, pawl):
    keep_off_every_node(lab, pawl)
    pawl.approval = ["--yes"]
    waiting = pawl.run().json["proposal"]
    assert waiting
    assert pawl.run().json["proposal"] == waiting

    apps.site_with_wrong_port(lab, pawl.namespace)
    run = pawl.run().json
    assert (run["outcome"], run["change"]["risk"]["class"]) == ("awaiting_approval", "guarded")
    assert [each["actions"][0]["target"]["kind"] for each in run["attempts"]] == ["Service"]
    apps.await_answer(lab, pawl.namespace)

    pawl.approval = ["--yes", "--allow", "guarded"]
    assert pawl.run().json["outcome"] == "resolved"


@pytest.mark.thorough
def test_another_controllers_restart_is_part_of_a_configmap_repair(lab, pawl):
    """The test stands in for Reloader, and sets the variable that it would."""
    namespace, script = pawl.namespace, 'test "$MODE" = on && exec python -m http.server 7000'
    site = apps.workload(
        command=["sh", "-c", script],
        envFrom=[{"configMapRef": {"name": "mode"}}],
        metadata={"annotations": {"reloader.stakater.com/auto": "true"}},
    )
    apps.apply(lab, namespace, apps.configmap("mode", MODE="off"), site)
    apps.await_waiting(lab, namespace, "CrashLoopBackOff")
    act = pawl.start_act("k8s.configmap_flag_set", "configmap/mode", "key=MODE", "value=on")
    act.until_it_says("then applied")
    variable = "STAKATER_MODE_CONFIGMAP=4f"
    lab.kubectl("set", "env", "deployment/site", variable, "-n", namespace, "--field-manager=Reloader")
    assert act.wait().endings == [("recovered", "committed")]
    assert {event["objectRef"]["resource"] for event in apps.writes_by_pawl(lab, namespace)} - {"leases"} == {
        "configmaps"
    }
