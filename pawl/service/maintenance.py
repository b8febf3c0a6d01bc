"""Database maintenance: pruning, backup, restore, and stopping the embedded server."""

import os
from collections.abc import Callable
from dataclasses import astuple, dataclass
from pathlib import Path

from pawl.config.settings import Retention
from pawl.domain.errors import LedgerError, RefusedError, UsageError
from pawl.domain.states import ProposalState
from pawl.home import home
from pawl.ledger import backups
from pawl.ledger.embedded import EmbeddedServer
from pawl.ledger.journal import TransactionRecord
from pawl.ledger.ledger import Ledger, database_url, open_ledger

RESTORED = "the ledger was restored from a backup, and knows nothing of what happened after it"


@dataclass(frozen=True)
class Pruned:
    """How many of each were pruned."""

    runs: int = 0
    incidents: int = 0
    alerts: int = 0
    versions: int = 0

    def __bool__(self) -> bool:
        return any(astuple(self))

    def __add__(self, other: "Pruned") -> "Pruned":
        return Pruned(*(mine + theirs for mine, theirs in zip(astuple(self), astuple(other), strict=True)))


def prune_a_batch(ledger: Ledger, keep: Retention, cluster: str | None) -> Pruned:
    from pawl.orchestrator.checkpoints import open_checkpoints

    runs, checkpoints = ledger.pruning.old_runs(cluster, keep.checkpoint_days), open_checkpoints(ledger.database)
    for run in runs:
        checkpoints.delete_thread(run)
    ledger.pruning.note_pruned(runs)
    days = keep.evidence_days
    incidents, alerts = ledger.pruning.evidence(cluster, days), ledger.pruning.stray_alerts(cluster, days)
    return Pruned(len(runs), incidents, alerts, ledger.pruning.versions(cluster, keep.history_days))


def prune(ledger: Ledger, keep: Retention) -> Pruned:
    """Prunes all that is past its retention, in every cluster."""
    total = Pruned()
    while batch := prune_a_batch(ledger, keep, None):
        total += batch
    return total


def back_up(path: Path, waiting: Callable[[str], None]) -> list[str]:
    """Dumps the database, and returns the ids of the transactions that dead processes left open.

    It first waits for each live transaction's verdict, and calls `waiting` with its id.
    """
    with open_ledger():
        return backups.dump(database_url(), path, waiting)


def restore(path: Path, actor: str) -> list[TransactionRecord]:
    """Restores a dump, and returns the transactions that are open in it.

    Writes are halted and approvals withdrawn, since they may have been used after the dump was made.
    """
    backups.restore(database_url(), path)
    try:
        with open_ledger() as ledger:
            ledger.halts.stop_everything(actor, RESTORED)
            for proposal in ledger.proposals.waiting():
                if proposal.state is ProposalState.APPROVED:
                    ledger.proposals.withdraw(proposal.id, RESTORED)
            return ledger.transactions.unsettled()
    except (LedgerError, KeyboardInterrupt) as error:
        why = str(error) or "it was interrupted"
        raise LedgerError(f"the data is restored, but run `pawl stop` before any service starts: {why}") from error


def stop_database() -> bool:
    """Stops the embedded PostgreSQL. Returns False if it was not running."""
    if os.environ.get("PAWL_DATABASE_URL"):
        raise UsageError("PAWL_DATABASE_URL is set, and that server is not Pawl's to stop")
    server = EmbeddedServer(home())
    if server.exists and server.is_running():
        with open_ledger() as ledger:
            if ledger.jobs.is_served():
                raise RefusedError("`pawl serve` is using the database: stop it first")
            if ledger.locks.held():
                raise RefusedError("another Pawl command is using the database: let it finish, or `pawl stop` it")
    return server.stop()
