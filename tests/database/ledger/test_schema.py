from contextlib import closing
from contextvars import copy_context

import psycopg
import pytest

from pawl.domain.errors import LedgerError
from pawl.ledger import schema
from pawl.ledger.database import OUTAGE_PATIENCE, Database, durable, settings_for
from pawl.ledger.ledger import Ledger
from pawl.orchestrator.checkpoints import open_checkpoints
from tests.support import stored
from tests.support.home import empty_database
from tests.support.pawl import Pawl

SCHEMA = (
    """SELECT table_name, column_name, data_type, is_nullable, column_default FROM information_schema.columns
       WHERE table_schema = 'pawl' ORDER BY table_name, ordinal_position""",
    "SELECT indexdef FROM pg_indexes WHERE schemaname = 'pawl' ORDER BY 1",
    "SELECT version FROM migrations ORDER BY 1",
)


def test_first_starts_at_once_make_one_ledger(database_url, race):
    def start():
        with closing(Database(database_url)) as database:
            ledger = Ledger(database)
            open_checkpoints(database)
            return ledger.id, len(database.rows("SELECT * FROM identity"))

    first, *others = race(*[start] * 4)
    assert (first[1], others) == (1, [first] * 3)


def test_a_newer_schema_is_refused(ledger):
    ledger.database.rows("INSERT INTO migrations VALUES (9999)")
    with pytest.raises(LedgerError, match="newer Pawl"):
        Ledger(ledger.database)


def test_a_schema_from_before_the_first_release_is_refused_and_left_alone(ledger):
    ledger.database.rows("DELETE FROM migrations WHERE version > 5")
    with pytest.raises(LedgerError, match="schema version 5, from before Pawl's first release"):
        Ledger(ledger.database)
    assert ledger.database.rows("SELECT max(version) FROM migrations") == [{"max": 5}]


@pytest.mark.parametrize("path", sorted(stored.DIRECTORY.glob("*.sql.gz")), ids=lambda path: path.name)
def test_a_stored_database_ends_up_with_the_schema_of_a_new_one(ledger, path, tmp_path):
    with empty_database() as url, closing(Database(url)) as database:
        stored.load(path, Pawl(tmp_path, "/nonexistent", url, "default"))
        assert Ledger(database).proposals.pending()
        open_checkpoints(ledger.database)
        assert [database.rows(query) for query in SCHEMA] == [ledger.database.rows(query) for query in SCHEMA]


def test_a_migration_with_an_injected_failure_leaves_nothing_behind(ledger, monkeypatch):
    known = schema.migrations()
    monkeypatch.setattr(schema, "migrations", lambda: known | {9999: "CREATE TABLE half (a int); SELECT 1 / 0"})
    with pytest.raises(LedgerError, match="division by zero"):
        Ledger(ledger.database)
    assert ledger.database.rows("SELECT to_regclass('half') AS found") == [{"found": None}]
    assert len(ledger.database.rows("SELECT * FROM migrations")) == max(known)


def test_a_session_that_ended_while_the_process_was_paused_gets_a_second_try_however_impatient(ledger):
    mishaps = [psycopg.errors.IdleInTransactionSessionTimeout()]

    @durable
    def read():
        if mishaps:
            raise mishaps.pop()
        return ledger.halts.all()

    impatient = copy_context()
    impatient.run(OUTAGE_PATIENCE.set, 0)
    assert impatient.run(read) == []


def test_the_url_may_say_how_long_to_wait_for_a_connection():
    urls = ("postgresql://db/pawl", "postgresql://db/pawl?connect_timeout=20")
    assert [int(settings_for(url)["connect_timeout"]) for url in urls] == [5, 20]


def test_a_dropped_connection_is_replaced(ledger):
    [before] = ledger.database.rows("SELECT pg_backend_pid() AS pid")
    with closing(Database(ledger.database.pool.conninfo)) as other:
        assert other.rows("SELECT pg_terminate_backend(%s, 25000) AS ended", before["pid"]) == [{"ended": True}]
    assert ledger.halts.all() == []


def test_what_the_last_release_left_unfinished_comes_through_the_migrations_whole(database_url, tmp_path):
    old = Pawl(tmp_path, "/nonexistent", database_url, "default")
    places = stored.load(stored.DIRECTORY / "schema-6.sql.gz", old)
    old.sql("INSERT INTO halts VALUES ('stored', 'cluster', 'pawl', 'an undo failed')")
    old.sql("INSERT INTO snoozes VALUES ('*', 'shop', NULL, NULL, '{}', 'ada', 'on it', now() + interval '1 hour')")
    tables = ("checkpoints", "checkpoint_blobs", "checkpoint_writes", "transactions", "proposals", "halts", "snoozes")
    before = {table: old.sql(f"SELECT * FROM {table} t ORDER BY t::text") for table in tables}
    [written] = old.sql("SELECT j.* FROM journal j JOIN transactions t ON t.id = transaction WHERE t.state = 'open'")

    with closing(Database(database_url)) as database:
        ledger = Ledger(database)
        assert {table: old.sql(f"SELECT * FROM {table} t ORDER BY t::text") for table in tables} == before
        [record], [waiting] = ledger.transactions.unsettled(), ledger.proposals.pending()
        [entry] = ledger.journal.of(record.id)
        assert ([change.new for change in entry.inverse], entry.id, entry.managed_fields) == ([7001], written["id"], [])
        assert waiting.namespace == places["waiting"]
        assert open_checkpoints(database).get_tuple({"configurable": {"thread_id": waiting.run}})
        assert ledger.halts.over("stored", "cluster")
        assert ledger.snoozes.within("stored", "shop")
