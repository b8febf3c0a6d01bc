"""The undo agent: takes back what did not help. It reads the journal, and needs neither evidence nor a model."""

from pawl.domain.reports import TransactionResult
from pawl.transaction.transaction import Transaction


def undo(transaction: Transaction) -> TransactionResult:
    transaction.undo()
    return transaction.result


def reason_to_stop(result: TransactionResult) -> str | None:
    """Why the investigation has to stop and call a person, or None if it may try something else."""
    if result.state.needs_escalation:
        return f"{result.state}: {result.state.meaning} ({result.reason})"
    if result.deserves_retry and not result.interrupted:
        return f"{result.verdict or result.state}: {result.reason}; {result.state.meaning}"
    return None
