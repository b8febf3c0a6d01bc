"""Halts, storms, snoozes and pauses: the stored states that keep Pawl from acting for a time."""

from collections.abc import Mapping
from datetime import UTC, datetime

from pawl.domain.errors import RefusedError
from pawl.domain.objects import Value
from pawl.domain.redaction import redact_text
from pawl.domain.states import State
from pawl.ledger.audit import PAWL, EventKind, announce
from pawl.ledger.database import Connection, Store, lock_until_commit, transactional
from pawl.ledger.incidents import LIVE
from pawl.ledger.locks import overlap
from pawl.ledger.outbox import end_pages
from pawl.ledger.queue import Job, JobKind, enqueue

EVERYWHERE = "*"


class Halt(Value):
    """An order to stop writing, from `pawl stop`, a storm or a failed undo."""

    cluster: str
    scope: str
    actor: str
    reason: str
    since: datetime

    def covers(self, cluster: str, scope: str) -> bool:
        return self.cluster in (cluster, EVERYWHERE) and (self.scope == EVERYWHERE or overlap(self.scope, scope))

    def __str__(self) -> str:
        return f"writes were stopped by {self.actor}: {self.reason}. `pawl resume` allows them again"


def halt_over(db: Connection, cluster: str, scope: str) -> Halt | None:
    halts = map(Halt.model_validate, db.execute("SELECT * FROM halts"))
    return next((halt for halt in halts if halt.covers(cluster, scope)), None)


def impose_halt(db: Connection, cluster: str, scope: str, actor: str, reason: str) -> Halt | None:
    """Stops writes. If they were stopped already, it returns that halt, which stays as it is."""
    values = [cluster, scope, redact_text(actor), redact_text(reason)]
    if db.execute("INSERT INTO halts VALUES (%s, %s, %s, %s) ON CONFLICT DO NOTHING", values).rowcount:
        announce(db, None, scope, EventKind.WRITES_STOPPED, reason, actor, cluster)
        return None
    earlier = db.execute("SELECT * FROM halts WHERE cluster = %s AND scope = %s", [cluster, scope]).fetchone()
    return Halt.model_validate(earlier) if earlier else impose_halt(db, cluster, scope, actor, reason)


class Halts(Store):
    def all(self) -> list[Halt]:
        return self._database.load(Halt, "SELECT * FROM halts ORDER BY since")

    @transactional
    def over(self, db: Connection, cluster: str, scope: str) -> Halt | None:
        return halt_over(db, cluster, scope)

    @transactional
    def stop_everything(self, db: Connection, actor: str, reason: str) -> Halt | None:
        """Halts all writes in every cluster. If someone already had, it returns their halt, and audits the repeat."""
        earlier = impose_halt(db, EVERYWHERE, EVERYWHERE, actor, reason)
        if earlier and (earlier.actor, earlier.reason) != (redact_text(actor), redact_text(reason)):
            announce(db, None, EVERYWHERE, EventKind.STOP_REPEATED, reason, actor)
        return earlier

    @transactional
    def lift(self, db: Connection, cluster: str, actor: str) -> list[Halt]:
        """Lifts one cluster's halts, or with EVERYWHERE those of all clusters.

        `pawl stop` sets a single halt for all clusters, which is lifted in either case.
        """
        rows = db.execute("DELETE FROM halts WHERE cluster IN (%s, '*') OR %s = '*' RETURNING *", [cluster] * 2)
        lifted = [Halt.model_validate(row) for row in rows]
        for halt in lifted:
            announce(db, None, halt.scope, EventKind.WRITES_RESUMED, halt.reason, actor, halt.cluster)
        return lifted


