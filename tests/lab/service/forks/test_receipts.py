"""Receipts through the service, computed from a real journal, outbox and cluster. Slack is a stand-in."""

from contextlib import contextmanager

import psycopg
import pytest

from tests.support import apps
from tests.support.service import alert, inbox
from tests.support.slack.stand_in import settings_for, stand_in
from tests.support.steering import before, effects_in, standing

VIEWER = "a-viewers-token-for-the-tests"
READY = ("resume_ready", [])


@pytest.fixture
def tokens(tmp_path):
    (tmp_path / "viewer").write_text(VIEWER)
    return [{"name": "vi", "roles": ["viewer"], "secret": {"file": str(tmp_path / "viewer")}}]


@contextmanager
def altered(pawl, table, column, value, condition):
    """An injected failure: one stored fact is changed for a while."""
    pawl.sql(f"CREATE TABLE kept AS SELECT * FROM {table} WHERE {condition}")
    assert pawl.sql(f"UPDATE {table} SET {column} = {value} WHERE {condition} RETURNING 1")
    yield
    pawl.sql(f"UPDATE {table} SET {column} = (SELECT {column} FROM kept LIMIT 1) WHERE {condition}; DROP TABLE kept")


@contextmanager
def verdicts_held_up(pawl):
    """Each severity is stored before it is judged."""
    with psycopg.connect(pawl.environment["PAWL_DATABASE_URL"]) as blocker:
        blocker.execute("LOCK pawl.severities IN EXCLUSIVE MODE")
        yield


def test_one_changed_fact_moves_a_receipt_by_one_gate(lab, pawl, serve, tokens):
    def receipt():
        return service.get(f"incidents/{branch}/receipt")

    apps.site_with_wrong_port(lab, pawl.namespace)
    service = serve(tokens=tokens)
    service.send(alert(pawl.namespace))
    proposal = service.await_proposal()
    parent = proposal["incident"]
    made = service.post(f"incidents/{parent}/branches")
    branch = made["branch"]
    assert (standing(made), made["fidelity"]["level"], made["effects"]) == (READY, "full", [])
    assert [each["id"] for each in service.items("incidents")] == [parent]

    with verdicts_held_up(pawl):
        service.post(f"proposals/{proposal['id']}/approve")
        service.until(lambda: effects_in(receipt()) == ["pending"], "the parent's open transaction to block")
        assert service.request("POST", f"incidents/{branch}/run").status_code == 409
    service.await_outcome(parent, "resolved")
    assert (standing(receipt()), effects_in(receipt()), receipt()["fidelity"]["level"]) == (
        READY,
        ["reconciled"],
        "partial",
    )

    with altered(pawl, "branches", "checkpoint", "'gone'", "true"):
        assert standing(receipt()) == ("invalid_lineage", ["lineage"])
    copied = f"""thread_id = '{made["run"]}' AND channel = 'investigation' AND version IN
                 (SELECT version FROM checkpoint_blobs WHERE thread_id = '{made["parent_run"]}')"""
    with altered(pawl, "checkpoint_blobs", "blob", r"'\x80'", copied):
        assert standing(receipt()) == ("restore_uncertain", ["state"])
    with altered(pawl, "journal", "state", "'undone'", "true"):
        assert standing(receipt()) == ("effects_unreconciled", ["effects"])
    with altered(pawl, "branches", "pins", """'{"tools": "other"}'""", "true"):
        assert standing(receipt()) == ("config_unpinned", ["configuration"])
    assert standing(receipt()) == READY

    late = service.post(
        f"incidents/{parent}/branches", checkpoint=before(service.get(f"incidents/{parent}/checkpoints"), "close")
    )
    for table, column, key in (("proposals", "preview", "approvals"), ("journal", "write", "journal")):
        with altered(pawl, table, column, f"({column}::text || ' ')::json", "true"):
            found = service.get(f"incidents/{late['branch']}/receipt")["fingerprints"]
            assert [name for name, each in found.items() if not each["restored"]] == [key]

    wider = service.request("POST", f"incidents/{parent}/branches", VIEWER, json={"max_attempts": 9}).json()
    assert standing(wider) == ("needs_approval", ["authority"])
    assert service.request("POST", f"incidents/{wider['branch']}/authorise", VIEWER).status_code == 403
    assert standing(service.post(f"incidents/{wider['branch']}/authorise")) == READY

    service.post(f"incidents/{branch}/run")
    service.await_outcome(branch, "healthy")
    assert standing(receipt()) == ("false_success", ["outcome"])

    apps.set_target_port(lab, pawl.namespace, 7001)
    assert effects_in(service.get(f"incidents/{wider['branch']}/receipt")) == ["reverted"]
    pawl.config["max_attempts"] = 4
    changed = pawl("branch", "receipt", wider["branch"], "--config", pawl.write_config(), "--json").json
    assert standing(changed) == ("config_unpinned", ["configuration"])


