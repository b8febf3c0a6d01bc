import json
import os
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime

import pytest
from langgraph.checkpoint.base import empty_checkpoint

from pawl.config.settings import Retention
from pawl.domain.alerts import Alert
from pawl.domain.errors import RefusedError, UsageError
from pawl.domain.forks import Steering
from pawl.domain.states import ProposalState
from pawl.ledger.database import Database
from pawl.ledger.forks import Fork
from pawl.ledger.ledger import Ledger
from pawl.orchestrator.checkpoints import open_checkpoints
from pawl.orchestrator.forks import thread_config
from pawl.service import maintenance
from tests.support.home import empty_database
from tests.support.past import CLUSTER, HELPED, opened, played, proposed

KEPT = ("audit", "incidents", "proposals", "transactions", "attempts", "calibration", "occurrences", "resolutions")


def with_evidence(ledger, incident, days_ago):
    for run in ledger.incidents.runs_of(incident):
        open_checkpoints(ledger.database).put(thread_config(run.id), empty_checkpoint(), {}, {})
    ledger.charts.sample(incident, 2)
    ago = f"now() - interval '{days_ago} days'"
    ledger.database.rows(f"UPDATE incidents SET updated_at = {ago} WHERE id = %s", incident)
    ledger.database.rows(f"UPDATE runs SET ended_at = {ago} WHERE incident = %s AND ended_at IS NOT NULL", incident)
    return incident


def what_remains(ledger, incident):
    threads = "SELECT 1 FROM checkpoints JOIN runs ON runs.id = thread_id WHERE incident = %s"
    return bool(ledger.database.rows(threads, incident)), bool(ledger.charts.severities(incident))


def rows_of(database, tables):
    return {t: sorted(row["text"] for row in database.rows(f"SELECT t::text AS text FROM {t} t")) for t in tables}


def test_checkpoints_and_evidence_go_on_schedule_and_the_record_stays(ledger):
    young, middling, old = (with_evidence(ledger, played(ledger, HELPED).id, days) for days in (29, 31, 91))
    counts = {table: len(rows) for table, rows in rows_of(ledger.database, KEPT).items()}

    assert not maintenance.prune_a_batch(ledger, Retention(), "another cluster")
    assert maintenance.prune(ledger, Retention()) == maintenance.Pruned(runs=2, incidents=1)

    assert [what_remains(ledger, each) for each in (young, middling, old)] == [
        (True, True),
        (False, True),
        (False, False),
    ]
    assert all(counts.values())
    assert {table: len(rows) for table, rows in rows_of(ledger.database, KEPT).items()} == counts


def test_nothing_is_pruned_that_is_still_needed(ledger):
    unfinished = with_evidence(ledger, opened(ledger)[1].id, 400)
    forked, calling, stuck = (with_evidence(ledger, played(ledger, HELPED).id, 400) for _ in range(3))
    [run] = ledger.incidents.runs_of(forked)
    fork = Fork(
        id="inc-2", run="run-2", parent=forked, parent_run=run.id, checkpoint="c", edit=Steering(), made_by="ada"
    )
    ledger.branches.add(fork)
    ledger.pages.escalate(calling, "episode 1", "nobody has answered")
    ledger.database.rows("UPDATE transactions SET state = 'open' WHERE incident = %s", stuck)

    assert not maintenance.prune(ledger, Retention())
    assert {what_remains(ledger, each) for each in (unfinished, forked, calling, stuck)} == {(True, True)}


def test_an_old_alert_is_pruned_only_once_it_has_been_read(ledger):
    alerts = [Alert(status="firing", labels={"n": n}, annotations={}, starts_at=datetime.now(UTC)) for n in "ab"]
    ledger.alerts.store(CLUSTER, alerts, "sender", 10)
    ledger.alerts.ignore([ledger.alerts.untriaged(CLUSTER, 1)[0].id], "it names no namespace")
    ledger.database.rows("UPDATE alerts SET received_at = now() - interval '91 days'")

    assert (maintenance.prune(ledger, Retention()).alerts, ledger.alerts.backlog(CLUSTER)) == (1, 1)


def pawl_db(url, *arguments):
    command, environment = [sys.executable, "-m", "pawl", "db", *map(str, arguments)], {"PAWL_DATABASE_URL": url}
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=300)


def test_a_backup_restores_every_row_but_no_approval(ledger, database_url, tmp_path):
    with_evidence(ledger, played(ledger, HELPED).id, 0)
    waiting, approved = (proposed(ledger, opened(ledger, key)[0]) for key in "ab")
    ledger.proposals.decide(approved.id, ProposalState.APPROVED, "ada")
    file = tmp_path / "ledger.dump"
    assert json.loads(pawl_db(database_url, "backup", file, "--json").stdout)["open_transactions"] == []
    assert (file.stat().st_mode & 0o777, list(tmp_path.iterdir())) == (0o600, [file])

    with empty_database() as url, closing(Database(url)) as database:
        Ledger(database)
        assert pawl_db(url, "restore", file).returncode == 0
        restored = Ledger(database)
        tables = {
            row["tablename"] for row in database.rows("SELECT tablename FROM pg_tables WHERE schemaname = 'pawl'")
        }
        before, after = rows_of(ledger.database, tables), rows_of(database, tables)
        assert {table for table in tables if before[table] != after[table]} == {"audit", "outbox", "halts", "proposals"}
        assert set(before["audit"]) < set(after["audit"])
        assert [restored.proposals.get(each.id).state for each in (waiting, approved)] == ["pending", "superseded"]
        assert restored.halts.over(CLUSTER, "cluster")


def test_a_backup_waits_for_a_verdict_so_that_a_restore_undoes_no_kept_change(
    ledger, lock, record, database_url, tmp_path, monkeypatch
):
    monkeypatch.setenv("PAWL_DATABASE_URL", database_url)
    awaited = []

    def keep(transaction):
        awaited.append(transaction)
        ledger.transactions.update(lock, record.model_copy(update={"result": HELPED}))

    assert (maintenance.back_up(tmp_path / "kept", keep), awaited) == ([], [record.id])
    ledger.transactions.update(lock, record)
    lock.release()
    assert (maintenance.back_up(tmp_path / "abandoned", keep), awaited) == ([record.id], [record.id])


def test_neither_a_backup_nor_a_restore_overwrites_anything(ledger, database_url, tmp_path, monkeypatch):
    incident, file = played(ledger, HELPED), tmp_path / "ledger.dump"
    monkeypatch.setenv("PAWL_DATABASE_URL", database_url)
    maintenance.back_up(file, print)
    with pytest.raises(UsageError, match="exists"):
        maintenance.back_up(file, print)
    with pytest.raises(RefusedError, match="empty"):
        maintenance.restore(file, "ada")
    assert ledger.incidents.get(incident.id)

    file.write_bytes(file.read_bytes()[:-2_000])
    with empty_database() as url, closing(Database(url)) as database:
        assert "pg_restore failed" in pawl_db(url, "restore", file).stderr
        assert database.rows("SELECT 1 FROM pg_tables WHERE schemaname = 'pawl'") == []


def test_news_of_one_cluster_reaches_only_its_own_destinations(ledger):
    for cluster in ("east", "west"):
        ledger.outbox.subscribe(cluster, cluster)
    ledger.audit.tell(None, "watcher", "blind", cluster="east")
    ledger.halts.stop_everything("ada", "the red button")
    ledger.outbox.distribute()
    assert [ledger.outbox.undelivered(cluster)[0] for cluster in ("east", "west")] == [2, 1]
