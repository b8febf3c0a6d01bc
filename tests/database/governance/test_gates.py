import pytest

from pawl.domain.cases import Rationale
from pawl.domain.errors import RefusedError
from pawl.domain.reports import TransactionResult
from pawl.domain.states import ProposalState
from pawl.governance.gates import check_idempotency, idempotency_key
from tests.support.objects import preview


@pytest.fixture
def second(ledger, run, lock, record):
    """Ends the first proposal's transaction, then approves a second proposal and puts it to the gate."""

    def check(key="key", **ending):
        ledger.transactions.update(lock, record.model_copy(update={"result": TransactionResult(**ending)}))
        ledger.proposals.add("prop-2", run, key, preview(), None, 900, Rationale())
        ledger.proposals.decide("prop-2", ProposalState.APPROVED, "ada")
        check_idempotency(ledger, ledger.proposals.get("prop-2"))
        return ledger.proposals.get("prop-2").state

    return check


@pytest.mark.parametrize(("state", "verdict"), [("open", None), ("committed", "recovered"), ("undone", "unchanged")])
def test_a_duplicate_is_stopped_and_points_to_its_twin(ledger, second, state, verdict):
    with pytest.raises(RefusedError, match="prop-1 has already made this change"):
        second(state=state, verdict=verdict)
    duplicate = ledger.proposals.get("prop-2")
    assert (duplicate.state, duplicate.note) == (ProposalState.SUPERSEDED, "by prop-1")


def test_another_value_is_a_new_attempt(second):
    assert second("another key", state="undone", verdict="unchanged") is ProposalState.APPROVED


def test_a_change_that_was_never_judged_may_be_made_again(second):
    assert second(state="undone", interrupted=True) is ProposalState.APPROVED


def test_a_new_episode_starts_afresh(ledger, second):
    ledger.database.rows("UPDATE incidents SET episode = 2")
    assert second(state="committed", verdict="recovered") is ProposalState.APPROVED


def test_the_key_names_the_incident_and_what_the_change_lies_on_top_of():
    change = preview()
    keys = [idempotency_key(change, "a", []), idempotency_key(change, "b", []), idempotency_key(change, "a", [change])]
    assert len(set(keys)) == 3
