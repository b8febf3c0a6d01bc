"""Takes one safeguard out of a running Pawl, to show that the checker notices. Each is a `tamper` for the launcher."""

from typing import Any
from unittest.mock import patch

from langgraph.checkpoint.postgres import PostgresSaver

from pawl.domain.plans import Write
from pawl.domain.states import EntryState
from pawl.ledger.journal import Journal, JournalEntry, Transactions
from pawl.ledger.locks import Lock, Locks
from pawl.transaction.writer import BACKWARD, Writer


def remove_the_lock() -> None:
    patch.object(Locks, "_take", return_value=1).start()
    patch.object(Lock, "hold").start()
    # Without a lock, a live transaction cannot be told from an orphan, and would be undone as one.
    patch.object(Transactions, "unsettled", return_value=[]).start()


def remove_the_journal() -> None:
    def unrecorded(
        _: Journal, __: Lock, transaction: str, write: Write, version: str, for_undo: bool, *___: Any
    ) -> JournalEntry:
        facts = {"write": write, "inverse": write.inverse, "resource_version": version, "for_undo": for_undo}
        return JournalEntry.model_validate(
            {"id": "w-0", "transaction": transaction, "state": EntryState.INTENDED, **facts}
        )

    patch.object(Journal, "intend", unrecorded).start()


def remove_the_undo() -> None:
    send = Writer.patch

    def pretend(writer: Writer, before: Any, after: Any, manager: str, transaction: str) -> Any:
        return after if manager == BACKWARD else send(writer, before, after, manager, transaction)

    patch.object(Writer, "patch", pretend).start()


def remove_the_checkpoints() -> None:
    patch.object(PostgresSaver, "get_tuple", return_value=None).start()
