"""Locks held as leases, fenced by an epoch. A holder that stalls loses its lease, and its journal writes then fail."""

import os
import socket
import threading
import time
from collections.abc import Callable

from pawl.domain.errors import LedgerError, LockLostError, RefusedError
from pawl.ledger.database import Connection, Database, Store, durable, lock_until_commit, new_id, transactional

CLUSTER = "cluster"
POLL = 0.2


def namespace_scope(namespace: str) -> str:
    return f"namespace/{namespace}"


def runs_scope(namespace: str) -> str:
    """The scope of the lock that lets one process at a time advance a namespace's runs."""
    return f"runs/{namespace}"


def overlap(one: str, other: str) -> bool:
    """Whether two scopes conflict. The cluster's writer lock covers every namespace's."""
    writers = all(scope == CLUSTER or scope.startswith("namespace/") for scope in (one, other))
    return one == other or (writers and CLUSTER in (one, other))


class Lock:
    """A lease that is held. A thread renews it until it is released."""

    def __init__(self, database: Database, cluster: str, scope: str, epoch: int, lease: float) -> None:
        self.cluster, self.scope, self.epoch = cluster, scope, epoch
        self._database, self._lease = database, lease
        self._released = threading.Event()
        threading.Thread(target=self._keep_alive, daemon=True).start()

    def hold(self, db: Connection) -> None:
        """Renews the lease, and keeps it from changing hands until this database transaction ends."""
        renewed = db.execute(
            """UPDATE locks SET expires_at = clock_timestamp() + %s * interval '1 second'
               WHERE cluster = %s AND scope = %s AND epoch = %s AND holder IS NOT NULL""",
            [self._lease, self.cluster, self.scope, self.epoch],
        )
        if not renewed.rowcount:
            raise LockLostError(
                "this process stalled past its lease, and another has taken over its work: see `pawl status`"
            )

    @durable
    def check(self) -> None:
        with self._database.transaction() as db:
            self.hold(db)

    def release(self) -> None:
        if not self._released.is_set():
            self._released.set()
            query = "UPDATE locks SET holder = NULL WHERE cluster = %s AND scope = %s AND epoch = %s"
            self._database.rows(query, self.cluster, self.scope, self.epoch)

    def forget(self) -> None:
        """Stops renewing and lets the lease run out, for when the database cannot be reached."""
        self._released.set()

    def covers(self, scope: str) -> bool:
        return self.scope in (scope, CLUSTER)

    def __enter__(self) -> "Lock":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, LedgerError):
            self.forget()
        self.release()

    def _keep_alive(self) -> None:
        while not self._released.wait(self._lease / 4):
            try:
                self.check()
            except (LockLostError, LedgerError):
                return  # The holder meets the same error at its next journal write.


class Locks(Store):
    def acquire(
        self,
        cluster: str,
        scope: str,
        lease: float,
        patience: float,
        waiting: Callable[[str], None],
        pause: Callable[[float], None] = time.sleep,
    ) -> Lock:
        """Takes a lock, waiting up to `patience` seconds for its holder to release it or for the lease to run out."""
        holder, reported = _new_holder(), ""
        give_up_at = time.monotonic() + patience
        while isinstance(answer := self._take(cluster, scope, holder, lease), str):
            rival = answer.partition(" ")[0]
            if time.monotonic() > give_up_at:
                raise RefusedError(f"the lock on {scope} has been held by {rival} for over {patience:g} s")
            if rival != reported:
                waiting(reported := rival)
            pause(POLL)
        return Lock(self._database, cluster, scope, answer, lease)

    def try_acquire(self, cluster: str, scope: str, lease: float) -> Lock | None:
        answer = self._take(cluster, scope, _new_holder(), lease)
        return None if isinstance(answer, str) else Lock(self._database, cluster, scope, answer, lease)

    def held(self, cluster: str | None = None) -> list[tuple[str, str]]:
        """The cluster and scope of each lease that has not run out."""
        live = "holder IS NOT NULL AND expires_at > now() AND cluster = coalesce(%s, cluster)"
        rows = self._database.rows(f"SELECT cluster, scope FROM locks WHERE {live}", cluster)
        return [(row["cluster"], row["scope"]) for row in rows]

    @transactional
    def _take(self, db: Connection, cluster: str, scope: str, holder: str, lease: float) -> int | str:
        """Tries once. Returns the new epoch, or else the holder that is in the way."""
        lock_until_commit(db, cluster)
        rows = db.execute(
            """SELECT scope, holder, expires_at > clock_timestamp() AS live FROM locks
               WHERE cluster = %s AND holder <> %s FOR UPDATE""",
            [cluster, holder],
        )
        rivals = [row for row in rows if overlap(row["scope"], scope)]
        if live := [row["holder"] for row in rivals if row["live"]]:
            return str(live[0])
        expired = [row["scope"] for row in rivals]
        db.execute("UPDATE locks SET holder = NULL WHERE cluster = %s AND scope = ANY(%s)", [cluster, expired])
        taken = db.execute(
            """INSERT INTO locks
               VALUES (%s, %s, nextval('epochs'), %s, clock_timestamp() + %s * interval '1 second')
               ON CONFLICT (cluster, scope) DO UPDATE
               SET epoch = excluded.epoch, holder = excluded.holder, expires_at = excluded.expires_at
               RETURNING epoch""",
            [cluster, scope, holder, lease],
        )
        return int(taken.fetchall()[0]["epoch"])


def _new_holder() -> str:
    return f"{socket.gethostname()}:{os.getpid()} ({new_id('lock')})"
