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
def test_yes_makes_the_routine_repair_and_the_guarded_one_waits_for_allow(lab, pawl):
    keep_off_every_node(lab, pawl)
    apps.site_with_wrong_port(lab, pawl.namespace)
    pawl.approval = ["--yes"]
    first = pawl.run().json
    assert (first["outcome"], first["change"]["risk"]["class"]) == ("awaiting_approval", "guarded")
    assert [each["actions"][0]["target"]["kind"] for each in first["attempts"]] == ["Service"]
    apps.await_answer(lab, pawl.namespace)

    pawl.approval = ["--yes", "--allow", "guarded"]
    assert pawl.run().json["outcome"] == "resolved"
