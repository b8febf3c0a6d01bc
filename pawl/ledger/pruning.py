"""Deletes bulky old data. The audit trail, reports, proposals, journals and case memory stay."""

from pawl.ledger.database import Connection, Store, transactional
from pawl.ledger.histories import RANKED_VERSIONS

PRUNE_BATCH = 100
ALERTS_IN_A_BATCH = 5_000
VERSIONS_IN_A_BATCH = 5_000
BYTES_PER_OBJECT = 20_000_000
"""How much is kept of one object's replaced versions. A controller may rewrite an object every few seconds."""
_CUTOFF = "now() - %(days)s * interval '1 day'"
_CLUSTER = "cluster = coalesce(%(cluster)s, i.cluster)"
# A fork is read together with its parent, so a tree of forks is pruned whole or not at all.
_TREE_IS_IDLE = f"""NOT EXISTS (
    SELECT 1 FROM incidents member
    WHERE (member.id = coalesce(i.root, i.id) OR member.root = coalesce(i.root, i.id)) AND (
        greatest(member.updated_at, member.seen_at) > {_CUTOFF}
        OR EXISTS (SELECT 1 FROM runs WHERE incident = member.id AND coalesce(ended_at, now()) > {_CUTOFF})
        OR EXISTS (SELECT 1 FROM transactions WHERE incident = member.id AND state IN ('open', 'undo_failed'))
        OR EXISTS (SELECT 1 FROM calls WHERE incident = member.id AND ended_by IS NULL)))"""


class Pruning(Store):
    """Each method handles one batch. With no cluster, it covers them all."""

    @transactional
    def old_runs(self, db: Connection, cluster: str | None, days: float) -> list[str]:
        rows = db.execute(
            f"""SELECT r.id FROM runs r JOIN incidents i ON i.id = r.incident WHERE NOT pruned
                AND ended_at < {_CUTOFF} AND i.{_CLUSTER} AND {_TREE_IS_IDLE} LIMIT {PRUNE_BATCH}""",
            {"cluster": cluster, "days": days},
        )
        return [row["id"] for row in rows]

    def note_pruned(self, runs: list[str]) -> None:
        self._database.rows("UPDATE runs SET pruned = true WHERE id = ANY(%s)", runs)

    @transactional
    def evidence(self, db: Connection, cluster: str | None, days: float) -> int:
        """Deletes old incidents' severities, graphs and alerts, and returns the number of incidents."""
        rows = db.execute(
            f"""UPDATE incidents SET pruned_at = now() WHERE id IN (SELECT id FROM incidents i
                WHERE (pruned_at IS NULL OR pruned_at < updated_at) AND updated_at < {_CUTOFF} AND {_CLUSTER}
                AND {_TREE_IS_IDLE} LIMIT {PRUNE_BATCH}) RETURNING id""",
            {"cluster": cluster, "days": days},
        )
        incidents = [row["id"] for row in rows]
        for table in ("severities", "dependencies", "alerts"):
            db.execute(f"DELETE FROM {table} WHERE incident = ANY(%s)", [incidents])
        return len(incidents)

    @transactional
    def stray_alerts(self, db: Connection, cluster: str | None, days: float) -> int:
        """Deletes old triaged alerts that belong to no incident, and returns their number."""
        return db.execute(
            f"""DELETE FROM alerts WHERE id IN (SELECT id FROM alerts i WHERE received_at < {_CUTOFF} AND {_CLUSTER}
                AND incident IS NULL AND state NOT IN ('received', 'queued') LIMIT {ALERTS_IN_A_BATCH})""",
            {"cluster": cluster, "days": days},
        ).rowcount

    @transactional
    def versions(self, db: Connection, cluster: str | None, days: float) -> int:
        """Deletes versions that were replaced long ago, and returns their number.

        An object's present and last good versions stay. A deleted object goes whole once its deletion is old, unless
        something may still need it.
        """
        cutoff = f"extract(epoch FROM {_CUTOFF})"
        ranked = RANKED_VERSIONS.format(where=f"history IN (SELECT id FROM histories i WHERE {_CLUSTER})")
        db.execute(
            f"""DELETE FROM histories i WHERE {_CLUSTER} AND read_at < {cutoff} AND namespace_uid <> '' AND EXISTS (
                SELECT 1 FROM histories WHERE (cluster, namespace) = (i.cluster, i.namespace)
                AND read_at > i.read_at AND namespace_uid <> '')""",
            {"cluster": cluster, "days": days},
        )
        return db.execute(
            f"""DELETE FROM versions WHERE (history, kind, name, number) IN (
                SELECT history, kind, name, number FROM (
                    SELECT *, sum(size) OVER (object ORDER BY number DESC) AS newer,
                        bool_or(is_last_good_object) OVER object AS was_ever_good
                    FROM ({ranked}) ranked WINDOW object AS (PARTITION BY history, kind, name)) sized
                WHERE (is_deleted AND last_seen_at < {cutoff} AND (last_is_good OR NOT was_ever_good))
                OR (NOT (is_needed OR is_last_good_object)
                    AND (replaced_at < {cutoff} OR newer > {BYTES_PER_OBJECT}))
                ORDER BY number LIMIT {VERSIONS_IN_A_BATCH})""",
            {"cluster": cluster, "days": days},
        ).rowcount
