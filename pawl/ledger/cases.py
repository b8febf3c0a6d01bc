"""Case memory and calibration.

Case memory holds each occurrence, the cause that a person confirmed and the resolution that was verified.
Calibration holds each diagnosis, its confidence and whether it was right.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import TypeVar

from pawl.domain.cases import PastCases, PastIncident, RememberedCause, Resolution
from pawl.domain.objects import Value
from pawl.domain.plans import Cause
from pawl.domain.redaction import redact_text
from pawl.ledger.audit import EventKind, announce
from pawl.ledger.database import Connection, Store, document, durable, transactional

MAX_PRECEDENTS = 50
_KIND = "CASE WHEN d.id IS NULL THEN 'real' WHEN d.learns THEN 'rehearsal' ELSE 'drill' END"


def remember_verdict(
    db: Connection, incident: str, episode: int, confirmed: RememberedCause | None, refuted: RememberedCause | None
) -> None:
    """Stores the cause that a person confirmed or refuted for an episode.

    An earlier answer stays, unless this one replaces or contradicts it.
    """
    this, key = "incident = %s AND episode = %s AND teaches", [incident, episode]
    for row in db.execute(f"SELECT confirmed, refuted FROM occurrences WHERE {this} FOR UPDATE", key).fetchall():
        verdict = (
            confirmed or _unless_contradicted(row["confirmed"], refuted),
            refuted or _unless_contradicted(row["refuted"], confirmed),
        )
        db.execute(
            f"UPDATE occurrences SET confirmed = %s, refuted = %s WHERE {this}",
            [*(finding and document(finding) for finding in verdict), *key],
        )


def _unless_contradicted(stored: object, contrary: RememberedCause | None) -> RememberedCause | None:
    """The stored cause, unless the new answer says the opposite of the same object."""
    earlier = RememberedCause.model_validate(stored) if stored else None
    return None if earlier and contrary and earlier.ref == contrary.ref else earlier


class Cases(Store):
    def note(self, incident: str, symptoms: list[str]) -> None:
        """Counts the incident's present episode as an occurrence, once."""
        self._database.rows(
            f"""INSERT INTO occurrences (incident, episode, cluster, place, workload, kind, teaches, symptoms)
                SELECT i.id, episode, i.cluster, coalesce(d.stands_for, i.namespace), key, {_KIND},
                       coalesce(d.learns, NOT beside_drill), %s
                FROM incidents i LEFT JOIN drills d ON d.id = i.drill WHERE i.id = %s ON CONFLICT DO NOTHING""",
            document(symptoms),
            incident,
        )

    def count(self, incident: str) -> PastCases:
        """Counts the occurrences of the same case before the incident's present episode."""
        [row] = self._database.rows(
            """SELECT count(*) AS occurrences, count(*) FILTER (WHERE past.kind <> 'real') AS drills
               FROM incidents i JOIN occurrences this ON (this.incident, this.episode) = (i.id, i.episode)
               JOIN occurrences past USING (place, workload)
               WHERE i.id = %s AND past.cluster = i.cluster AND past.at < this.at""",
            incident,
        )
        return PastCases.model_validate(row)

    @durable
    def precedents(self, cluster: str, place: str) -> list[PastIncident]:
        """Past occurrences that have a marked cause or a verified resolution, newest first.

        Real incidents and rehearsals are limited separately, so that rehearsals push out nothing real.
        """
        with self._database.transaction() as db:
            rows = db.execute(
                """SELECT latest.* FROM (VALUES ('real'), ('rehearsal')) kinds (kind), LATERAL (
                   SELECT * FROM occurrences o WHERE cluster = %s AND place = %s AND teaches AND o.kind = kinds.kind
                   AND (confirmed IS NOT NULL OR refuted IS NOT NULL
                        OR EXISTS (SELECT 1 FROM resolutions r WHERE (r.incident, r.episode) = (o.incident, o.episode)))
                   ORDER BY at DESC LIMIT %s) latest ORDER BY at DESC""",
                [cluster, place, MAX_PRECEDENTS],
            ).fetchall()
            kept = db.execute(
                """SELECT r.*, t.previews FROM resolutions r JOIN transactions t ON t.id = r.transaction
                   WHERE r.incident = ANY(%s) ORDER BY t.opened_at""",
                [[row["incident"] for row in rows]],
            ).fetchall()
        resolutions: dict[tuple[str, int], list[Resolution]] = {}
        for each in kept:
            changes = [Resolution(change=change, held=each["held"]) for change in each["previews"]]
            resolutions.setdefault((each["incident"], each["episode"]), []).extend(changes)
        return [PastIncident(**row, resolutions=resolutions.get((row["incident"], row["episode"]), [])) for row in rows]


