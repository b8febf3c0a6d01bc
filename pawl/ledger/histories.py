"""Every version of each namespace's objects, with the health that it was seen with."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

from pawl.domain.objects import Json, Ref
from pawl.domain.plans import Write
from pawl.domain.states import EntryState
from pawl.evidence.evidence import Evidence
from pawl.evidence.history import History, OwnWrite, Version
from pawl.evidence.versions import new_versions
from pawl.ledger.database import Connection, Store, transactional

OLDER_VERSIONS_BYTES = 2_000_000
"""How many bytes of older versions are loaded, newest first. Present and last good versions always are."""
OWN_WRITES = 200
_COLUMNS = [each.name for each in fields(Version) if each.name not in ("ref", "obj")]
RANKED_VERSIONS = """
    SELECT history, kind, name, number, size, replaced_at, last_is_good, last_seen_at, last_size = 0 AS is_deleted,
        replaced_at IS NULL OR coalesce(number IN (last_good, last_healthy), false) AS is_needed,
        coalesce(number = last_good_object, false) AS is_last_good_object
    FROM (SELECT history, kind, name, number, size,
            lead(seen_at) OVER whole AS replaced_at,
            last_value(seen_at) OVER whole AS last_seen_at,
            last_value(size) OVER whole AS last_size,
            last_value(good_at IS NOT NULL) OVER whole AS last_is_good,
            max(number) FILTER (WHERE good_at IS NOT NULL) OVER whole AS last_good,
            max(number) FILTER (WHERE good_at IS NOT NULL AND size > 0) OVER whole AS last_good_object,
            max(number) FILTER (WHERE healthy_at IS NOT NULL AND size > 0) OVER whole AS last_healthy
        FROM versions WHERE {where}
        WINDOW whole AS (PARTITION BY history, kind, name ORDER BY number
                         ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)) windowed"""
"""Each version, with facts about the other versions of its object. `is_needed` marks the present version, and those
that `History.last_good` reads.
"""
_LOAD = f"""
    WITH ranked AS ({RANKED_VERSIONS.format(where="history = %s")}),
    chosen AS (SELECT kind, name, number, count(*) OVER () AS stored,
            is_needed AND NOT (is_deleted AND last_is_good AND size > 0) AS always,
            sum(size) FILTER (WHERE replaced_at IS NOT NULL) OVER (ORDER BY replaced_at DESC, number DESC) AS newer
        FROM ranked)
    SELECT versions.*, stored FROM chosen JOIN versions USING (kind, name, number)
    WHERE history = %s AND (always OR newer <= %s) ORDER BY number"""


@dataclass(frozen=True)
class StoredHistory:
    """A namespace's history as it was loaded."""

    cluster: str
    namespace: str
    namespace_uid: str
    history: History
    recordings: int = 0
    """How many readings had added versions by then."""


