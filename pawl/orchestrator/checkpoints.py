"""LangGraph's PostgreSQL checkpointer, with the ledger's connection pool and its retries."""

from weakref import WeakSet

from langgraph.checkpoint.postgres import PostgresSaver

from pawl.ledger.database import Database, durable
from pawl.ledger.schema import exclusively

_set_up: WeakSet[Database] = WeakSet()


def open_checkpoints(database: Database) -> PostgresSaver:
    if database not in _set_up:
        exclusively(database, lambda connection: PostgresSaver(connection).setup())
        _set_up.add(database)
    saver = PostgresSaver(database.pool)
    saver.supports_pipeline = False  # See `UnpipelinedCursor`.
    # Each of these is a read or an upsert, and so is safe to repeat.
    for method in ("get_tuple", "put", "put_writes", "delete_thread"):
        setattr(saver, method, durable(getattr(saver, method)))
    return saver
