"""One calibration record for each diagnosis: the cause that was named, how surely, and whether it was so."""

from datetime import datetime

from pawl.domain.cases import Finding
from pawl.domain.objects import Value
from pawl.domain.plans import Cause
from pawl.domain.redaction import redact_text
from pawl.ledger.audit import EventKind, announce
from pawl.ledger.cases import remember_verdict
from pawl.ledger.database import Database, document, durable


class Diagnosis(Value):
    """The calibration record of one diagnosis: the cause that it named, its confidence, and whether it was right."""

    id: str
    at: datetime
    incident: str
    episode: int
    agent: str
    cause: str | None
    confidence: float | None
    finding: Finding | None
    correct: bool | None
    marked_by: str | None
    measured: bool | None


class Tally(Value):
    """How many diagnoses share a confidence and a result."""

    drill: bool
    confidence: float
    right: bool | None
    marked: bool
    count: int


class Diagnoses:
    def __init__(self, database: Database) -> None:
        self._database = database

    def record(self, diagnosis: str, incident: str, first: Cause | None) -> None:
        """Stores a diagnosis, given its likeliest cause.

        A node that runs again, or a model's second opinion, replaces the record unless it has been marked or measured.
        """
        agent = "pawl, with a model" if first and first.by_model else "pawl"
        said = (str(first.ref), first.confidence, document(Finding.of(first))) if first else (None, None, None)
        self._database.rows(
            """INSERT INTO calibration AS old (id, agent, cause, confidence, finding, incident, episode, drill)
               SELECT %s, %s, %s, %s, %s, id, episode, drill FROM incidents WHERE id = %s
               ON CONFLICT (id) DO UPDATE SET agent = excluded.agent, cause = excluded.cause,
                   confidence = excluded.confidence, finding = excluded.finding
               WHERE old.correct IS NULL AND old.measured IS NULL""",
            *(diagnosis, agent, *said, incident),
        )

    def get(self, diagnosis: str) -> Diagnosis | None:
        return next(iter(self._where("id = %s", diagnosis)), None)

    def of(self, incident: str) -> list[Diagnosis]:
        return self._where("incident = %s", incident)

    @durable
    def mark(self, diagnosis: Diagnosis, right: bool, actor: str, true_cause: Finding | None) -> None:
        """Marks a diagnosis right or wrong, along with all others of its episode that named the same cause."""
        named = diagnosis.finding and diagnosis.finding.model_copy(update={"by": redact_text(actor)})
        with self._database.transaction() as db:
            db.execute(
                """UPDATE calibration SET correct = %s, marked_by = %s
                   WHERE incident = %s AND episode = %s AND cause IS NOT DISTINCT FROM %s""",
                [right, redact_text(actor), diagnosis.incident, diagnosis.episode, diagnosis.cause],
            )
            verdict = (named, None) if right else (true_cause, named)
            remember_verdict(db, diagnosis.incident, diagnosis.episode, *verdict)
            instead = f"; it was {true_cause.ref}: {true_cause.summary}" if true_cause else ""
            event = EventKind.MARKED_RIGHT if right else EventKind.MARKED_WRONG
            announce(db, diagnosis.incident, diagnosis.id, event, (diagnosis.cause or "no cause") + instead, actor)

    def tallies(self) -> list[Tally]:
        """Counts Pawl's diagnoses by confidence and result.

        Where the benchmark's judge has graded a drill, that grade counts in place of Pawl's own records.
        """
        rows = self._database.rows(
            """SELECT c.drill IS NOT NULL OR i.beside_drill AS drill, confidence, coalesce(correct, measured) AS right,
                      correct IS NOT NULL AS marked, count(*)
               FROM forecasts c LEFT JOIN incidents i ON i.id = c.incident
               WHERE confidence IS NOT NULL AND agent LIKE 'pawl%%'
               AND NOT EXISTS (SELECT 1 FROM calibration judged WHERE judged.id = c.drill AND judged.id <> c.id)
               GROUP BY 1, 2, 3, 4"""
        )
        return [Tally.model_validate(row) for row in rows]

    def _where(self, condition: str, *params: object) -> list[Diagnosis]:
        query = f"SELECT * FROM calibration WHERE episode IS NOT NULL AND {condition} ORDER BY at"
        return [Diagnosis.model_validate(row) for row in self._database.rows(query, *params)]
