"""Stores every alert that was delivered, with the result of its triage."""

from collections.abc import Collection, Sequence
from datetime import datetime

from pawl.domain.alerts import Alert, AlertState, fingerprint_of
from pawl.domain.errors import OverloadedError
from pawl.domain.objects import Json, Value
from pawl.domain.redaction import redact_text
from pawl.evidence.alert_attribution import namespace_in
from pawl.ledger.audit import EventKind, announce
from pawl.ledger.database import Connection, Store, document, durable, transactional
from pawl.ledger.drills import open_drill
from pawl.ledger.incidents import COOLDOWN, LIVE
from pawl.ledger.queue import Job, JobKind, enqueue

_PLACE = "cluster = %s AND namespace = %s AND drill = %s"
# One statement, because in an alert storm each round trip to the database waits for the GIL.
# The order keeps two deliveries of the same alerts from deadlocking.
_STORE = """
    WITH backlog AS (
        SELECT EXISTS (SELECT 1 FROM alerts WHERE cluster = %s AND state = 'received' OFFSET %s) AS is_full
    ), new AS (
        INSERT INTO alerts (cluster, sender, fingerprint, drill, starts_at, status, namespace, labels, annotations)
        SELECT %s, %s, sent.* FROM backlog, json_to_recordset(%s) AS sent (
            fingerprint text, drill text, starts_at timestamptz, status text, namespace text,
            labels json, annotations json
        ) WHERE NOT is_full ORDER BY fingerprint, drill, starts_at, status ON CONFLICT DO NOTHING RETURNING 1
    )
    SELECT is_full, (SELECT count(*) FROM new) AS new FROM backlog
"""


class StoredAlert(Alert):
    """An alert as it was received, with its triage state and the workload and incident that it was tied to."""

    id: int
    fingerprint: str
    drill: str
    namespace: str
    sender: str
    received_at: datetime
    state: AlertState
    note: str
    workload: str | None
    incident: str | None

    @property
    def is_a_warning(self) -> bool:
        return self.labels.get("severity", "").lower() == "warning"

    @property
    def cooldown_key(self) -> str:
        return "|".join(filter(None, [self.fingerprint, self.drill]))


class AlertGroup(Value):
    """The queued alerts about one workload, or about none."""

    workload: str | None
    ids: list[int]
    since: datetime
    """When the latest of these alerts began."""
    waited: float
    """Seconds since the first of them was received."""


