"""Nothing is written without a yes, and a yes covers one diff, once."""

import getpass
import os
import pty
import subprocess

import pytest

from pawl.drills.lab import wait_until
from tests.support import apps


@pytest.fixture
def waiting(lab, pawl):
    apps.site_with_wrong_port(lab, pawl.namespace)
    run = pawl("run", "-n", pawl.namespace, "--json")
    assert (run.status, run.json["outcome"]) == (3, "awaiting_approval")
    return run.json


def test_a_proposal_waits_without_a_lock_and_another_process_sees_it_through(lab, pawl, waiting):
    assert not pawl.sql("SELECT 1 FROM locks WHERE holder IS NOT NULL")
    assert pawl("run", "-n", pawl.namespace, "--json").json["proposal"] == waiting["proposal"]
    assert waiting["proposal"] in pawl("status").stdout
    assert not apps.writes_by_pawl(lab, pawl.namespace)

    approved = pawl("approve", waiting["proposal"], "--json", PAWL_CONFIG="")
    assert (approved.status, approved.json["incident"]) == (0, waiting["incident"])
    apps.await_answer(lab, pawl.namespace)

    story = pawl("show", waiting["incident"], "--json").json
    assert [(event["event"], event["actor"]) for event in story["audit"]] == [
        ("opened", "pawl"),
        ("proposed", "pawl"),
        ("awaiting_approval", "pawl"),
        ("approved", os.environ.get("SUDO_USER") or getpass.getuser()),
        ("idempotency gate passed", "pawl"),
        ("breaker gate passed", "pawl"),
        ("precondition gate passed", "pawl"),
        ("dry run gate passed", "pawl"),
        ("transaction open", "pawl"),
        ("committed", "pawl"),
        ("resolved", "pawl"),
    ]
    assert pawl.sql("SELECT 1 FROM checkpoints WHERE checkpoint_id = %s", story["proposals"][0]["checkpoint"])
    assert "targetPort: 7000" in pawl("show", waiting["proposal"]).stdout

    again = pawl("approve", waiting["proposal"])
    assert again.status == 3
    assert "already approved" in again.stderr


def test_a_rejected_plan_is_not_proposed_again(lab, pawl, waiting):
    assert pawl("reject", waiting["incident"], "--reason", "a migration", "--json").json["outcome"] == "escalated"
    run = pawl.run()
    assert (run.json["incident"], run.json["outcome"], run.endings) == (waiting["incident"], "escalated", [])
    assert apps.target_port(lab, pawl.namespace) == 7001

    pawl.sql("UPDATE incidents SET outcome = 'healthy'")  # As when the symptoms go away for a moment.
    again = pawl.run()
    assert (pawl.sql("SELECT episode FROM incidents"), again.endings) == ([{"episode": 2}], [])


@pytest.mark.thorough
def test_an_expired_proposal_cannot_be_approved(lab, pawl):
    apps.site_with_wrong_port(lab, pawl.namespace)
    pawl.config["timing"]["proposal_expiry"] = 2
    pawl("run", "-n", pawl.namespace)
    wait_until(lambda: pawl.sql("SELECT 1 FROM proposals WHERE expires_at < now()"), "the proposal to expire")

    late = pawl("approve", pawl.sql("SELECT id FROM proposals")[0]["id"])
    assert late.status == 3
    assert "expired" in late.stderr
    assert pawl.sql("SELECT state FROM proposals") == [{"state": "expired"}]

    pawl.config["timing"]["proposal_expiry"] = 900
    assert pawl.run().json["outcome"] == "resolved"


def test_an_approval_does_not_cover_a_target_that_has_drifted(lab, pawl, waiting):
    apps.set_target_port(lab, pawl.namespace, 7002)
    answer = pawl("approve", waiting["proposal"], "--json").json
    assert answer["outcome"] == "awaiting_approval"
    assert answer["proposal"] != waiting["proposal"]
    assert answer["change"]["diff"][0]["changes"][0]["old"] == 7002
    assert not apps.writes_by_pawl(lab, pawl.namespace)


def test_a_waiting_proposal_is_withdrawn_when_someone_else_has_repaired_the_fault(lab, pawl, waiting):
    apps.set_target_port(lab, pawl.namespace, 7000)
    assert pawl("run", "-n", pawl.namespace, "--json").json["outcome"] == "healthy"
    assert pawl.sql("SELECT state FROM proposals") == [{"state": "superseded"}]


def test_at_a_terminal_pawl_asks_and_names_the_context(lab, pawl):
    apps.site_with_wrong_port(lab, pawl.namespace)
    keyboard, terminal = pty.openpty()
    context = lab.kubectl("config", "current-context").strip()
    run = pawl.start("run", "-n", pawl.namespace, stdin=terminal).until_it_says(f"in context {context}?")
    assert apps.target_port(lab, pawl.namespace) == 7001
    os.write(keyboard, b"y\n")
    assert run.wait().status == 0
    assert apps.target_port(lab, pawl.namespace) == 7000


def test_a_dry_run_changes_nothing_and_its_kubectl_command_makes_the_same_repair(lab, pawl):
    apps.site_with_wrong_port(lab, pawl.namespace)
    run = pawl("run", "-n", pawl.namespace, "--dry-run", "--yes")
    assert run.status == 3
    assert apps.target_port(lab, pawl.namespace) == 7001
    assert not pawl.sql("SELECT 1 FROM incidents")

    [command] = [line for line in run.stdout.splitlines() if line.strip().startswith("kubectl")]
    environment = {"PATH": str(lab.kubectl_path.parent), "KUBECONFIG": str(lab.kubeconfig), "HOME": str(pawl.directory)}
    subprocess.run(["/bin/sh", "-c", command], env=environment, check=True, timeout=60)
    assert apps.target_port(lab, pawl.namespace) == 7000


@pytest.mark.thorough
def test_a_run_that_died_with_good_news_looks_again_before_it_reports(lab, pawl):
    apps.site_with_wrong_port(lab, pawl.namespace)
    first = pawl.run()
    # As if it had been killed between its last checkpoint and its end.
    pawl.sql("UPDATE runs SET ended_at = NULL")
    apps.break_image(lab, pawl.namespace)

    resumed = pawl("run", "-n", pawl.namespace, "--json").json
    assert (resumed["incident"], resumed["outcome"]) == (first.json["incident"], "awaiting_approval")
