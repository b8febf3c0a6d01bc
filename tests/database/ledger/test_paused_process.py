"""A process that is paused in the middle of a write keeps no row from its successor. A thread stands in for it."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

from pawl.ledger.database import OUTAGE_PATIENCE
from pawl.orchestrator.checkpoints import open_checkpoints

CHECKPOINT = {"configurable": {"thread_id": "run-1", "checkpoint_ns": "", "checkpoint_id": "1"}}
IS_WRITING = """SELECT 1 FROM pg_locks WHERE relation = 'checkpoint_writes'::regclass AND mode = 'RowExclusiveLock'
                AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"""


def test_a_half_written_checkpoint_is_given_up(ledger):
    paused, successor = open_checkpoints(ledger.database), open_checkpoints(ledger.database)
    rows_of, has_paused, may_go_on = paused._dump_writes, Event(), Event()

    def rows_and_a_pause(*args):
        yield from rows_of(*args)
        has_paused.set()
        may_go_on.wait()

    def take_over():
        OUTAGE_PATIENCE.set(0)
        has_paused.wait()
        while not ledger.database.rows(IS_WRITING):
            may_go_on.wait(0.05)
        successor.put_writes(CHECKPOINT, [("investigation", "the successor's")], "task")

    paused._dump_writes = rows_and_a_pause
    with ThreadPoolExecutor(2) as pool:
        # A row of this size leaves the client's buffer at once.
        late = pool.submit(paused.put_writes, CHECKPOINT, [("investigation", "x" * 100_000)], "task")
        try:
            pool.submit(take_over).result(timeout=120)
        finally:
            may_go_on.set()
        late.result()
    [stored] = ledger.database.rows("SELECT blob FROM checkpoint_writes")
    assert b"the successor's" in stored["blob"]
