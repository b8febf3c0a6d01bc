from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from threading import Barrier

import pytest

from pawl.domain.cases import Rationale
from pawl.domain.errors import PawlError
from pawl.domain.reports import TransactionResult
from pawl.domain.states import ProposalState
from pawl.ledger.database import Database, new_id
from pawl.ledger.incidents import Run
from pawl.ledger.journal import TransactionRecord
from pawl.ledger.ledger import Ledger
from tests.support.objects import NAMESPACE, preview


@pytest.fixture
def ledger(database_url):
    with closing(Database(database_url)) as database:
        yield Ledger(database)


@pytest.fixture
def take(ledger):
    """Takes a lock without waiting. Its lease is too long to run out, or be renewed, by itself."""
    with ExitStack() as held:
        yield lambda scope="cluster", cluster="east": held.enter_context(
            ledger.locks.acquire(cluster, scope, lease=3600, patience=0, waiting=print)
        )


@pytest.fixture
def start_run(ledger):
    def start(**fields):
        run = Run(**{"id": new_id("run"), "cluster": "east", "namespace": NAMESPACE} | fields)
        ledger.incidents.start(run)
        return run.id

    return start


@pytest.fixture
def run(start_run):
    return start_run()


@pytest.fixture
def incident(ledger, run):
    return ledger.incidents.join(run, "deployment/index").id


@pytest.fixture
def proposal(ledger, run, incident):
    ledger.proposals.add("prop-1", run, "key", preview(), None, expiry=900, grounds=Rationale())
    return "prop-1"


@pytest.fixture
def record(incident):
    place = {"cluster": "east", "namespace": NAMESPACE, "scope": "cluster"}
    return TransactionRecord(
        id="txn-1", **place, incident=incident, previews=[], result=TransactionResult(state="open")
    )


@pytest.fixture
def lock(ledger, take, record, proposal):
    """The cluster's lock, with `record` open under it."""
    ledger.proposals.decide(proposal, ProposalState.APPROVED, "ada")
    ledger.transactions.admit(held := take(), record, proposal)
    return held


@pytest.fixture
def race():
    """Starts the calls together. Returns what each returned, or the PawlError that it raised."""

    def run_together(*calls):
        line = Barrier(len(calls))

        def outcome(call):
            line.wait()
            try:
                return call()
            except PawlError as error:
                return error

        with ThreadPoolExecutor(len(calls)) as pool:
            return list(pool.map(outcome, calls))

    return run_together
