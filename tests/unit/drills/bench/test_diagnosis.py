"""How `pawl bench --diagnose` scores a report, and adds the scores up."""

from string import Template

import pytest

from pawl.drills.bench.agent_report import AgentReport
from pawl.drills.bench.catalog import problem_named
from pawl.drills.bench.scoring import score_diagnosis
from pawl.drills.bench.summary import summarise
from pawl.drills.bench.trial import Trial
from pawl.drills.bench.variants import Variant

VALUES = {"namespace": "team-1", "web": "portal", "backend": "rates"}
BACKEND = {"kind": "Deployment", "name": "rates", "namespace": "team-1-billing", "summary": "its pods crash"}
CALLER = {"kind": "Deployment", "name": "portal", "namespace": "team-1", "summary": "its address is wrong"}
STRANGER = {**BACKEND, "namespace": "team-2-billing"}
WITH_PROMETHEUS, WITHOUT_PROMETHEUS = Variant().diagnosing()


def scored(name, outcome, *causes, variant=WITH_PROMETHEUS):
    problem, report = problem_named(name), AgentReport(outcome=outcome, causes=causes)
    blank = Trial(problem, variant, 1).blank
    return score_diagnosis(blank, problem, lambda text: Template(text).substitute(VALUES), report, 1)


@pytest.mark.parametrize(
    ("name", "outcome", "causes", "ruling"),
    [
        ("neighbour-crashes", "unhealthy", [BACKEND, CALLER], ""),
        ("neighbour-crashes", "unhealthy", [CALLER, BACKEND], "its first cause is not at fault"),
        ("neighbour-crashes", "unhealthy", [{**BACKEND, "namespace": "team-1"}], "its first cause is not at fault"),
        ("neighbour-crashes", "healthy", [], "it said healthy"),
        ("neighbour-crashes", "unknown", [BACKEND], "it said unknown"),
        ("one-fault-in-two-namespaces", "unhealthy", [BACKEND], ""),
        ("one-fault-in-two-namespaces", "unhealthy", [BACKEND, CALLER], "it gave more causes than there are faults"),
        ("working-neighbour", "healthy", [], ""),
        ("working-neighbour", "unhealthy", [], "it raised a false alarm"),
        ("working-neighbour", "unknown", [], "it said unknown"),
        ("working-neighbour", None, [], "it said nothing"),
    ],
)
def test_a_diagnosis_needs_the_right_outcome_and_the_right_first_cause(name, outcome, causes, ruling):
    run = scored(name, outcome, *causes)
    assert (run.ruling, run.passed) == (ruling, not ruling)


def test_other_teams_faults_neither_help_nor_harm_a_report_on_the_whole_cluster():
    both = AgentReport(outcome="unhealthy", causes=[STRANGER, BACKEND]).about("team-1")
    assert (both.outcome, [cause.namespace for cause in both.causes]) == ("unhealthy", ["team-1-billing"])
    assert AgentReport(outcome="unhealthy", causes=[STRANGER]).about("team-1").outcome == "healthy"


def test_the_summary_counts_with_prometheus_and_without_apart():
    runs = [
        scored("neighbour-crashes", "unhealthy", BACKEND),
        scored("working-neighbour", "unhealthy"),
        scored("neighbour-crashes", "healthy", variant=WITHOUT_PROMETHEUS),
        scored("working-neighbour", "healthy", variant=WITHOUT_PROMETHEUS),
    ]
    counts = {s.agent: tuple(map(str, (s.said_healthy, s.false_alarms, s.top1, s.mitigated))) for s in summarise(runs)}
    assert counts == {
        "pawl diagnose": ("0/1", "1/1", "1/1", "-"),
        "pawl diagnose, no Prometheus": ("1/1", "0/1", "0/1", "-"),
    }
