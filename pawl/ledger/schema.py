"""Migrates a database to this release's schema, and inspects one without changing it."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.resources import files

import psycopg
from psycopg.conninfo import conninfo_to_dict
from tenacity import RetryError, Retrying, retry_if_result, stop_after_delay, wait_fixed

from pawl.domain.errors import LedgerError, UsageError
from pawl.ledger.database import SCHEMA, Connection, Database, durable, first_line, settings_for

SETUP_LOCK = 0x7061776C


def migrations() -> dict[int, str]:
    """The SQL scripts, by the schema version that each produces. The first creates the oldest supported schema."""
    scripts = [
        script for script in files("pawl.ledger").joinpath("migrations").iterdir() if script.name.endswith(".sql")
    ]
    return dict(sorted((int(script.name.partition("_")[0]), script.read_text("utf-8")) for script in scripts))


def migrate(database: Database) -> None:
    exclusively(database, _apply_missing)


@durable
def exclusively(database: Database, set_up: Callable[[Connection], None]) -> None:
    """Runs `set_up` in one process at a time."""
    with database.pool.connection() as connection:
        # Waiting inside the server would deadlock with the holder's CREATE INDEX CONCURRENTLY.
        polling = Retrying(retry=retry_if_result(lambda got: not got), stop=stop_after_delay(60), wait=wait_fixed(0.05))
        try:
            polling(lambda: connection.execute("SELECT 1 WHERE pg_try_advisory_lock(%s)", [SETUP_LOCK]).fetchone())
        except RetryError as error:
            raise LedgerError("another process has been migrating the database for a minute") from error
        try:
            set_up(connection)
        finally:
            connection.execute("SELECT pg_advisory_unlock(%s)", [SETUP_LOCK])


def _apply_missing(connection: Connection) -> None:
    with connection.transaction():
        if not connection.execute("SELECT 1 FROM pg_namespace WHERE nspname = %s", [SCHEMA]).fetchone():
            connection.execute(f"CREATE SCHEMA {SCHEMA}")
        connection.execute("CREATE TABLE IF NOT EXISTS migrations (version integer PRIMARY KEY)")
        applied = {row["version"] for row in connection.execute("SELECT version FROM migrations")}
        known, current = migrations(), max(applied, default=0)
        if current > max(known):
            raise LedgerError(f"the database has schema version {current}, from a newer Pawl: upgrade this one")
        if 0 < current < min(known):
            raise LedgerError(
                f"the database has schema version {current}, from before Pawl's first release, and cannot be upgraded: "
                "point PAWL_DATABASE_URL at an empty database, or PAWL_HOME at a new directory"
            )
        for version in sorted(set(known) - applied):
            connection.execute(known[version])
            connection.execute("INSERT INTO migrations VALUES (%s)", [version])


FACTS_QUERY = """
    SELECT current_user AS role, current_database() AS name, pg_backend_pid() AS backend,
        current_setting('transaction_read_only')::boolean AS read_only,
        has_database_privilege(current_database(), 'CREATE') AS may_create_schema,
        (SELECT has_schema_privilege(oid, 'USAGE') AND has_schema_privilege(oid, 'CREATE')
            FROM pg_namespace WHERE nspname = %(schema)s) AS may_use_schema,
        ARRAY(SELECT tablename::text FROM pg_tables WHERE schemaname = %(schema)s) AS tables,
        EXISTS(SELECT FROM pg_tables WHERE schemaname = %(schema)s AND NOT pg_has_role(tableowner, 'USAGE')) AS foreign
"""


@dataclass(frozen=True)
class DatabaseFacts:
    """Facts about a database, read without changing it. Opening a `Ledger` would migrate it."""

    major_version: int
    role: str
    name: str
    read_only: bool
    pooled: bool
    has_schema: bool
    may_migrate: bool
    applied: frozenset[int]
    """The migrations, if this role may see them."""


def inspect_database(url: str) -> DatabaseFacts:
    try:
        if "@" in str(conninfo_to_dict(url).get("host", "")).lstrip("@"):
            # The library would quote the rest of the password as the host's name.
            raise UsageError("the password in PAWL_DATABASE_URL holds an @, which has to be written as %40")
        with psycopg.connect(url, **settings_for(url)) as connection:
            return _inspect(connection)
    except psycopg.errors.InsufficientPrivilege as error:
        raise LedgerError(f"PostgreSQL refused: {first_line(error)}") from error
    except psycopg.ProgrammingError as error:
        raise UsageError("PAWL_DATABASE_URL is not a PostgreSQL connection string") from error
    except psycopg.Error as error:
        raise LedgerError(f"cannot reach PostgreSQL: {first_line(error)}") from error


def _inspect(connection: Connection) -> DatabaseFacts:
    with connection.transaction():
        connection.execute("SET LOCAL statement_timeout = '10s'")
        [facts] = connection.execute(FACTS_QUERY, {"schema": SCHEMA}).fetchall()
        has_schema = facts["may_use_schema"] is not None
        may_migrate = facts["may_use_schema"] and not facts["foreign"] if has_schema else facts["may_create_schema"]
        readable = may_migrate and "migrations" in facts["tables"]
        rows = connection.execute(f"SELECT version FROM {SCHEMA}.migrations").fetchall() if readable else []
    return DatabaseFacts(
        major_version=connection.info.server_version // 10_000,
        role=facts["role"],
        name=facts["name"],
        read_only=facts["read_only"],
        pooled=facts["backend"] != connection.info.backend_pid,  # A pooler greets its clients with an id of its own.
        has_schema=has_schema,
        may_migrate=may_migrate,
        applied=frozenset(row["version"] for row in rows),
    )
