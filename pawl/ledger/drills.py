"""Drills, which walk the whole path and are kept apart from real incidents."""

from pawl.domain.objects import Value
from pawl.ledger.database import Connection, Database, durable, new_id


class Calibration(Value):
    agent: str
    cause: str | None
    confidence: float | None
    correct: bool


class Drills:
    def __init__(self, database: Database) -> None:
        self._database = database

    def register(self, cluster: str, namespace: str, seconds: float) -> str:
        """It lapses by itself, so that a drill whose process died cannot disguise a real incident."""
        drill = new_id("drill")
        self._database.rows(
            """INSERT INTO drills (id, cluster, namespace, ends_at)
               VALUES (%s, %s, %s, now() + %s * interval '1 second') ON CONFLICT DO NOTHING""",
            *(drill, cluster, namespace, seconds),
        )
        return drill

    def end(self, drill: str, problem: str) -> None:
        self._database.rows(
            "UPDATE drills SET problem = %s, ends_at = least(ends_at, now()) WHERE id = %s", problem, drill
        )

    @durable
    def calibrate(self, drill: str, record: Calibration) -> None:
        with self._database.transaction() as db:
            db.execute(
                """INSERT INTO calibration (id, drill, incident, agent, cause, confidence, correct)
                   VALUES (%(drill)s, %(drill)s,
                           (SELECT id FROM incidents WHERE drill = %(drill)s ORDER BY opened_at DESC LIMIT 1),
                           %(agent)s, %(cause)s, %(confidence)s, %(correct)s) ON CONFLICT DO NOTHING""",
                {"drill": drill, **dict(record)},
            )


def open_drill(db: Connection, cluster: str, namespace: str) -> str | None:
    found = db.execute(
        "SELECT id FROM drills WHERE cluster = %s AND namespace = %s AND ends_at > now() ORDER BY started_at DESC",
        [cluster, namespace],
    ).fetchone()
    return str(found["id"]) if found else None
