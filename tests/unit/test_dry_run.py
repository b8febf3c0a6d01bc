"""Which plan `run --dry-run` shows, where the API server or a policy refuses some."""

import pytest

from pawl.agents.case import cause
from pawl.domain.advice import Advice
from pawl.domain.plans import Call, Preview, RefusedPlanError
from pawl.service import repairing
from tests.support.objects import ref


def blamed(name):
    target = ref("Deployment", name)
    return cause(target, "it fails", 0.9, [], [(name, Call(action="k8s.restart", target=target))])


@pytest.mark.parametrize(
    ("refused", "shown", "reason"),
    [
        ([], "index", "nothing was changed"),
        (["index"], "printer", "nothing was changed"),
        (["index", "printer"], "index", "refused: not index"),
    ],
)
def test_it_goes_on_past_a_refusal_as_a_run_does(monkeypatch, refused, shown, reason):
    def refusing_some(_context, _evidence, plan, by_person):
        change = Preview(plan=plan, steps=[])
        if plan.summary in refused:
            raise RefusedPlanError(f"not {plan.summary}", change)
        return change

    monkeypatch.setattr(repairing, "worked_out", refusing_some)
    change, why = repairing._first_change(None, None, None, [blamed("index"), blamed("printer")], Advice())
    assert (change.plan.summary, why) == (shown, reason)