class Alerts(Store):
    @durable
    def store(self, cluster: str, alerts: Sequence[Alert], sender: str, max_backlog: int) -> int:
        """Stores a batch of alerts, and returns how many were new.

        Two deliveries are the same if their fingerprint, start, status and drill are.
        """
        places = [(namespace_in(alert.labels) or "")[:253] for alert in alerts]
        with self._database.pool.connection() as db:
            claimed = {place for alert, place in zip(alerts, places, strict=True) if alert.has_drill_label}
            drills = {place: open_drill(db, cluster, place) or "" for place in claimed}
            rows = [
                {
                    **dict(alert),
                    "fingerprint": fingerprint_of(alert.labels),
                    "namespace": place,
                    "drill": drills[place] if alert.has_drill_label else "",
                }
                for alert, place in zip(alerts, places, strict=True)
            ]
            [stored] = db.execute(_STORE, [cluster, max_backlog - 1, cluster, sender, document(rows)]).fetchall()
            if stored["is_full"]:
                raise OverloadedError(f"{max_backlog:,} alerts are waiting to be read")
            if stored["new"] < len(rows):
                _triage_again(db, cluster, rows)
            return int(stored["new"])

    def untriaged(self, cluster: str, limit: int) -> list[StoredAlert]:
        return self._where("cluster = %s AND state = 'received' ORDER BY id LIMIT %s", cluster, limit)

    def queued(self, job: Job) -> list[AlertGroup]:
        """The alerts that wait for this job's investigation, by workload."""
        return self._database.load(
            AlertGroup,
            f"""SELECT workload, array_agg(id) AS ids, max(starts_at) AS since,
                       extract(epoch FROM now() - min(received_at)) AS waited FROM alerts
                WHERE {_PLACE} AND state = 'queued' GROUP BY workload""",
            *(job.cluster, job.namespace, job.subject),
        )

    def of(self, incident: str, limit: int) -> list[StoredAlert]:
        return self._where("incident = %s ORDER BY id LIMIT %s", incident, limit)

    def recent(self, limit: int, before: int | None, namespace: str | None) -> list[StoredAlert]:
        matching = "(%s::bigint IS NULL OR id < %s) AND (%s::text IS NULL OR namespace = %s)"
        return self._where(f"{matching} ORDER BY id DESC LIMIT %s", before, before, namespace, namespace, limit)

    def backlog(self, cluster: str) -> int:
        query = "SELECT count(*) FROM alerts WHERE cluster = %s AND state = 'received'"
        return int(self._database.rows(query, cluster)[0]["count"])

    def in_cooldown(self, cluster: str, alerts: Sequence[StoredAlert]) -> dict[str, str]:
        """Maps the cooldown key of each repeated alert to the live incident that it was recently attached to.

        An incident that has ended makes no alert a duplicate.
        """
        rows = self._database.rows(
            f"""SELECT * FROM alerts WHERE cluster = %s AND fingerprint = ANY(%s) AND state = 'attached'
                AND received_at > now() - %s * interval '1 second'
                AND EXISTS (SELECT 1 FROM incidents WHERE id = alerts.incident AND {LIVE})""",
            *(cluster, [alert.fingerprint for alert in alerts], COOLDOWN),
        )
        return {StoredAlert.model_validate(row).cooldown_key: row["incident"] for row in rows}

    @durable
    def store_triage(self, cluster: str, alerts: Sequence[StoredAlert]) -> None:
        """Stores what triage decided, and queues the investigations that follow, in one database transaction."""
        rows = [alert.model_dump(include={"id", "state", "note", "workload", "incident"}) for alert in alerts]
        places = {(alert.namespace, alert.drill) for alert in alerts if alert.state is AlertState.QUEUED}
        with self._database.transaction() as db:
            db.execute(
                """UPDATE alerts a SET state = t.state, note = t.note, workload = t.workload, incident = t.incident
                   FROM json_to_recordset(%s) AS t (id bigint, state text, note text, workload text, incident text)
                   WHERE a.id = t.id AND a.state = 'received'""",
                [document(rows)],
            )
            for namespace, drill in sorted(places):
                enqueue(db, Job(cluster=cluster, namespace=namespace, kind=JobKind.LOOK, subject=drill))

    def attach(self, ids: list[int], incident: str) -> None:
        query = "UPDATE alerts SET state = %s, incident = %s WHERE id = ANY(%s)"
        self._database.rows(query, AlertState.ATTACHED, incident, ids)

    def ignore(self, ids: list[int], why: str) -> None:
        self._database.rows("UPDATE alerts SET state = %s, note = %s WHERE id = ANY(%s)", AlertState.IGNORED, why, ids)

    @transactional
    def leave_unconfirmed(
        self, db: Connection, job: Job, ids: list[int], why: str, measured: Collection[str] = ()
    ) -> None:
        """Marks alerts for which Pawl found no symptom, and sends a notice.

        Each alert name is reported once per cooldown, or a flapping alert would fill the channel. A warning from a rule
        that Pawl has `measured` itself is not reported: it is over, or harmless.
        """
        recent = db.execute(
            """SELECT * FROM alerts
               WHERE cluster = %s AND namespace = %s AND reported_at > now() - %s * interval '1 second'""",
            [job.cluster, job.namespace, COOLDOWN],
        )
        reported = {_listed_name(StoredAlert.model_validate(row).name) for row in recent}
        rows = db.execute(
            "UPDATE alerts SET state = %s, note = %s WHERE id = ANY(%s) RETURNING *",
            [AlertState.UNCONFIRMED, why, ids],
        )
        news = (a for a in map(StoredAlert.model_validate, rows) if not (a.is_a_warning and a.name in measured))
        id_by_name = {_listed_name(alert.name): alert.id for alert in news}
        names = sorted(id_by_name.keys() - reported)
        if names and not job.subject:
            listed, more = names[:5], f", {len(names) - 5} more" if names[5:] else ""
            db.execute("UPDATE alerts SET reported_at = now() WHERE id = ANY(%s)", [[id_by_name[n] for n in listed]])
            subject, detail = f"namespace/{job.namespace}", f"{', '.join(listed)}{more} fired, but {why}"
            announce(db, None, subject, EventKind.ALERT_UNCONFIRMED, detail, cluster=job.cluster)

    def _where(self, condition: str, *params: object) -> list[StoredAlert]:
        return self._database.load(StoredAlert, f"SELECT * FROM alerts WHERE {condition}", *params)


def _listed_name(name: str) -> str:
    """An alert's name as a notice lists it."""
    return redact_text(name)[:100].replace(",", "")


def _triage_again(db: Connection, cluster: str, sent: list[Json]) -> None:
    """Hands resent alerts back to triage if they were ignored or unconfirmed more than a cooldown ago.

    They still fire, and the snooze or the gap in the data may be over by now.
    """
    db.execute(
        """UPDATE alerts a SET state = 'received', note = '', received_at = now()
           FROM json_to_recordset(%s) AS sent (fingerprint text, drill text, starts_at timestamptz, status text)
           WHERE (a.cluster, a.fingerprint, a.drill, a.starts_at, a.status)
               = (%s, sent.fingerprint, sent.drill, sent.starts_at, sent.status)
           AND a.status = 'firing' AND state IN ('ignored', 'unconfirmed')
           AND received_at < now() - %s * interval '1 second'""",
        [document(sent), cluster, COOLDOWN],
    )
