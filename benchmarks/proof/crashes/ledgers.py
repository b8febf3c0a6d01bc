"""A database for each episode, and what the benchmark reads from it."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import psycopg
from psycopg.conninfo import make_conninfo
from psycopg.rows import dict_row

from pawl.home import home
from pawl.ledger.embedded import EmbeddedServer

OPTIONS = "-c search_path=pawl -c statement_timeout=60s"


@dataclass(frozen=True)
class Checkpoint:
    run: str
    incident: str | None
    id: str


@contextmanager
def empty_ledger() -> Iterator[str]:
    server, name = EmbeddedServer(home()).start(), f"proof_{secrets.token_hex(6)}"
    rows(server, f"CREATE DATABASE {name}")
    try:
        yield make_conninfo(server, dbname=name)
    finally:
        rows(server, f"DROP DATABASE {name} WITH (FORCE)")


def rows(url: str, query: str, *params: object) -> list[dict[str, Any]]:
    """The query's rows. Empty for a table that a killed process had yet to create."""
    with psycopg.connect(url, row_factory=dict_row, autocommit=True, connect_timeout=10, options=OPTIONS) as db:
        try:
            cursor = db.execute(query, params)
        except psycopg.errors.UndefinedTable:
            return []
        return cursor.fetchall() if cursor.description else []


def last_checkpoint(url: str) -> Checkpoint | None:
    """The first run's last checkpoint, while that run is unfinished.

    The checkpoint of a run's input does not count, since it holds no progress yet.
    """
    found = rows(
        url,
        """SELECT runs.id AS run, incident, checkpoint_id AS id FROM runs JOIN checkpoints ON thread_id = runs.id
           WHERE ended_at IS NULL AND started_at = (SELECT min(started_at) FROM runs)
           AND metadata ->> 'source' <> 'input' ORDER BY checkpoint_id DESC LIMIT 1""",
    )
    return Checkpoint(**found[0]) if found else None


def was_resumed(url: str, checkpoint: Checkpoint) -> bool:
    """Whether the checkpoint's run ended, is the only one with an incident, and went on from this checkpoint."""
    runs = rows(url, "SELECT * FROM runs WHERE incident IS NOT NULL")
    if [run["id"] for run in runs] != [checkpoint.run] or runs[0]["ended_at"] is None:
        return False
    stored = rows(url, "SELECT * FROM checkpoints WHERE thread_id = %s ORDER BY checkpoint_id", checkpoint.run)
    by_id = {row["checkpoint_id"]: row for row in stored}
    step = stored[-1] if stored else None
    while step and step["checkpoint_id"] != checkpoint.id and step["metadata"]["source"] != "input":
        step = by_id.get(step["parent_checkpoint_id"])
    reached = step is not None and step["checkpoint_id"] == checkpoint.id
    return reached and checkpoint.incident in (None, runs[0]["incident"])
