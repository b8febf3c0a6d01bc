"""Backs up and restores the ledger with PostgreSQL's own programs."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from pawl.domain.errors import LedgerError, RefusedError, UsageError
from pawl.ledger.database import SCHEMA, Database, first_line
from pawl.ledger.embedded import programs_for

PROGRAM_TIMEOUT = 3_600
PORTABLE = ("--no-owner", "--no-privileges")
SIGNATURE = b"PGDMP"
QUIET_MOMENT_TIMEOUT = 900
"""Seconds to wait for a moment at which no change is being judged."""
QUIET_MOMENT_POLL_INTERVAL = 0.25
_OPEN = """SELECT t.id, EXISTS (SELECT 1 FROM locks l WHERE (l.cluster, l.scope) = (t.cluster, t.scope)
                                AND holder IS NOT NULL AND expires_at > now()) AS at_work
           FROM transactions t WHERE state = 'open' ORDER BY opened_at"""


def dump(url: str, path: Path, waiting: Callable[[str], None]) -> list[str]:
    """Writes a consistent backup while Pawl runs. The file appears whole or not at all, and only its owner can read it.

    Returns the transactions that dead processes had left open in it.
    """
    if path.exists():
        raise UsageError(f"{path} exists, and a backup overwrites nothing")
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".pawl-backup-") as scratch:
            partial = Path(scratch) / "ledger"
            partial.touch(mode=0o600)
            with _quiet_moment(url, waiting) as (snapshot, left_open):
                options = f"--schema={SCHEMA}", "--strict-names", f"--snapshot={snapshot}", f"--file={partial}"
                _run(url, "pg_dump", "--format=custom", *options)
                partial.rename(path)
            return left_open
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from error
    except psycopg.Error as error:
        raise LedgerError(f"PostgreSQL failed: {first_line(error)}") from error


@contextmanager
def _quiet_moment(url: str, waiting: Callable[[str], None]) -> Iterator[tuple[str, list[str]]]:
    """Waits until no live process has a transaction open, and exports a PostgreSQL snapshot of that moment.

    After a restore, open transactions are undone, so a backup must not catch a change that may yet be kept.
    """
    give_up_at, reported = time.monotonic() + QUIET_MOMENT_TIMEOUT, ""
    with closing(Database(url, 1)) as database:
        while True:
            with database.transaction() as db:
                db.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
                db.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
                rows = db.execute(_OPEN).fetchall()
                if not (at_work := [row["id"] for row in rows if row["at_work"]]):
                    [exported] = db.execute("SELECT pg_export_snapshot() AS id").fetchall()
                    yield exported["id"], [row["id"] for row in rows]
                    return
            if time.monotonic() > give_up_at:
                raise RefusedError(
                    f"some change has been open for {QUIET_MOMENT_TIMEOUT} s, now {at_work[0]}: try again later"
                )
            if at_work[0] != reported:
                waiting(reported := at_work[0])
            time.sleep(QUIET_MOMENT_POLL_INTERVAL)


def restore(url: str, path: Path) -> None:
    """Restores a backup, all or nothing. It refuses a database that holds data."""
    try:
        with path.open("rb") as file:
            if file.read(len(SIGNATURE)) != SIGNATURE:
                raise UsageError(f"{path} is not a backup that `pawl db backup` wrote")
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    with closing(Database(url, 1)) as database:
        _drop_if_unused(database)
    _run(url, "pg_restore", "--single-transaction", str(path.absolute()))


def _drop_if_unused(database: Database) -> None:
    """Drops the schema if it holds no data. Any command creates an empty one, so it may well exist."""
    tables = database.rows("SELECT tablename AS name FROM pg_tables WHERE schemaname = %s", SCHEMA)
    for name in {table["name"] for table in tables} - {"identity", "migrations", "checkpoint_migrations", "locks"}:
        if database.rows(f'SELECT 1 FROM "{name}" LIMIT 1'):
            raise RefusedError("this database holds a ledger, or a service uses it: restore into an empty one")
    database.rows(f"DROP SCHEMA IF EXISTS {SCHEMA} CASCADE")


def _run(url: str, program: str, *arguments: str) -> None:
    with closing(Database(url, 1)) as database:
        version = int(database.rows("SHOW server_version_num")[0]["server_version_num"]) // 10_000
    settings = conninfo_to_dict(url)
    # Anyone on the machine can read a command line.
    password = {"PGPASSWORD": str(settings.pop("password"))} if "password" in settings else {}
    target = make_conninfo(**{name: str(value) for name, value in settings.items()})
    command = [str(programs_for(str(version), program) / program), f"--dbname={target}", "--no-password", *PORTABLE]
    try:
        done = subprocess.run(
            [*command, *arguments],
            env=os.environ | password,
            capture_output=True,
            text=True,
            timeout=PROGRAM_TIMEOUT,
            check=False,
        )
    except subprocess.TimeoutExpired as error:
        raise LedgerError(f"{program} did not finish within {PROGRAM_TIMEOUT} s") from error
    if done.returncode:
        raise LedgerError(f"{program} failed: {' '.join(done.stderr.split())[:500]}")
