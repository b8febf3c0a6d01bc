"""The data of each incident's charts: its severity over time, and its dependency graph."""

from pawl.domain.reports import DependencyGraph, SeveritySample
from pawl.ledger.database import Store, document

MAX_SAMPLES = 600
REPEAT_AFTER = 5
"""Seconds after which the same severity is stored again."""
_STORE_SEVERITY = """
    INSERT INTO severities (incident, severity) SELECT new.* FROM (SELECT {incident}, %s::float8) new (incident, value)
    WHERE NOT EXISTS (
        SELECT 1 FROM (SELECT * FROM severities WHERE incident = new.incident ORDER BY at DESC LIMIT 1) last
        WHERE last.severity IS NOT DISTINCT FROM new.value AND last.at > now() - %s * interval '1 second')
"""


class IncidentCharts(Store):
    def sample(self, incident: str, severity: float | None) -> None:
        self._database.rows(_STORE_SEVERITY.format(incident="%s"), incident, severity, REPEAT_AFTER)

    def sample_during(self, transaction: str, severity: float | None) -> None:
        query = _STORE_SEVERITY.format(incident="(SELECT incident FROM transactions WHERE id = %s)")
        self._database.rows(query, transaction, severity, REPEAT_AFTER)

    def severities(self, incident: str) -> list[SeveritySample]:
        """The samples, oldest first.

        A long series is thinned to the worst of each stretch, and keeps its last sample.
        """
        return self._database.load(
            SeveritySample,
            """WITH own AS (SELECT at, severity, ntile(%s) OVER (ORDER BY at) AS stretch FROM severities
                            WHERE incident = %s)
               (SELECT DISTINCT ON (stretch) at, severity FROM own ORDER BY stretch, severity DESC)
               UNION (SELECT at, severity FROM own ORDER BY at DESC LIMIT 1) ORDER BY at""",
            *(MAX_SAMPLES, incident),
        )

    def keep_graph(self, incident: str, graph: DependencyGraph) -> None:
        query = "INSERT INTO dependencies VALUES (%s, %s) ON CONFLICT (incident) DO UPDATE SET graph = excluded.graph"
        self._database.rows(query, incident, document(graph))

    def graph(self, incident: str) -> DependencyGraph | None:
        """The dependency graph as of the latest diagnosis."""
        rows = self._database.rows("SELECT graph FROM dependencies WHERE incident = %s", incident)
        return DependencyGraph.model_validate(rows[0]["graph"]) if rows else None
