"""Kills the replica that has a transaction open, and times the other's takeover under the default timings."""

import time

from benchmarks.service.process import Served, alert
from pawl.domain.objects import Json
from pawl.drills.lab import wait_until


def timed(service: Served, namespace: str, rounds: int) -> list[Json]:
    other = service.replica()
    other.start()
    try:
        service.post("alerts", {"alerts": [alert(namespace, 0)]})
        return [_kill_the_writer([service, other]) for _ in range(rounds)]
    finally:
        other.kill()


def _kill_the_writer(replicas: list[Served]) -> Json:
    def first(query: str, *params: object) -> Json:
        wait_until(lambda: replicas[0].database.rows(query, *params), query, 180, 0.1)
        return replicas[0].database.rows(query, *params)[0]

    proposal = first("SELECT id FROM proposals WHERE state = 'pending'")["id"]
    replicas[0].post(f"proposals/{proposal}/approve", {})
    opened = first("SELECT t.* FROM transactions t JOIN journal j ON j.transaction = t.id WHERE j.state = 'applied'")
    lock = first("SELECT * FROM locks WHERE scope = %s", opened["scope"])
    victim = next(replica for replica in replicas if f":{replica.pid} " in lock["holder"])
    victim.kill()
    killed_at = time.monotonic()
    first("SELECT 1 FROM locks WHERE scope = %s AND epoch > %s", opened["scope"], lock["epoch"])
    taken_over = time.monotonic() - killed_at
    ended = first("SELECT state FROM transactions WHERE id = %s AND state <> 'open'", opened["id"])
    settled = time.monotonic() - killed_at
    victim.start()
    return {"taken_over_in": round(taken_over, 1), "settled_in": round(settled, 1), "state": ended["state"]}
