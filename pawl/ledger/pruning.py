"""Deletes what is bulky and old. The audit trail, reports, proposals, journals and case memory stay."""

from pawl.ledger.database import Database, durable

BATCH = 100
ALERTS_IN_A_BATCH = 5_000
_CUTOFF = "now() - %(days)s * interval '1 day'"
_OURS = "cluster = coalesce(%(cluster)s, i.cluster)"
# A fork is read together with its parent, so a tree of forks is pruned whole or not at all.
_FAMILY_AT_REST = f"""NOT EXISTS (
    SELECT 1 FROM incidents kin WHERE (kin.id = coalesce(i.root, i.id) OR kin.root = coalesce(i.root, i.id)) AND (
        greatest(kin.updated_at, kin.seen_at) > {_CUTOFF}
        OR EXISTS (SELECT 1 FROM runs WHERE incident = kin.id AND coalesce(ended_at, now()) > {_CUTOFF})
        OR EXISTS (SELECT 1 FROM transactions WHERE incident = kin.id AND state IN ('open', 'undo_failed'))
        OR EXISTS (SELECT 1 FROM calls WHERE incident = kin.id AND ended_by IS NULL)))"""


class Pruning:
    """Deletes bulky old data. The audit trail, reports, proposals, journals and case memory stay.

    Each method handles one batch. With no cluster, it covers them all.
    """

    def __init__(self, database: Database) -> None:
        self._database = database

    @durable
    def old_runs(self, cluster: str | None, days: float) -> list[str]:
        with self._database.transaction() as db:
            rows = db.execute(
                f"""SELECT r.id FROM runs r JOIN incidents i ON i.id = r.incident WHERE NOT pruned
                    AND ended_at < {_CUTOFF} AND i.{_OURS} AND {_FAMILY_AT_REST} LIMIT {BATCH}""",
                {"cluster": cluster, "days": days},
            )
            return [row["id"] for row in rows]

    def note_pruned(self, runs: list[str]) -> None:
        self._database.rows("UPDATE runs SET pruned = true WHERE id = ANY(%s)", runs)

    @durable
    def evidence(self, cluster: str | None, days: float) -> int:
        """Deletes old incidents' severities, graphs and alerts, and returns the number of incidents."""
        with self._database.transaction() as db:
            rows = db.execute(
                f"""UPDATE incidents SET pruned_at = now() WHERE id IN (SELECT id FROM incidents i
                    WHERE (pruned_at IS NULL OR pruned_at < updated_at) AND updated_at < {_CUTOFF} AND {_OURS}
                    AND {_FAMILY_AT_REST} LIMIT {BATCH}) RETURNING id""",
                {"cluster": cluster, "days": days},
            )
            incidents = [row["id"] for row in rows]
            for table in ("severities", "dependencies", "alerts"):
                db.execute(f"DELETE FROM {table} WHERE incident = ANY(%s)", [incidents])
            return len(incidents)

    @durable
    def stray_alerts(self, cluster: str | None, days: float) -> int:
        """Deletes old triaged alerts that belong to no incident, and returns their number."""
        with self._database.transaction() as db:
            return db.execute(
                f"""DELETE FROM alerts WHERE id IN (SELECT id FROM alerts i WHERE received_at < {_CUTOFF} AND {_OURS}
                    AND incident IS NULL AND state NOT IN ('received', 'queued') LIMIT {ALERTS_IN_A_BATCH})""",
                {"cluster": cluster, "days": days},
            ).rowcount
