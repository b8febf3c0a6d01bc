"""Which workloads are failing, and the halt that follows when too many do at once."""

from collections.abc import Mapping
from datetime import datetime

from pawl.ledger.audit import PAWL, EventKind, announce
from pawl.ledger.database import Database, durable
from pawl.ledger.halts import EVERYWHERE, impose


class Storms:
    """Tracks which workloads are failing, and halts writes when too many begin to at once."""

    def __init__(self, database: Database) -> None:
        self._database = database

    @durable
    def note_failing(self, cluster: str, namespace: str, since: Mapping[str, datetime], no_others: bool) -> None:
        """Records since when each workload has been failing. With `no_others`, forgets the namespace's other ones."""
        with self._database.transaction() as db:
            if no_others:
                query = "DELETE FROM failing WHERE cluster = %s AND namespace = %s AND workload <> ALL(%s)"
                db.execute(query, [cluster, namespace, list(since)])
            for workload in sorted(since):
                query = "INSERT INTO failing VALUES (%s, %s, %s, least(%s, now())) ON CONFLICT DO NOTHING"
                db.execute(query, [cluster, namespace, workload, since[workload]])

    def namespaces(self, cluster: str) -> set[str]:
        rows = self._database.rows("SELECT DISTINCT namespace FROM failing WHERE cluster = %s", cluster)
        return {row["namespace"] for row in rows}

    def failing_together(self, cluster: str, window: float) -> int:
        """Counts the workloads that began to fail within the window.

        During a storm, it counts all that began with it or since, and still fail. Once a person has lifted the storm's
        halt, those no longer count, or no later storm would halt writes.
        """
        [row] = self._database.rows(
            """SELECT count(*) FROM failing
               LEFT JOIN (SELECT cluster, began_at FROM storms JOIN halts USING (cluster) WHERE scope = %s) halting
                   USING (cluster)
               WHERE cluster = %s AND since > coalesce(began_at, now()) - %s * interval '1 second'""",
            *(EVERYWHERE, cluster, window),
        )
        return int(row["count"])

    def holds_back(self, cluster: str) -> bool:
        """Whether a storm's halt is in force in the cluster."""
        return bool(self._database.rows("SELECT 1 FROM halts WHERE cluster = %s AND scope = %s", cluster, EVERYWHERE))

    @durable
    def rage(self, cluster: str, reason: str) -> None:
        """Starts or prolongs a storm. It halts writes only at the start, so that a person's `pawl resume` stands."""
        with self._database.transaction() as db:
            if db.execute("INSERT INTO storms VALUES (%s, now()) ON CONFLICT DO NOTHING", [cluster]).rowcount:
                impose(db, cluster, EVERYWHERE, PAWL, reason)
            db.execute("UPDATE storms SET raged_at = now() WHERE cluster = %s", [cluster])

    @durable
    def subside(self, cluster: str, calm: float) -> None:
        """Ends the storm and lifts its halt, once the cluster has been calm for `calm` seconds."""
        with self._database.transaction() as db:
            over = "DELETE FROM storms WHERE cluster = %s AND raged_at < now() - %s * interval '1 second'"
            halt = "DELETE FROM halts WHERE cluster = %s AND scope = %s"
            if db.execute(over, [cluster, calm]).rowcount and db.execute(halt, [cluster, EVERYWHERE]).rowcount:
                detail = f"the cluster has been calm for {calm:g} s"
                announce(db, None, EVERYWHERE, EventKind.STORM_OVER, detail, cluster=cluster)

    @durable
    def tell_of_failed_node(self, cluster: str, node: str, detail: str, once_in: float) -> None:
        """Announces a failed node once in `once_in` seconds, however many namespaces and replicas notice it."""
        with self._database.transaction() as db:
            db.execute("SELECT pg_advisory_xact_lock(hashtext(%s))", [f"pawl/{cluster}/node/{node}"])
            told = db.execute(
                """SELECT 1 FROM audit JOIN outbox ON outbox.audit = id WHERE incident IS NULL AND subject = %s
                   AND event = %s AND cluster = %s AND at > now() - %s * interval '1 second'""",
                [f"node/{node}", EventKind.NODE_FAILED, cluster, once_in],
            )
            if not told.rowcount:
                announce(db, None, f"node/{node}", EventKind.NODE_FAILED, detail, cluster=cluster)
