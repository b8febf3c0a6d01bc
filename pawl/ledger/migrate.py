"""Brings a database up to this release's schema."""

from collections.abc import Callable
from importlib.resources import files

from tenacity import RetryError, Retrying, retry_if_result, stop_after_delay, wait_fixed

from pawl.domain.errors import LedgerError
from pawl.ledger.database import SCHEMA, Connection, Database, durable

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
