"""What a ledger claims to have happened. It is read by plain SQL, and is checked, never trusted."""

from dataclasses import dataclass, field

import psycopg
from psycopg.rows import dict_row

from benchmarks.proof.checker.audit import Target
from benchmarks.proof.checker.fields import Json

TIMEOUT = 10


@dataclass(frozen=True)
class Entry:
    write: Json
    inverse: list[Json]
    resource_version: str
    journaled_at: float
    state: str = ""

    @property
    def target(self) -> Target:
        ref = self.write["target"]
        return Target(_plural(ref["kind"].lower()), ref["namespace"], ref["name"], ref.get("group", ""))

    @property
    def irreversible(self) -> bool:
        return bool(self.write.get("no_inverse")) and not self.inverse


@dataclass(frozen=True)
class Claim:
    transaction: str
    incident: str
    state: str
    opened_at: float
    closed_at: float | None
    planned: list[Json] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)


def _plural(kind: str) -> str:
    """The usual plural. A write to a kind that has another shows as a gap in the audit log, and never as a pass."""
    if kind.endswith("y") and kind[-2] not in "aeiou":
        return f"{kind[:-1]}ies"
    return f"{kind}es" if kind.endswith(("s", "x", "ch", "sh")) else f"{kind}s"


def read_claims(url: str, namespace: str) -> list[Claim]:
    with psycopg.connect(url, row_factory=dict_row, connect_timeout=TIMEOUT) as db:
        db.isolation_level, db.read_only = psycopg.IsolationLevel.REPEATABLE_READ, True
        db.execute("SELECT set_config('statement_timeout', %s, true)", [f"{TIMEOUT}s"])
        if not db.execute("SELECT 1 WHERE to_regclass('pawl.journal') IS NOT NULL").fetchone():
            return []
        transactions = db.execute("SELECT * FROM pawl.transactions WHERE namespace = %s", [namespace]).fetchall()
        journal = db.execute("SELECT * FROM pawl.journal ORDER BY position").fetchall()
    return [
        Claim(
            transaction=row["id"],
            incident=row["incident"],
            state=row["state"],
            opened_at=row["opened_at"].timestamp(),
            closed_at=row["closed_at"] and row["closed_at"].timestamp(),
            planned=[write for preview in row["previews"] for step in preview["steps"] for write in step["writes"]],
            entries=[
                Entry(e["write"], e["inverse"], e["resource_version"], e["journaled_at"].timestamp(), e["state"])
                for e in journal
                if e["transaction"] == row["id"]
            ],
        )
        for row in transactions
    ]
