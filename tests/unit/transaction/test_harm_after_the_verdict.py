"""Harm that shows only while a transaction ends. The journal and the measurement are stand-ins."""

from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from pawl.agents.undo import reason_to_stop
from pawl.config import Config
from pawl.domain.reports import TransactionResult
from pawl.domain.states import EntryState
from pawl.ledger.journal import TransactionRecord
from pawl.ledger.outcomes import AttemptEffect
from pawl.transaction import transaction
from pawl.transaction.rollback import HealthAfterUndo
from tests.support.objects import NAMESPACE, evidence, preview, ref, slo, step, workload


@pytest.mark.parametrize(
    ("harm", "verdict", "effect"),
    [([], "unchanged", AttemptEffect.FAILED), ([slo(0.9, summary="it fails")], "regressed", AttemptEffect.HARMED)],
)
def test_harm_after_a_useless_restart_stops_the_run(monkeypatch, harm, verdict, effect):
    monkeypatch.setattr(transaction, "roll_back", lambda _: [SimpleNamespace(state=EntryState.NO_INVERSE, note="")])
    monkeypatch.setattr(transaction, "measure_after_undo", lambda *_: HealthAfterUndo(1, 1, harm))
    monkeypatch.setattr(transaction, "release_fields", Mock())
    restart = preview(step(evidence(workload("index")), "k8s.restart", ref("Deployment", "index")))
    place = {"cluster": "east", "namespace": NAMESPACE, "scope": NAMESPACE, "incident": "inc-1"}
    judged = TransactionResult(state="open", verdict="unchanged")
    record = TransactionRecord(id="txn-1", **place, previews=[restart], result=judged)
    ending = transaction.Transaction(Mock(config=Config()), Mock(), record)
    ending.release = ending._sampler = Mock()
    ending.undo()
    assert (ending.result.state, ending.result.verdict) == ("applied_no_undo", verdict)
    assert (bool(reason_to_stop(ending.record.attempt)), AttemptEffect.of(ending.result)) == (bool(harm), effect)
