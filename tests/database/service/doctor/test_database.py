"""What `pawl doctor` says of a real PostgreSQL."""

import secrets
import shlex
from contextlib import closing

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from pawl.ledger.database import Database
from pawl.ledger.schema import migrate
from pawl.service.doctor.database import check_database


@pytest.fixture
def checked(monkeypatch):
    def check(url):
        monkeypatch.setenv("PAWL_DATABASE_URL", url)
        [only] = check_database()
        return only

    return check


@pytest.fixture
def admin(database_url):
    with psycopg.connect(database_url, autocommit=True) as connection:
        yield connection


def test_it_migrates_nothing_and_tells_each_age_of_schema(database_url, admin, checked):
    assert (checked(database_url).status, "is empty" in checked(database_url).detail) == ("ok", True)
    assert not admin.execute("SELECT 1 FROM pg_namespace WHERE nspname = 'pawl'").fetchall()
    with closing(Database(database_url)) as database:
        migrate(database)
    assert "has the current schema" in checked(database_url).detail
    admin.execute("DELETE FROM pawl.migrations WHERE version > 6")
    assert checked(database_url).status == "warning"
    admin.execute("DELETE FROM pawl.migrations WHERE version > 5")
    assert (checked(database_url).status, "cannot be upgraded" in checked(database_url).detail) == ("failed", True)
    admin.execute("INSERT INTO pawl.migrations VALUES (9999)")
    assert (checked(database_url).status, "newer Pawl" in checked(database_url).detail) == ("failed", True)


def test_a_role_without_rights_gets_the_grant_that_it_needs(database_url, admin, checked):
    role = f"guest_{secrets.token_hex(4)}"
    admin.execute(f"CREATE ROLE {role} LOGIN")
    try:
        url = make_conninfo(database_url, user=role)
        admin.execute(shlex.split(checked(url).commands[0])[-1])
        assert checked(url).status == "ok"
        admin.execute("CREATE SCHEMA pawl")
        assert checked(url).status == "failed"
    finally:
        admin.execute(f"DROP OWNED BY {role}; DROP ROLE {role}")


def test_a_read_only_server(database_url, checked):
    assert "read-only" in checked(make_conninfo(database_url, options="-c default_transaction_read_only=on")).detail


@pytest.mark.parametrize(
    "url", ["planted", "postgresql://me:pl@planted@127.0.0.1/pawl", "host=/nonexistent password=planted"]
)
def test_a_wrong_address_fails_without_its_password(checked, url):
    check = checked(url)
    assert (check.status, bool(check.fix), "planted" in repr(check)) == ("failed", True, False)


def test_its_own_server_is_not_started_nor_called_fine(checked, tmp_path, monkeypatch):
    monkeypatch.setenv("PAWL_HOME", str(tmp_path))
    assert (checked("").status, list(tmp_path.iterdir())) == ("unchecked", [])
