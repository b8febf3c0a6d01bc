"""The append-only record of each incident's episodes, and the running measurement of their impact."""

from collections import defaultdict
from datetime import datetime

from pawl.domain.episodes import Diagnosis, Edit, Ending, Entry, Episode, Opening
from pawl.domain.impact import Effect, Impact
from pawl.ledger.audit import EventKind, announce
from pawl.ledger.database import Connection, Store, document, transactional

FIELD_OF_KIND = {
    Opening.__name__: "openings",
    Diagnosis.__name__: "diagnoses",
    Edit.__name__: "edits",
    Ending.__name__: "endings",
}
"""The field of an `Episode` that holds each kind of entry."""
ANNOUNCE_IMPACT_EVERY = 60
"""The fewest seconds between two notices of impact, so that a fluctuating error rate floods nobody."""


def episodes_of(db: Connection, incident: str) -> list[Episode]:
    """The incident's episodes, oldest first. The last is the present one, even if it has no entry yet."""
    [present] = db.execute("SELECT episode FROM incidents WHERE id = %s", [incident]).fetchall()
    entries: dict[int, dict[str, list[object]]] = defaultdict(lambda: defaultdict(list))
    for row in db.execute("SELECT * FROM episode_entries WHERE incident = %s ORDER BY at, id", [incident]):
        entries[row["episode"]][FIELD_OF_KIND[row["kind"]]].append({**row["content"], "at": row["at"]})
    return [Episode.model_validate({"number": n, **entries[n]}) for n in sorted({*entries, present["episode"]})]


def add_entries(db: Connection, incident: str, *entries: Entry) -> None:
    """Adds to the present episode those entries that say something new."""
    db.execute("SELECT 1 FROM incidents WHERE id = %s FOR NO KEY UPDATE", [incident])
    episode = episodes_of(db, incident)[-1]
    for entry in filter(episode.lacks, entries):
        db.execute(
            "INSERT INTO episode_entries (incident, episode, kind, content) VALUES (%s, %s, %s, %s)",
            [incident, episode.number, type(entry).__name__, document(entry)],
        )


class Episodes(Store):
    @transactional
    def of(self, db: Connection, incident: str) -> list[Episode]:
        return episodes_of(db, incident)

    @transactional
    def add(self, db: Connection, incident: str, *entries: Entry) -> None:
        add_entries(db, incident, *entries)

    @transactional
    def measure(self, db: Connection, incident: str, effect: Effect, onset: datetime | None) -> None:
        """Stores the present impact, and announces it if it has changed notably."""
        [row] = db.execute(
            """SELECT impact, now() AS now, greatest(least(%s, now()),
                   (SELECT max(at) FROM episode_entries WHERE incident = i.id AND kind = %s)) AS since,
                   EXISTS (SELECT 1 FROM audit WHERE incident = i.id AND event = %s
                           AND at > now() - %s * interval '1 second') AS announced_lately
               FROM incidents i WHERE id = %s FOR NO KEY UPDATE""",
            [onset, Ending.__name__, EventKind.IMPACT_CHANGED, ANNOUNCE_IMPACT_EVERY, incident],
        ).fetchall()
        if row["impact"]:
            impact = Impact.model_validate(row["impact"]).after(effect, row["now"])
        else:
            impact = Impact(since=row["since"], measured_at=row["now"], latest=effect, worst=effect, announced=effect)
        if effect.differs_notably_from(impact.announced) and not row["announced_lately"]:
            impact = impact.model_copy(update={"announced": effect})
            announce(db, incident, incident, EventKind.IMPACT_CHANGED, effect.summary)
        db.execute("UPDATE incidents SET impact = %s WHERE id = %s", [document(impact), incident])
