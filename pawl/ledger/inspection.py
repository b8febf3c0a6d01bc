"""What can be learned of a database without changing it. Opening a ledger would migrate it."""

from dataclasses import dataclass

import psycopg
from psycopg.conninfo import conninfo_to_dict

from pawl.domain.errors import LedgerError, UsageError
from pawl.ledger.database import SCHEMA, Connection, first_line, settings_for

FACTS = """
    SELECT current_user AS role, current_database() AS name, pg_backend_pid() AS backend,
        current_setting('transaction_read_only')::boolean AS read_only,
        has_database_privilege(current_database(), 'CREATE') AS may_create_schema,
        (SELECT has_schema_privilege(oid, 'USAGE') AND has_schema_privilege(oid, 'CREATE')
            FROM pg_namespace WHERE nspname = %(schema)s) AS may_use_schema,
        ARRAY(SELECT tablename::text FROM pg_tables WHERE schemaname = %(schema)s) AS tables,
        EXISTS(SELECT FROM pg_tables WHERE schemaname = %(schema)s AND NOT pg_has_role(tableowner, 'USAGE')) AS foreign
"""


@dataclass(frozen=True)
class Inspection:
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


def inspect_database(url: str) -> Inspection:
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


def _inspect(connection: Connection) -> Inspection:
    with connection.transaction():
        connection.execute("SET LOCAL statement_timeout = '10s'")
        [facts] = connection.execute(FACTS, {"schema": SCHEMA}).fetchall()
        has_schema = facts["may_use_schema"] is not None
        may_migrate = facts["may_use_schema"] and not facts["foreign"] if has_schema else facts["may_create_schema"]
        readable = may_migrate and "migrations" in facts["tables"]
        rows = connection.execute(f"SELECT version FROM {SCHEMA}.migrations").fetchall() if readable else []
    return Inspection(
        major_version=connection.info.server_version // 10_000,
        role=facts["role"],
        name=facts["name"],
        read_only=facts["read_only"],
        pooled=facts["backend"] != connection.info.backend_pid,  # A pooler greets its clients with an id of its own.
        has_schema=has_schema,
        may_migrate=may_migrate,
        applied=frozenset(row["version"] for row in rows),
    )