def test_an_approval_never_carries_over_and_a_paused_branch_moves_one_node_at_a_time(lab, pawl, broken_site, serve):
    def step(to):
        service.post(f"incidents/{branch}/step")
        service.await_quiet()
        assert service.get(f"incidents/{branch}/checkpoints")["items"][-1]["next"] == to

    service = serve()
    service.send(alert(pawl.namespace))
    proposal = service.await_proposal()
    parent = proposal["incident"]
    service.post(f"incidents/{parent}/pause")
    service.post(f"proposals/{proposal['id']}/approve")
    service.await_quiet()
    approved = before(service.get(f"incidents/{parent}/checkpoints"), "gates")

    branch = service.post(f"incidents/{parent}/branches", checkpoint=approved)["branch"]
    step(to="propose")
    step(to="approve")
    own = service.await_proposal()
    assert (own["incident"], own["change"]["diff"]) == (branch, proposal["change"]["diff"])
    service.post(f"proposals/{own['id']}/approve")
    service.await_quiet()
    assert not apps.writes_by_pawl(lab, pawl.namespace)

    step(to="detect")
    apps.await_answer(lab, pawl.namespace)
    assert standing(service.get(f"incidents/{branch}/receipt")) == READY
    service.post(f"incidents/{branch}/continue")
    service.await_outcome(branch, "resolved")
    assert [(each["id"], each["state"]) for each in service.items(f"incidents/{branch}/branches")] == [
        (parent, None),
        (branch, "verified"),
    ]

    pawl.sql("UPDATE pauses SET until = now()")
    assert service.await_outcome(parent, "healthy")["attempts"] == []
    assert len(apps.writes_by_pawl(lab, pawl.namespace)) == 1
    assert pawl.sql("SELECT incident, earns FROM attempts") == [{"incident": parent, "earns": False}]


@pytest.mark.thorough
def test_the_destination_is_asked_and_its_silence_is_no_proof(lab, pawl, serve, tmp_path):
    def receipt():
        return service.get(f"incidents/{branch}/receipt")

    apps.site_with_wrong_port(lab, pawl.namespace)
    with stand_in() as slack, inbox() as hook:
        hook.status = 503
        service = serve(slack=settings_for(slack, tmp_path, "signing_secret"), webhook={"url": hook.url})
        service.send(alert(pawl.namespace))
        parent = service.await_proposal()["incident"]
        branch = service.post(f"incidents/{parent}/branches")["branch"]
        service.until(lambda: len(slack.messages) == 2 and hook.refused, "the card, its request and a refused notice")
        assert set(effects_in(receipt(), "webhook notice")) == {"pending"}
        hook.status = 200
        service.until(lambda: standing(receipt()) == READY, "every notice to arrive")
        assert effects_in(receipt(), "slack message") == effects_in(receipt(), "webhook notice") == ["reconciled"]

        def lose_the_answer():
            pawl.sql("UPDATE messages SET reference = NULL WHERE key LIKE 'awaiting_approval/%%'")

        lose_the_answer()
        slack.is_down = True
        assert standing(receipt()) == ("effects_unreconciled", ["effects"])
        slack.is_down = False
        slack.faults["conversations.replies"].append("missing_scope")
        assert "pending" in effects_in(receipt(), "slack message")
        assert standing(receipt()) == READY

        lose_the_answer()
        slack.messages.pop()
        assert "pending" in effects_in(receipt(), "slack message")
        service.until(lambda: "reverted" in effects_in(receipt(), "slack message"), "the message to count as lost")
