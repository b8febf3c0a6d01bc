"""Takes back what did not help. It reads the journal, and needs neither evidence nor a model."""

from pawl.domain.reports import Result
from pawl.transaction.transaction import Transaction


def undo(transaction: Transaction) -> Result:
    transaction.undo()
    return transaction.result


def lesson(result: Result) -> str | None:
    """Why the investigation has to stop and call a person, or None if it may try something else."""
    if result.state.calls_a_person:
        return f"{result.state}: {result.state.meaning} ({result.reason})"
    if result.says_nothing_of_the_plan and not result.interrupted:
        return f"{result.verdict or result.state}: {result.reason}; {result.state.meaning}"
    return None
