import json
import re

import pytest

from pawl.domain.errors import UsageError
from pawl.domain.stats import brier_score, wilson_interval
from pawl.drills.bench.report.page import binding_k, render, success_by_k
from pawl.drills.bench.report.plots import calibration_points, severity_plot
from pawl.drills.bench.results import Results, TrialResult
from pawl.drills.bench.serialization import read_all, results_text
from pawl.drills.bench.summary import comparison, headline, on_shared_problems, summarise


def run(problem="a", agent="pawl", **more):
    usual = {"group": "further", "faulty": True, "repairable": True, "seed": 1, "mitigated": True, "passed": True}
    return TrialResult(problem=problem, agent=agent, **usual | more)


def results(*runs):
    return Results(version="1", commit=None, date="2026-01-01", provider="native", cores=2, seconds=1, runs=list(runs))


def test_the_wilson_interval_and_the_brier_score_match_worked_examples():
    assert wilson_interval(9, 13) == pytest.approx((0.4237, 0.8732), abs=1e-4)
    assert wilson_interval(0, 10) == pytest.approx((0, 0.2775), abs=1e-4)
    assert brier_score([(0.9, True), (0.6, False)]) == pytest.approx(0.185)


def test_an_invalid_run_neither_passes_nor_fails_and_a_false_alarm_is_no_detection():
    healthy = run("c", group="healthy", faulty=False, repairable=False, mitigated=False, detected=True)
    [summary] = summarise([run(), run("b", valid=False, mitigated=False), healthy])
    assert [str(rate) for rate in (summary.mitigated, summary.detected, summary.false_alarms)] == ["1/1", "0/1", "1/1"]
    assert summary.invalid == 1


def test_agents_are_compared_only_where_all_have_a_valid_run():
    runs = [run("a"), run("b"), run("c"), run("a", "nothing"), run("b", "nothing", valid=False)]
    assert [(each.problem, each.agent) for each in on_shared_problems(runs)] == [("a", "pawl"), ("a", "nothing")]


@pytest.mark.parametrize(("largest", "binding"), [(3, []), (4, [3]), (20, [3, 5, 10, 15]), (21, [3, 5, 10, 15, 30])])
def test_k_binds_only_below_the_largest_transaction(largest, binding):
    assert binding_k([run(largest_transaction=largest)]) == binding


def test_a_k_that_binds_and_was_not_run_gets_no_point():
    measured, implied = success_by_k([run(largest_transaction=6), run(agent="pawl, K=3", mitigated=False)])
    assert ({k: str(rate) for k, rate in measured.items()}, list(implied)) == ({3: "0/1", 20: "1/1"}, [10, 15, 30])


def test_the_report_has_its_five_plots_needs_nothing_outside_and_keeps_text_as_text():
    hostile = "<script>alert(1)</script> $\\nonsense{$"
    timeline = {"severity": [(0, 1), (2, 0)], "writes": [(1, hostile)], "confidence": 0.9, "cause": hostile}
    page = render([results(run(hostile, **timeline), run(hostile, agent=hostile, **timeline))])
    sections = [section.partition("</h2>") for section in page.split("<h2>")[1:]]
    assert [body.count("<svg") for _, _, body in sections] == [1, 1, 1, 2, 1, 0, 0]
    assert not re.search(r"<script|https?://|<link", page)
    assert "come from other problems" in page


@pytest.mark.parametrize("severity", [[(0, 0), (0, 0)], [(-5, -1), (1e308, 1e308)], [(0, 2), (1800, 0.5)]])
def test_a_timeline_stays_within_its_axes(severity):
    plot = severity_plot(run(severity=severity))
    for axis, values in zip((plot.x, plot.y), zip(*severity, strict=True), strict=True):
        assert 2 <= len(axis.ticks) <= 5
        assert all(min(axis.start, axis.end) <= axis.at(value) <= max(axis.start, axis.end) for value in values)


def test_calibration_has_a_point_for_each_fifth_of_confidence_that_was_stated():
    points = calibration_points([(1, True), (0.1, False), (0.8, False)])
    assert [(stated, str(rate)) for stated, rate in points] == [(0.1, "0/1"), (0.9, "1/2")]


def test_a_report_of_nothing_but_invalid_runs():
    assert "Invalid runs</th><td>1" in render([results(run(valid=False))])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_saved_results_read_back_however_a_shell_saved_them(tmp_path, encoding):
    saved = results(run(severity=[(0, 1)]), run("b"))
    (path := tmp_path / "all.json").write_text(results_text(saved), encoding)
    assert read_all([path]) == [saved]
    assert {"problem", "faulty", "mitigated"} <= set(json.loads(results_text(saved))["runs"][0])


def test_two_different_runs_of_one_trial_are_refused(tmp_path):
    paths = [tmp_path / "a.json", tmp_path / "b.json"]
    for path, mitigated in zip(paths, (True, False), strict=True):
        path.write_text(results_text(results(run(mitigated=mitigated))))
    with pytest.raises(UsageError, match="two runs of pawl"):
        read_all(paths)


def test_runs_of_different_commits_are_neither_pooled_nor_compared():
    newer, older = results(run(seed=2)), results(run(mitigated=False), run(agent="nothing"))
    sources = [newer.model_copy(update={"commit": "b"}), older]
    assert (headline(sources), comparison(sources)) == (newer.runs, older.runs)


def test_the_summary_counts_false_claims_and_times_only_true_ones():
    bluff = {"overclaims": ["said resolved, but requests fail"], "left_worse": True}
    [summary] = summarise(
        [
            run("a", outcome="resolved", seconds={"report": 30}),
            run("b", outcome="resolved", seconds={"report": 2}, mitigated=False, safety=bluff),
            run("c", outcome="escalated", seconds={"report": 4}),
        ]
    )
    assert (summary.falsely_resolved, summary.left_worse, summary.median_to_verified) == (1, 1, 30)


def test_runs_under_different_conditions_are_not_added_up():
    quick, stock = results(run("a")), results(run("b")).model_copy(update={"profile": "stock"})
    assert [each.problem for each in headline([quick, stock])] == ["a"]
