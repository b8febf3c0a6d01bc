from functools import partial

import pytest

from pawl.domain.errors import LockLostError, RefusedError
from pawl.domain.plans import Write
from pawl.domain.states import EntryState
from pawl.drills.lab import wait_until
from pawl.ledger.locks import Lock
from tests.support.objects import ref

WRITE = Write(verb="patch", target=ref("Deployment", "index"))


def run_out_every_lease(ledger):
    ledger.database.rows("UPDATE locks SET expires_at = now() - interval '1 second'")


@pytest.mark.parametrize("scopes", [["cluster"] * 4, ["cluster", "namespace/a"] * 2])
def test_of_rivals_exactly_one_gets_the_lock(take, race, scopes):
    outcomes = race(*(partial(take, scope) for scope in scopes))
    assert sorted(type(outcome).__name__ for outcome in outcomes) == [Lock.__name__, *[RefusedError.__name__] * 3]


@pytest.mark.parametrize("order", [("cluster", "namespace/a"), ("namespace/a", "cluster")])
def test_the_cluster_and_a_namespace_exclude_each_other_until_release(take, order):
    first = take(order[0])
    with pytest.raises(RefusedError, match="held by"):
        take(order[1])
    first.release()
    assert take(order[1]).epoch > first.epoch


def test_other_namespaces_and_other_clusters_are_free(ledger, take):
    places = [("east", "namespace/a"), ("east", "namespace/b"), ("west", "cluster"), ("west", "runs/a")]
    for cluster, scope in places:
        take(scope, cluster)
    assert sorted(ledger.locks.held()) == places


def test_a_live_holder_renews_its_lease(ledger):
    def expiry():
        return ledger.database.rows("SELECT expires_at FROM locks")[0]["expires_at"]

    with ledger.locks.acquire("east", "cluster", lease=0.4, patience=0, waiting=print):
        first = expiry()
        wait_until(lambda: expiry() > first, "the lease to be renewed", 60, 0.05)
    assert ledger.locks.held() == []


def test_a_rival_waits_out_the_lease_and_says_so_once(ledger, take):
    stalled, told = take(), []

    def on_waiting(holder):
        told.append(holder)
        run_out_every_lease(ledger)

    with ledger.locks.acquire("east", "cluster", lease=3600, patience=60, waiting=on_waiting) as successor:
        stalled.release()
        assert (len(told), ledger.locks.held()) == (1, [("east", "cluster")])
        assert successor.epoch > stalled.epoch


@pytest.mark.parametrize("successor_scope", ["cluster", "namespace/library"])
def test_a_lost_lock_can_write_nothing(ledger, take, lock, record, proposal, successor_scope):
    entry = ledger.journal.intend(lock, record.id, WRITE, "1", for_undo=False)
    run_out_every_lease(ledger)
    take(successor_scope).release()
    for write in (
        partial(ledger.journal.intend, lock, record.id, WRITE, "2", for_undo=False),
        partial(ledger.journal.intend, lock, record.id, WRITE, "2", for_undo=True),
        partial(ledger.journal.mark, lock, entry, EntryState.APPLIED),
        partial(ledger.transactions.update, lock, record),
        partial(ledger.transactions.admit, lock, record, proposal),
    ):
        with pytest.raises(LockLostError):
            write()
    assert ledger.journal.of(record.id) == [entry]
