"""Drills: practice incidents that take the same path as real ones, and are counted apart from them."""

from datetime import datetime

from pawl.domain.cases import RunKind
from pawl.domain.objects import Value
from pawl.domain.states import State
from pawl.ledger.database import Connection, Store, new_id, transactional
from pawl.ledger.outbox import end_pages

STILL_OPEN = "SELECT id FROM drills WHERE ends_at > now()"
INCIDENTS_OF_ENDED_DRILLS = "SELECT i.id FROM incidents i JOIN drills d ON d.id = i.drill WHERE d.ends_at <= now()"


class Drill(Value):
    id: str
    cluster: str
    namespace: str
    ends_at: datetime
    learns: bool
    stands_for: str | None
    """The namespace whose case memory it counts toward, if not its own."""
    is_open: bool

    @property
    def kind(self) -> RunKind:
        return RunKind.REHEARSAL if self.learns else RunKind.DRILL


class DrillGrade(Value):
    """The benchmark's grade of an agent's diagnosis in a drill."""

    agent: str
    cause: str | None
    confidence: float | None
    correct: bool


class Drills(Store):
    def register(
        self, cluster: str, namespace: str, seconds: float, learns: bool = False, stands_for: str | None = None
    ) -> str:
        """Opens a drill, and returns its id.

        It expires by itself, so that a drill whose process died cannot disguise a real incident.
        """
        drill = new_id("drill")
        self._database.rows(
            """INSERT INTO drills (id, cluster, namespace, ends_at, learns, stands_for)
               VALUES (%s, %s, %s, now() + %s * interval '1 second', %s, %s) ON CONFLICT DO NOTHING""",
            *(drill, cluster, namespace, seconds, learns, stands_for),
        )
        return drill

    def get(self, drill: str | None) -> Drill | None:
        query = "SELECT *, ends_at > now() AS is_open FROM drills WHERE id = %s"
        rows = self._database.rows(query, drill) if drill else []
        return Drill.model_validate(rows[0]) if rows else None

    def has_ended(self, drill: str | None) -> bool:
        """False for a drill that is still open, and for no drill at all."""
        found = self.get(drill)
        return found is not None and not found.is_open

    def kind_of(self, drill: str | None) -> RunKind:
        return found.kind if (found := self.get(drill)) else RunKind.REAL

    @transactional
    def open_in(self, db: Connection, cluster: str, namespace: str) -> str | None:
        return open_drill(db, cluster, namespace)

    def end(self, drill: str, problem: str | None) -> None:
        self._database.rows(
            "UPDATE drills SET problem = coalesce(%s, problem), ends_at = least(ends_at, now()) WHERE id = %s",
            *(problem, drill),
        )
        self.end_stale_pages()

    @transactional
    def end_stale_pages(self, db: Connection) -> None:
        """Ends the pages of drills that are over, except for a failed undo, which stops real writes too."""
        stale = f"state <> %s AND incident IN ({INCIDENTS_OF_ENDED_DRILLS})"
        end_pages(db, "its drill is over", stale, State.UNDO_FAILED)

    @transactional
    def calibrate(self, db: Connection, drill: str, record: DrillGrade) -> None:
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
