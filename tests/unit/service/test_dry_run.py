"""Which plan `run --dry-run` shows, where the API server or a policy refuses some."""

import pytest

from pawl.domain.conversation import Advice
from pawl.domain.plans import ActionCall, DryRun, RefusedPlanError
from pawl.service import repair
from tests.support.cases import cause
from tests.support.objects import ref


def blamed(name):
    target = ref("Deployment", name)
    return cause(target, "it fails", 0.9, [], [(name, ActionCall(action="k8s.restart", target=target))])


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
        change = DryRun(plan=plan, steps=[])
        if plan.summary in refused:
            raise RefusedPlanError(f"not {plan.summary}", change)
        return change

    monkeypatch.setattr(repair, "dry_run_with_caveats", refusing_some)
    change, why = repair._first_change(None, None, None, [blamed("index"), blamed("printer")], Advice(), ())
    assert (change.plan.summary, why) == (shown, reason)