class DiagnosisRecord(Value):
    """The calibration record of one diagnosis: the cause that it named, its confidence, and whether it was right."""

    id: str
    at: datetime
    incident: str
    episode: int
    agent: str
    cause: str | None
    confidence: float | None
    finding: RememberedCause | None
    correct: bool | None
    marked_by: str | None
    measured: bool | None


Record = TypeVar("Record", bound=DiagnosisRecord)


def diagnosis_behind(causes: Sequence[Cause], diagnoses: Sequence[Record]) -> Record | None:
    """The latest of the diagnoses that named the first of these causes."""
    likeliest = [str(cause.ref) for cause in causes[:1]]
    return next((each for each in reversed(diagnoses) if each.cause in likeliest), None)


class DiagnosisCount(Value):
    """How many diagnoses share a confidence and a result."""

    drill: bool
    confidence: float
    right: bool | None
    marked: bool
    count: int


class Diagnoses(Store):
    def record(self, diagnosis: str, incident: str, first: Cause | None) -> None:
        """Stores a diagnosis, given its likeliest cause.

        A node that runs again, or a model's second opinion, replaces the record unless it has been marked or measured.
        """
        agent = "pawl, with a model" if first and first.by_model else "pawl"
        cause, confidence = (str(first.ref), first.confidence) if first else (None, None)
        finding = document(RememberedCause.of(first)) if first else None
        self._database.rows(
            """INSERT INTO calibration AS old (id, agent, cause, confidence, finding, incident, episode, drill)
               SELECT %s, %s, %s, %s, %s, id, episode, drill FROM incidents WHERE id = %s
               ON CONFLICT (id) DO UPDATE SET agent = excluded.agent, cause = excluded.cause,
                   confidence = excluded.confidence, finding = excluded.finding
               WHERE old.correct IS NULL AND old.measured IS NULL""",
            *(diagnosis, agent, cause, confidence, finding, incident),
        )

    def get(self, diagnosis: str) -> DiagnosisRecord | None:
        return next(iter(self._where("id = %s", diagnosis)), None)

    def of(self, incident: str) -> list[DiagnosisRecord]:
        return self._where("incident = %s", incident)

    @transactional
    def mark(
        self, db: Connection, diagnosis: DiagnosisRecord, right: bool, actor: str, true_cause: RememberedCause | None
    ) -> None:
        """Marks a diagnosis right or wrong, along with all others of its episode that named the same cause."""
        named = diagnosis.finding and diagnosis.finding.model_copy(update={"by": redact_text(actor)})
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

    def counts(self) -> list[DiagnosisCount]:
        """Counts Pawl's diagnoses by confidence and result.

        Where the benchmark's judge has graded a drill, that grade counts in place of Pawl's own records.
        """
        return self._database.load(
            DiagnosisCount,
            """SELECT c.drill IS NOT NULL OR i.beside_drill AS drill, confidence, coalesce(correct, measured) AS right,
                      correct IS NOT NULL AS marked, count(*)
               FROM forecasts c LEFT JOIN incidents i ON i.id = c.incident
               WHERE confidence IS NOT NULL AND agent LIKE 'pawl%%'
               AND NOT EXISTS (SELECT 1 FROM calibration judged WHERE judged.id = c.drill AND judged.id <> c.id)
               GROUP BY 1, 2, 3, 4""",
        )

    def _where(self, condition: str, *params: object) -> list[DiagnosisRecord]:
        query = f"SELECT * FROM calibration WHERE episode IS NOT NULL AND {condition} ORDER BY at"
        return self._database.load(DiagnosisRecord, query, *params)
