"""The state that the watcher last observed in each namespace."""

from pawl.domain.objects import Value
from pawl.ledger.database import Store, document


class SymptomDuration(Value):
    """For how long a symptom has been seen in total, even if it comes and goes."""

    last_seen: float
    seconds: float = 0


class ObservedState(Value):
    """What the watcher last saw of a namespace. It is stored, so that a restart does not make old symptoms new."""

    specs: str = ""
    """A digest of the namespace's specs."""
    symptoms: dict[str, float] = {}
    """When each symptom was last seen, by its key."""
    obstacles: list[str] = []
    """The halts, snoozes, breakers and drills that kept Pawl from acting."""
    healthy_since: float | None = None
    symptoms_since: float | None = None
    """Since when every observation has found some symptom, even one that seemed to be passing."""
    spells: dict[str, SymptomDuration] = {}  # Stored data fixes this name.
    """By symptom, including those that have been too brief to investigate."""


class ObservedStates(Store):
    def last(self, cluster: str, namespace: str) -> ObservedState:
        query = "SELECT sighting FROM sightings WHERE cluster = %s AND namespace = %s"
        rows = self._database.rows(query, cluster, namespace)
        return ObservedState.model_validate(rows[0]["sighting"] if rows else {})

    def store(self, cluster: str, namespace: str, observed_state: ObservedState) -> None:
        self._database.rows(
            """INSERT INTO sightings VALUES (%s, %s, %s)
               ON CONFLICT (cluster, namespace) DO UPDATE SET sighting = excluded.sighting""",
            *(cluster, namespace, document(observed_state)),
        )

    def forget(self, cluster: str, namespace: str) -> None:
        self._database.rows("DELETE FROM sightings WHERE cluster = %s AND namespace = %s", cluster, namespace)