class Storms(Store):
    """Tracks which workloads are failing, and halts writes when too many begin to at once."""

    @transactional
    def note_failing(
        self, db: Connection, cluster: str, namespace: str, since: Mapping[str, datetime], no_others: bool
    ) -> None:
        """Records since when each workload has been failing. With `no_others`, forgets the namespace's other ones."""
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

    def is_halting(self, cluster: str) -> bool:
        """Whether a storm's halt is in force in the cluster."""
        return bool(self._database.rows("SELECT 1 FROM halts WHERE cluster = %s AND scope = %s", cluster, EVERYWHERE))

    @transactional
    def declare(self, db: Connection, cluster: str, reason: str) -> None:
        """Starts or prolongs a storm. It halts writes only at the start, so that a person's `pawl resume` stands."""
        if db.execute("INSERT INTO storms VALUES (%s, now()) ON CONFLICT DO NOTHING", [cluster]).rowcount:
            impose_halt(db, cluster, EVERYWHERE, PAWL, reason)
        db.execute("UPDATE storms SET raged_at = now() WHERE cluster = %s", [cluster])

    @transactional
    def end_if_calm(self, db: Connection, cluster: str, calm: float) -> None:
        """Ends the storm and lifts its halt, once the cluster has been calm for `calm` seconds."""
        over = "DELETE FROM storms WHERE cluster = %s AND raged_at < now() - %s * interval '1 second'"
        halt = "DELETE FROM halts WHERE cluster = %s AND scope = %s"
        if db.execute(over, [cluster, calm]).rowcount and db.execute(halt, [cluster, EVERYWHERE]).rowcount:
            detail = f"the cluster has been calm for {calm:g} s"
            announce(db, None, EVERYWHERE, EventKind.STORM_OVER, detail, cluster=cluster)

    @transactional
    def tell_of_failed_node(self, db: Connection, cluster: str, node: str, detail: str, once_in: float) -> None:
        """Announces a failed node once in `once_in` seconds, however many namespaces and replicas notice it."""
        lock_until_commit(db, f"{cluster}/node/{node}")
        told = db.execute(
            """SELECT 1 FROM audit JOIN outbox ON outbox.audit = id WHERE incident IS NULL AND subject = %s
               AND event = %s AND cluster = %s AND at > now() - %s * interval '1 second'""",
            [f"node/{node}", EventKind.NODE_FAILED, cluster, once_in],
        )
        if not told.rowcount:
            announce(db, None, f"node/{node}", EventKind.NODE_FAILED, detail, cluster=cluster)


class SnoozeScope(Value):
    """What a snooze covers: a whole namespace, or one incident with the objects that it is about."""

    cluster: str
    namespace: str
    incident: str | None = None
    drill: str | None = None
    targets: list[str] = []

    @property
    def subject(self) -> str:
        return self.incident or f"namespace/{self.namespace}"


