"""Which plan `run --dry-run` shows, where the API server or a policy refuses some."""

from unittest.mock import Mock

import pytest

from pawl.domain.plans import ActionCall, DryRun, RefusedPlanError
from pawl.orchestrator.nodes import propose
from pawl.orchestrator.state import Investigation
from pawl.service import repair
from tests.support.cases import cause
from tests.support.objects import evidence, ref

NO_HISTORY = {
    "run.unattended": False,
    **{f"ledger.{reading}.return_value": None for reading in ("incidents.get", "snoozes.over")},
    **{f"ledger.{store}.of.return_value": [] for store in ("proposals", "pull_requests")},
}
"""Makes a stand-in for a run whose ledger is empty."""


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
    def refusing_some(_context, _evidence, plan, *_):
        change = DryRun(plan=plan, steps=[])
        if plan.summary in refused:
            raise RefusedPlanError(f"not {plan.summary}", change)
        return change

    monkeypatch.setattr(propose, "dry_run_with_caveats", refusing_some)
    reader = Mock(branch=None, evidence=evidence(), **NO_HISTORY)
    change, why = repair._first_change(reader, Investigation(causes=[blamed("index"), blamed("printer")]))
    assert (change.plan.summary, why) == (shown, reason)
