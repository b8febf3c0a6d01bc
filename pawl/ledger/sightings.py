"""What the watcher last saw of each namespace, so that a restart does not make old trouble new."""

from pawl.domain.objects import Value
from pawl.ledger.database import Database, document


class Spell(Value):
    """For how long in all a symptom has been seen. One that comes and goes adds up."""

    last_seen: float
    seconds: float = 0


class Sighting(Value):
    specs: str = ""
    """A digest of what is declared."""
    symptoms: dict[str, float] = {}
    """When each was last seen."""
    obstacles: list[str] = []
    """What kept Pawl from acting."""
    healthy_since: float | None = None
    symptoms_since: float | None = None
    """Since when every look has found some symptom, even one that seemed to be passing."""
    spells: dict[str, Spell] = {}
    """By symptom, those included that have been too brief to be news."""


class Sightings:
    def __init__(self, database: Database) -> None:
        self._database = database

    def last(self, cluster: str, namespace: str) -> Sighting:
        query = "SELECT sighting FROM sightings WHERE cluster = %s AND namespace = %s"
        rows = self._database.rows(query, cluster, namespace)
        return Sighting.model_validate(rows[0]["sighting"] if rows else {})

    def store(self, cluster: str, namespace: str, sighting: Sighting) -> None:
        self._database.rows(
            """INSERT INTO sightings VALUES (%s, %s, %s)
               ON CONFLICT (cluster, namespace) DO UPDATE SET sighting = excluded.sighting""",
            *(cluster, namespace, document(sighting)),
        )

    def forget(self, cluster: str, namespace: str) -> None:
        self._database.rows("DELETE FROM sightings WHERE cluster = %s AND namespace = %s", cluster, namespace)