class Snooze(SnoozeScope):
    """A person's takeover of a namespace or an incident. Pawl neither proposes nor writes there until it ends."""

    actor: str
    reason: str
    until: datetime

    def __str__(self) -> str:
        until = self.until.astimezone(UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
        text = f"{self.actor} has taken over {self.subject} until {until}"
        return f"{text}: {self.reason}" if self.reason else text


SNOOZE_COVERS = """
    s.cluster IN (i.cluster, '*') AND s.namespace = i.namespace AND s.until > now()
    AND NOT EXISTS (SELECT 1 FROM runs WHERE incident = i.id AND by_hand AND NOT unattended)
    AND (s.incident IS NULL OR s.incident = i.id OR (s.drill IS NULL OR s.drill = i.drill) AND s.targets && {targets})
"""
"""Whether the snooze `s` covers the incident `i` or some targets.

An action that a person chose is never snoozed, since that is how they take over. An external agent's is.
"""


def snooze_over(db: Connection, incident: str, targets: list[str]) -> Snooze | None:
    """The snooze that covers an incident or its targets, if any."""
    covers = SNOOZE_COVERS.format(targets="(%s::text[] || i.key)")
    query = f"SELECT s.* FROM snoozes s, incidents i WHERE i.id = %s AND {covers}"
    found = db.execute(query, [incident, targets]).fetchone()
    return Snooze.model_validate(found) if found else None


def snooze_on_transaction(db: Connection, transaction: str) -> Snooze | None:
    query = "SELECT t.incident, target FROM attempts JOIN transactions t ON t.id = transaction WHERE t.id = %s"
    rows = db.execute(query, [transaction]).fetchall()
    return snooze_over(db, rows[0]["incident"], [row["target"] for row in rows]) if rows else None


class Snoozes(Store):
    def all(self) -> list[Snooze]:
        return self._database.load(Snooze, "SELECT * FROM snoozes WHERE until > now() ORDER BY until")

    def within(self, cluster: str, namespace: str) -> list[Snooze]:
        return [each for each in self.all() if each.cluster in (cluster, EVERYWHERE) and each.namespace == namespace]

    @transactional
    def over(self, db: Connection, incident: str, targets: list[str]) -> Snooze | None:
        return snooze_over(db, incident, targets)

    @transactional
    def on_transaction(self, db: Connection, transaction: str) -> Snooze | None:
        return snooze_on_transaction(db, transaction)

    @transactional
    def begin(self, db: Connection, scope: SnoozeScope, seconds: float, actor: str, reason: str) -> Snooze:
        """Starts a snooze, and ends the pages within it. It may replace the actor's own, and nobody else's."""
        values = {**dict(scope), "actor": redact_text(actor), "reason": redact_text(reason), "seconds": seconds}
        stored = db.execute(
            """INSERT INTO snoozes AS old VALUES (%(cluster)s, %(namespace)s, %(incident)s, %(drill)s, %(targets)s,
                   %(actor)s, %(reason)s, now() + %(seconds)s * interval '1 second')
               ON CONFLICT (cluster, namespace, coalesce(incident, '')) DO UPDATE SET targets = excluded.targets,
                   actor = excluded.actor, reason = excluded.reason, until = excluded.until
               WHERE old.actor = excluded.actor OR old.until <= now()""",
            values,
        )
        same = "cluster = %(cluster)s AND namespace = %(namespace)s AND incident IS NOT DISTINCT FROM %(incident)s"
        snooze = Snooze.model_validate(db.execute(f"SELECT * FROM snoozes WHERE {same}", values).fetchone())
        if not stored.rowcount:
            raise RefusedError(f"{snooze}. To take their place, hand it back first")
        covered = "SELECT id FROM incidents WHERE %s IN (cluster, '*') AND namespace = %s AND id = coalesce(%s, id)"
        # The page for a failed undo stays open if a whole namespace is taken over: that person may not know of it.
        stays_open = State.UNDO_FAILED if scope.incident is None else ""
        place = scope.cluster, scope.namespace, scope.incident
        end_pages(db, str(snooze), f"incident IN ({covered}) AND state <> %s", *place, stays_open, by=actor)
        announce(db, scope.incident, scope.subject, EventKind.SNOOZED, str(snooze), actor, scope.cluster)
        return snooze

    def end(self, scope: SnoozeScope, actor: str) -> list[Snooze]:
        """Ends the snoozes of a scope. One that was made for every cluster can be ended from any."""
        same = """(cluster IN (%s, '*') OR %s = '*') AND namespace = %s AND incident IS NOT DISTINCT FROM %s
                  AND until > now()"""
        return self._remove(actor, same, scope.cluster, scope.cluster, scope.namespace, scope.incident)

    def expire(self) -> list[Snooze]:
        return self._remove(PAWL, "until <= now()")

    @transactional
    def _remove(self, db: Connection, actor: str, condition: str, *params: object) -> list[Snooze]:
        rows = db.execute(f"DELETE FROM snoozes WHERE {condition} RETURNING *", params).fetchall()
        ended = [Snooze.model_validate(row) for row in rows]
        for snooze in ended:
            detail = "Pawl is on call there again"
            announce(db, snooze.incident, snooze.subject, EventKind.SNOOZE_ENDED, detail, actor, snooze.cluster)
            _queue_review(db, snooze, actor)
        return ended


def _queue_review(db: Connection, snooze: Snooze, actor: str) -> None:
    """Queues a review of the live incidents in the namespace of a snooze that has ended.

    The snooze withdrew proposals and ended pages, and may have been too short for the watcher to notice.
    """
    places = db.execute(
        f"""SELECT DISTINCT cluster, coalesce(drill, '') AS drill FROM incidents
            WHERE %s IN (cluster, '*') AND namespace = %s AND {LIVE}
            AND EXISTS (SELECT 1 FROM runs WHERE incident = incidents.id AND unattended)""",
        [snooze.cluster, snooze.namespace],
    )
    for place in places.fetchall():
        cluster, drill = place["cluster"], place["drill"]
        enqueue(db, Job(cluster=cluster, namespace=snooze.namespace, kind=JobKind.REVIEW, subject=drill, actor=actor))


PAUSE_LASTS = 3_600
_IN_FORCE = "SELECT p.*, r.incident FROM pauses p JOIN runs r ON r.id = p.run WHERE until > now() AND ended_at IS NULL"


class Pause(Value):
    """A person's hold on a run between two nodes. It expires, so that a forgotten one cannot hide an incident."""

    run: str
    incident: str
    actor: str
    until: datetime

    def __str__(self) -> str:
        return f"paused by {self.actor} until {self.until.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def pause(db: Connection, run: str, actor: str) -> None:
    was_paused = db.execute(f"{_IN_FORCE} AND run = %s", [run]).rowcount
    db.execute(
        """INSERT INTO pauses VALUES (%s, %s, now() + %s * interval '1 second')
           ON CONFLICT (run) DO UPDATE SET actor = excluded.actor, until = excluded.until""",
        [run, redact_text(actor), PAUSE_LASTS],
    )
    if was_paused:
        return
    for row in db.execute(f"{_IN_FORCE} AND run = %s", [run]).fetchall():
        announce(db, row["incident"], row["incident"], EventKind.PAUSED, str(Pause.model_validate(row)), actor)


class Pauses(Store):
    @transactional
    def begin(self, db: Connection, run: str, actor: str) -> None:
        """Pauses a run, or extends its pause."""
        pause(db, run, actor)

    @transactional
    def end(self, db: Connection, run: str, actor: str) -> None:
        for row in db.execute(f"{_IN_FORCE} AND run = %s FOR UPDATE OF p", [run]).fetchall():
            announce(db, row["incident"], row["incident"], EventKind.CONTINUED, "", actor)
        db.execute("DELETE FROM pauses WHERE run = %s", [run])

    def of(self, run: str) -> Pause | None:
        return next(iter(self._database.load(Pause, f"{_IN_FORCE} AND run = %s", run)), None)

    def all(self) -> list[Pause]:
        return self._database.load(Pause, f"{_IN_FORCE} ORDER BY until")
