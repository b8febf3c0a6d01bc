"""The undo agent: takes back what did not help. It reads the journal, and needs neither evidence nor a model."""

from pawl.actions.k8s.workloads import only_replaces_pods
from pawl.domain.reports import Attempt, TransactionResult
from pawl.domain.states import State, Verdict
from pawl.transaction.transaction import Transaction


def undo(transaction: Transaction) -> TransactionResult:
    transaction.undo()
    return transaction.result


def is_a_useless_restart(attempt: Attempt) -> bool:
    """Whether it only replaced pods, and was measured to do neither good nor harm."""
    result = attempt.result
    is_harmless = result.verdict is Verdict.UNCHANGED and result.state is State.APPLIED_NO_UNDO
    return is_harmless and all(map(only_replaces_pods, attempt.plans))


def reason_to_stop(attempt: Attempt) -> str | None:
    """Why the investigation has to stop and call a person, or None if it may try something else."""
    result = attempt.result
    if result.state.needs_escalation and not is_a_useless_restart(attempt):
        return f"{result.state}: {result.state.meaning} ({result.reason})"
    if result.deserves_retry and not result.interrupted:
        return f"{result.verdict or result.state}: {result.reason}; {result.state.meaning}"
    return None
