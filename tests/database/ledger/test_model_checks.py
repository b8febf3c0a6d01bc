"""Which of a model's checks the watcher and the pull requests go on sending."""

import pytest

from pawl.domain.plans import ModelCheck
from pawl.domain.states import ProposalState
from pawl.transaction.context import live_model_checks
from tests.support.objects import NAMESPACE, ref
from tests.support.slack.incidents import CLUSTER, Trouble, change


@pytest.mark.parametrize(("text_is_the_fault", "text"), [(True, "Sign in"), (False, None)])
def test_a_rejected_repair_does_not_end_the_fault_that_its_check_showed(ledger, text_is_the_fault, text):
    request = {"service": ref("Service", "index"), "port": "80", "path": "/login"}
    check = ModelCheck(**request, status=200, contains="Sign in", text_is_the_fault=text_is_the_fault)
    plan = change().plan.model_copy(update={"checks": [check]})
    trouble = Trouble(ledger).propose(change().model_copy(update={"plan": plan}))
    assert list(live_model_checks(ledger, CLUSTER, NAMESPACE)) == [check]

    ledger.proposals.decide(trouble.proposal, ProposalState.REJECTED, "cleo")
    [later] = live_model_checks(ledger, CLUSTER, NAMESPACE)
    assert (later.status, later.contains) == (None, text)
