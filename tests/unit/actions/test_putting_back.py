"""Only part of what a kept repair took back counts as put back, and so may stay without a gain."""

from dataclasses import replace

import pytest

from pawl.actions.risk_table import risk_of
from pawl.evidence.history import OwnTransaction, OwnWork
from tests.support.objects import NOW, configmap, evidence, ref, step

TUNING = ref("ConfigMap", "tuning")
GOOD = {"mode": "fast", "size": "1", "app.conf": "a 1\nb 1\nc 1\n"}
EDITED = {"mode": "slow", "size": "2", "app.conf": "a 2\nb 2\nc 1\n"}


def setting(found, values):
    return step(found, "k8s.patch", TUNING, edits=[{"path": f"data.{k}", "value": v} for k, v in values.items()])


def is_put_back(values, kept=True):
    repair = setting(evidence(configmap("tuning", EDITED)), GOOD)
    work = OwnWork([OwnTransaction(repair.writes, NOW - 60, NOW - 30, kept)])
    found = replace(evidence(configmap("tuning", GOOD)), own_work=work)
    change = setting(found, values)
    risk = risk_of(found, change, change.writes[0])
    return risk.level == "guarded" and "puts back" in str(risk)


@pytest.mark.parametrize("values", [{"mode": "slow"}, {"app.conf": "a 1\nb 2\nc 1\n"}])
def test_one_edit_of_a_group_can_be_put_back(values):
    assert is_put_back(values)
    assert not is_put_back(values, kept=False)


@pytest.mark.parametrize(
    "values",
    [
        EDITED,
        {"mode": "new"},
        {"mode": "slow", "other": "1"},
        {"app.conf": "a 2\nb 1\n"},
        {"app.conf": "a 3\nb 1\nc 1\n"},
    ],
)
def test_the_whole_fault_or_anything_new_is_not(values):
    assert not is_put_back(values)
