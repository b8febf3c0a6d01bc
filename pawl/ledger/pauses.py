"""Runs that a person holds between two nodes. A pause lapses, so that a forgotten one cannot hide an incident."""

from datetime import UTC, datetime

from pawl.domain.objects import Value
from pawl.domain.redaction import redact_text
from pawl.ledger.audit import EventKind, announce
from pawl.ledger.database import Connection, Database, durable

PAUSE_LASTS = 3_600
_IN_FORCE = "SELECT p.*, r.incident FROM pauses p JOIN runs r ON r.id = p.run WHERE until > now() AND ended_at IS NULL"


class Pause(Value):
    """A person's hold on a run between two nodes. It expires, so that a forgotten one cannot hide an incident."""

    run: str
    incident: str
    actor: str
    until: datetime

    def __str__(self) -> str:
        return f"paused by {self.actor} until {self.until.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def pause(db: Connection, run: str, actor: str) -> None:
    was_paused = db.execute(f"{_IN_FORCE} AND run = %s", [run]).rowcount
    db.execute(
        """INSERT INTO pauses VALUES (%s, %s, now() + %s * interval '1 second')
           ON CONFLICT (run) DO UPDATE SET actor = excluded.actor, until = excluded.until""",
        [run, redact_text(actor), PAUSE_LASTS],
    )
    for row in [] if was_paused else db.execute(f"{_IN_FORCE} AND run = %s", [run]).fetchall():
        announce(db, row["incident"], row["incident"], EventKind.PAUSED, str(Pause.model_validate(row)), actor)


class Pauses:
    def __init__(self, database: Database) -> None:
        self._database = database

    @durable
    def begin(self, run: str, actor: str) -> None:
        """Pauses a run, or extends its pause."""
        with self._database.transaction() as db:
            pause(db, run, actor)

    @durable
    def end(self, run: str, actor: str) -> None:
        with self._database.transaction() as db:
            for row in db.execute(f"{_IN_FORCE} AND run = %s FOR UPDATE OF p", [run]).fetchall():
                announce(db, row["incident"], row["incident"], EventKind.CONTINUED, "", actor)
            db.execute("DELETE FROM pauses WHERE run = %s", [run])

    def of(self, run: str) -> Pause | None:
        return next(map(Pause.model_validate, self._database.rows(f"{_IN_FORCE} AND run = %s", run)), None)

    def all(self) -> list[Pause]:
        return list(map(Pause.model_validate, self._database.rows(f"{_IN_FORCE} ORDER BY until")))
