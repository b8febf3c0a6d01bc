"""LangGraph's PostgreSQL checkpointer, on the ledger's connections and with the ledger's patience."""

from langgraph.checkpoint.postgres import PostgresSaver

from pawl.ledger.database import Database, durable
from pawl.ledger.migrate import exclusively


class Checkpoints(PostgresSaver):
    get_tuple = durable(PostgresSaver.get_tuple)
    put = durable(PostgresSaver.put)
    put_writes = durable(PostgresSaver.put_writes)
    delete_thread = durable(PostgresSaver.delete_thread)


def open_checkpoints(database: Database) -> Checkpoints:
    exclusively(database, lambda connection: PostgresSaver(connection).setup())
    return Checkpoints(database.pool)
