"""The last known-good state of each namespace."""

from pawl.ledger.database import Database, document
from pawl.sensing.history import Snapshot


class Snapshots:
    def __init__(self, database: Database) -> None:
        self._database = database

    def store(self, cluster: str, namespace: str, namespace_uid: str, snapshot: Snapshot) -> None:
        self._database.rows(
            """INSERT INTO snapshots VALUES (%s, %s, %s, %s) ON CONFLICT (cluster, namespace)
               DO UPDATE SET namespace_uid = excluded.namespace_uid, snapshot = excluded.snapshot""",
            *(cluster, namespace, namespace_uid, document(snapshot)),
        )

    def latest(self, cluster: str, namespace: str, namespace_uid: str) -> Snapshot | None:
        """The namespace's known-good snapshot.

        The UID has to match, because a namespace that was recreated under the same name may hold another application.
        """
        rows = self._database.rows(
            "SELECT snapshot FROM snapshots WHERE cluster = %s AND namespace = %s AND namespace_uid = %s",
            *(cluster, namespace, namespace_uid),
        )
        return Snapshot.model_validate(rows[0]["snapshot"]) if rows else None
