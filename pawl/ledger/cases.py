"""Case memory: each occurrence, the cause that a person confirmed, and the resolution that was verified."""

from pawl.domain.cases import Finding, PastCases, Precedent, Resolution
from pawl.ledger.database import Connection, Database, document, durable

MAX_PRECEDENTS = 50
_KIND = "CASE WHEN d.id IS NULL THEN 'real' WHEN d.learns THEN 'rehearsal' ELSE 'drill' END"


def remember_verdict(
    db: Connection, incident: str, episode: int, confirmed: Finding | None, refuted: Finding | None
) -> None:
    """Stores the cause that a person confirmed or refuted for an episode.

    An earlier answer stays, unless this one replaces or contradicts it.
    """
    this, key = "incident = %s AND episode = %s AND teaches", [incident, episode]
    for row in db.execute(f"SELECT confirmed, refuted FROM occurrences WHERE {this} FOR UPDATE", key).fetchall():
        verdict = confirmed or _unless(row["confirmed"], refuted), refuted or _unless(row["refuted"], confirmed)
        db.execute(
            f"UPDATE occurrences SET confirmed = %s, refuted = %s WHERE {this}",
            [*(finding and document(finding) for finding in verdict), *key],
        )


def _unless(stored: object, contrary: Finding | None) -> Finding | None:
    earlier = Finding.model_validate(stored) if stored else None
    return None if earlier and contrary and earlier.ref == contrary.ref else earlier


class Cases:
    def __init__(self, database: Database) -> None:
        self._database = database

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
    def precedents(self, cluster: str, place: str) -> list[Precedent]:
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
        return [Precedent(**row, resolutions=resolutions.get((row["incident"], row["episode"]), [])) for row in rows]
