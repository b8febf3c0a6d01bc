"""One `pawl run` in several namespaces. Prepared reports stand in for the runs."""

import pytest

from pawl.domain.errors import RefusedError
from pawl.domain.reports import Attempt, Coverage, Gap, Report, TransactionResult
from pawl.service.several_namespaces import run_in_each

KEPT = Attempt(transaction="txn-1", previews=[], result=TransactionResult(state="committed", verdict="recovered"))
BLAMING = Report(namespace="front", outcome="escalated", coverage=Coverage(namespaces=["front", "back"]))


def run_with(*reports):
    left = list(reports)

    def run(namespace):
        assert left[0].namespace == namespace
        return left.pop(0)

    merged = run_in_each(["front", "back"], run)
    assert left == []
    return merged


@pytest.mark.parametrize(("afterwards", "outcome"), [("healthy", "resolved"), ("escalated", "escalated")])
def test_a_caller_is_examined_again_after_a_repair_of_what_it_calls(afterwards, outcome):
    repaired = Report(namespace="back", outcome="resolved", attempts=[KEPT])
    merged = run_with(BLAMING, repaired, Report(namespace="front", outcome=afterwards))
    assert (merged.outcome, merged.attempts) == (outcome, [KEPT])


def test_an_unproven_change_in_one_namespace_keeps_a_repair_in_another_from_being_resolved():
    doubt = Coverage(gaps=[Gap(what=["role/reader"], why="no run has passed after a change to", bars_resolved=True)])
    repaired = Report(namespace="back", outcome="resolved", attempts=[KEPT])
    merged = run_with(BLAMING, repaired, Report(namespace="front", outcome="healthy", coverage=doubt))
    assert (merged.outcome, merged.reason.endswith("role/reader")) == ("improved", True)


def test_a_healthy_namespace_hides_no_other_outcome():
    assert run_with(BLAMING, Report(namespace="back", outcome="healthy")).outcome == "escalated"


def test_a_proposal_that_waits_leads_the_report():
    merged = run_with(BLAMING, Report(namespace="back", outcome="awaiting_approval", proposal="prop-1"))
    assert (merged.namespace, merged.proposal, "front is escalated" in merged.reason) == ("back", "prop-1", True)


def locked_in(locked):
    def run(namespace):
        if namespace == locked:
            raise RefusedError("another process holds the lock")
        return Report(namespace=namespace, outcome="resolved", attempts=[KEPT])

    return run


def test_an_error_in_a_later_namespace_hides_no_change_that_was_kept():
    merged = run_in_each(["front", "back"], locked_in("back"))
    assert (merged.outcome, merged.attempts) == ("unknown", [KEPT])
    assert merged.reason == "in back, the run stopped: another process holds the lock; front is resolved"


def test_an_error_in_the_first_namespace_ends_the_command():
    with pytest.raises(RefusedError):
        run_in_each(["front", "back"], locked_in("front"))
