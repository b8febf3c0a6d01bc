"""A report about some objects: what counts as theirs, and what it may call healthy."""

from pawl.agents import pipeline
from pawl.cli.repair_output import print_report
from pawl.domain.objects import Ref
from pawl.domain.reports import Report
from pawl.domain.signals import Weights
from pawl.service.views import ReportView
from tests.support.cases import crashing, desk, pod_of
from tests.support.objects import NAMESPACE, evidence, service, workload

LIBRARY = [*desk(), *crashing(), service("index"), *workload("archive")]


def assess(kind, name):
    priors = pipeline.Priors(selected=[Ref.to(kind, NAMESPACE, name)])
    return pipeline.assess(evidence(*LIBRARY), Weights(), priors)


def test_an_unrelated_fault_is_named_and_neither_diagnosed_nor_repaired():
    found = assess("Deployment", "archive")
    assert (found.detection.outcome, found.causes) == ("healthy", [])
    assert "deployment/index" in found.detection.coverage.other_symptoms


def test_a_fault_in_a_dependency_counts():
    found = assess("Deployment", "desk")
    assert (found.detection.outcome, found.causes[0].name) == ("unhealthy", "index")
    assert found.detection.coverage.other_symptoms == []


def test_a_pod_has_the_symptoms_of_its_owner():
    assert assess("Pod", pod_of(crashing())["metadata"]["name"]).detection.outcome == "unhealthy"


def test_what_was_not_examined_is_never_healthy():
    found = assess("Secret", "login").detection
    assert (found.outcome, "secret/login" in found.coverage.why_unknown) == ("unknown", True)


def test_a_report_leads_with_its_scope_impact_and_cause_and_says_each_once(capsys):
    found = assess("Deployment", "index")
    symptom, [cause, *_] = found.detection.symptoms[0].summary, found.causes
    cause = cause.model_copy(update={"evidence": [symptom], "next_step": "read the log"})
    facts = {"symptoms": found.detection.symptoms, "coverage": found.detection.coverage, "causes": [cause]}
    print_report(ReportView.of(Report(namespace=NAMESPACE, outcome="escalated", reason=cause.next_step, **facts)))
    text = capsys.readouterr().out
    headings = [line for line in text.splitlines() if line and not line.startswith(" ")]
    assert headings[:4] == [f"escalated (only deployment/index, namespace {NAMESPACE})", "Impact", "Cause", "Next step"]
    assert (text.count(symptom), text.count("read the log")) == (1, 1)
