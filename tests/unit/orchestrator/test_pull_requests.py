import pytest

from pawl.agents import pipeline
from pawl.agents.incident_scope import IncidentScope
from pawl.config import Config, Timing
from pawl.domain.reports import TransactionResult
from pawl.evidence.baseline import baseline_for
from pawl.orchestrator.pull_requests import why_not_to_revert, with_what_remains
from tests.support.objects import evidence, preview, ref, step, workload

RECOVERED = TransactionResult(state="open", verdict="recovered", reason="the symptoms stayed gone for 10 s")


@pytest.mark.parametrize(
    ("failing", "others", "verdict"),
    [(None, [], "recovered"), ("ErrImagePull", [], "improved"), ("ErrImagePull", ["deployment/covers"], "recovered")],
    ids=["nothing remains", "a second fault remains", "it is another incident's"],
)
def test_a_merge_resolves_an_incident_only_if_none_of_its_symptoms_remain(failing, others, verdict):
    covers = workload("covers", failing=failing)
    before, after = evidence(workload("index", failing="ErrImagePull"), covers), evidence(workload("index"), covers)
    change = preview(step(before, "k8s.scale", ref("Deployment", "index"), replicas=3))
    baseline = baseline_for(before, before.metrics, change, Timing())
    assert {str(symptom.reading.subject) for symptom in baseline.symptoms} == {"deployment/index"}
    found, scope = pipeline.detect(after, Config().weights), IncidentScope(after, "deployment/index", others)
    result = with_what_remains(RECOVERED, baseline, found, scope)
    assert (result.verdict, "deployment/covers" in result.reason) == (verdict, verdict == "improved")


@pytest.mark.parametrize(
    ("was_live", "verdict", "reverts"),
    [(True, "inconclusive", False), (True, "regressed", True), (False, "inconclusive", True)],
)
def test_missing_data_after_the_sync_is_no_reason_to_revert_what_was_measured_to_help(was_live, verdict, reverts):
    result = TransactionResult(state="open", verdict=verdict)
    assert bool(why_not_to_revert(RECOVERED if was_live else None, result)) != reverts