class Histories(Store):
    """Each history belongs to a namespace's UID, since one that is re-created may hold another application."""

    def load(self, cluster: str, namespace: str, uid: str, older_bytes: int = OLDER_VERSIONS_BYTES) -> StoredHistory:
        """Call it before the namespace is read, so that `record` can detect a concurrent reading."""
        query = "SELECT * FROM histories WHERE (cluster, namespace, namespace_uid) = (%s, %s, %s)"
        history = History(own_writes=self._own_writes(cluster, namespace, uid))
        found = next(iter(self._database.rows(query, cluster, namespace, uid)), None)
        if found is None:
            return StoredHistory(cluster, namespace, uid, history)
        rows = self._database.rows(_LOAD, found["id"], found["id"], older_bytes)
        history = replace(history, read_at=found["read_at"], left_out=rows[0]["stored"] - len(rows) if rows else 0)
        return StoredHistory(cluster, namespace, uid, history.including(map(_version, rows)), found["recordings"])

    def record(self, stored: StoredHistory, evidence: Evidence) -> Evidence:
        """Stores the versions that are new in the evidence, and returns it with its history up to date.

        If another process has stored some since the history was loaded, it stores none: this reading may be the older.
        """
        view = evidence.view
        versions = new_versions(stored.history, view, evidence.own_work)
        self._store(stored, view.taken_at, list(map(_row, versions)))
        return replace(evidence, history=replace(stored.history.including(versions), read_at=view.taken_at))

    @transactional
    def note_health(self, db: Connection, cluster: str, namespace: str, versions: Sequence[Version]) -> None:
        """Stores when these versions were seen healthy, good or failing. A time that is already stored stays."""
        if not versions:
            return
        db.cursor().executemany(
            """UPDATE versions SET healthy_at = coalesce(healthy_at, %(healthy_at)s),
                   good_at = coalesce(good_at, %(good_at)s), failing_at = coalesce(failing_at, %(failing_at)s)
               WHERE history IN (SELECT id FROM histories h WHERE (cluster, h.namespace) = (%(cluster)s, %(place)s))
               AND (kind, name, number, seen_at) = (%(kind)s, %(name)s, %(number)s, %(seen_at)s)""",
            [
                _row(replace(version, obj=None)) | {"cluster": cluster, "place": namespace}
                for version in sorted(versions, key=lambda version: str(version.ref))
            ],
        )

    @transactional
    def _store(self, db: Connection, stored: StoredHistory, read_at: float, rows: list[Json]) -> None:
        columns = ["history", "kind", "namespace", "name", "object", *_COLUMNS]
        found = db.execute(
            """INSERT INTO histories AS old (cluster, namespace, namespace_uid, read_at, recordings)
               VALUES (%s, %s, %s, %s, %s) ON CONFLICT (cluster, namespace, namespace_uid) DO UPDATE
               SET read_at = greatest(old.read_at, excluded.read_at), recordings = excluded.recordings
               WHERE old.recordings = %s RETURNING id""",
            [
                *(stored.cluster, stored.namespace, stored.namespace_uid, read_at),
                *(stored.recordings + bool(rows), stored.recordings),
            ],
        ).fetchone()
        if found and rows:
            db.cursor().executemany(
                f"""INSERT INTO versions ({", ".join(columns)})
                    VALUES ({", ".join(f"%({column})s" for column in columns)})""",
                [row | {"history": found["id"]} for row in rows],
            )

    def _own_writes(self, cluster: str, namespace: str, uid: str) -> list[OwnWrite]:
        """The latest writes that reached the cluster, except those to an earlier namespace of this name."""
        rows = self._database.rows(
            f"""SELECT transaction, write, extract(epoch FROM journaled_at)::float AS at,
                   CASE WHEN j.state = %s THEN extract(epoch FROM coalesce(closed_at, now()))::float END AS undone_at
                FROM journal j JOIN transactions t ON t.id = transaction
                WHERE cluster = %s AND namespace = %s AND j.state <> ALL(%s)
                AND journaled_at > (SELECT to_timestamp(coalesce(max(read_at), 0)) FROM histories
                    WHERE cluster = %s AND namespace = %s AND namespace_uid NOT IN ('', %s) AND %s <> '')
                ORDER BY position DESC LIMIT {OWN_WRITES}""",
            *(EntryState.UNDONE, cluster, namespace, [EntryState.INTENDED, EntryState.NOT_APPLIED]),
            *(cluster, namespace, uid, uid),
        )
        own = [OwnWrite(**row | {"write": Write.model_validate(row["write"])}) for row in reversed(rows)]
        return [each for each in own if not each.write.pauses_sync]


def _row(version: Version) -> Json:
    ref, obj = version.ref, None if version.obj is None else json.dumps(version.obj, separators=(",", ":"))
    identity = {"kind": ref.group_kind, "namespace": ref.namespace, "name": ref.name, "object": obj}
    return identity | {column: getattr(version, column) for column in _COLUMNS}


def _version(row: Json) -> Version:
    ref = Ref.to(row["kind"], row["namespace"], row["name"])
    return Version(ref=ref, obj=row["object"], **{column: row[column] for column in _COLUMNS})
