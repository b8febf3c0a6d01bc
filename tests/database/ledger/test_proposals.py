from functools import partial

import pytest

from pawl.domain.cases import Rationale
from pawl.domain.errors import RefusedError
from pawl.domain.reports import Report
from pawl.domain.states import ProposalState
from tests.support.objects import preview

APPROVED, REJECTED = ProposalState.APPROVED, ProposalState.REJECTED


def let_expire(ledger):
    ledger.database.rows("UPDATE proposals SET expires_at = now() - interval '1 second'")


def events(ledger, incident):
    return [event.event for event in ledger.audit.of(incident)]


def test_a_node_that_runs_twice_proposes_once(ledger, run, incident, proposal):
    ledger.proposals.add(proposal, run, "key", preview(), None, 900, Rationale())
    assert ([each.id for each in ledger.proposals.waiting()], events(ledger, incident)) == (
        [proposal],
        ["opened", "proposed"],
    )


def test_expiry_is_stored_and_calls_a_person(ledger, incident, proposal):
    ledger.incidents.conclude(Report(incident=incident, outcome="awaiting_approval"))
    let_expire(ledger)
    with pytest.raises(RefusedError, match="has expired"):
        ledger.proposals.decide(proposal, APPROVED, "ada")
    assert ledger.database.rows("SELECT state FROM proposals") == [{"state": "expired"}]
    assert (events(ledger, incident).count("expired"), ledger.incidents.get(incident).outcome) == (1, "escalated")


@pytest.mark.parametrize("answer", [APPROVED, REJECTED])
def test_of_two_answers_at_once_one_counts_and_the_other_is_told(ledger, race, incident, proposal, answer):
    outcomes = race(*(partial(ledger.proposals.decide, proposal, answer, actor) for actor in ("ada", "ben")))
    [refusal] = filter(None, outcomes)
    assert f"already {answer} by {ledger.proposals.get(proposal).decided_by}" in str(refusal)
    assert events(ledger, incident).count(answer) == 1


def test_a_no_beats_a_yes_that_has_not_been_used(ledger, race, proposal):
    race(*(partial(ledger.proposals.decide, proposal, answer, "ada") for answer in (APPROVED, REJECTED)))
    assert ledger.proposals.get(proposal).state == REJECTED


def test_a_no_and_the_first_write_cannot_both_win(ledger, race, take, record, proposal):
    ledger.proposals.decide(proposal, APPROVED, "ada")
    admitting = partial(ledger.transactions.admit, take(), record, proposal)
    admitted, rejected = (
        not error for error in race(admitting, partial(ledger.proposals.decide, proposal, REJECTED, "ben"))
    )
    assert admitted != rejected
    assert bool(ledger.transactions.get(record.id)) == admitted


def test_an_approval_is_used_once(ledger, lock, record, proposal):
    with pytest.raises(RefusedError, match="has been used"):
        ledger.transactions.admit(lock, record.model_copy(update={"id": "txn-2"}), proposal)
    used = ledger.proposals.get(proposal)
    assert (used.state, used.decided_by, used.transaction) == ("used", "ada", record.id)
    assert ledger.transactions.get("txn-2") is None


@pytest.mark.parametrize("answer", [None, REJECTED, APPROVED], ids=["pending", "rejected", "approved too long ago"])
def test_nothing_opens_without_a_valid_approval(ledger, take, record, proposal, answer):
    if answer:
        ledger.proposals.decide(proposal, answer, "ada")
    if answer is APPROVED:
        let_expire(ledger)
    with pytest.raises(RefusedError):
        ledger.transactions.admit(take(), record, proposal)
    assert ledger.transactions.unsettled() == []
