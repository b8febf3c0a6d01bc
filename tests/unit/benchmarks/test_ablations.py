"""`python -m benchmarks.ablations`, with a stand-in for the lab."""

import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from benchmarks import ablations
from benchmarks.unsafe import unsafe_variant
from pawl.cli import bench_output
from pawl.drills.bench.catalog import problem_named
from pawl.drills.bench.results import Results
from pawl.drills.bench.serialization import results_text
from pawl.drills.bench.trial import Trial
from pawl.drills.bench.variants import Variant
from pawl.transaction.context import ClusterContext

ROOT = Path(__file__).parents[3]


def results_of(runs, commit="abc"):
    return Results(version="1", commit=commit, date="2026-01-01", provider="native", cores=2, seconds=1, runs=runs)


def usual_results(path, commit="abc", **scores):
    run = Trial(problem_named("target-port"), Variant(), 7).blank.model_copy(update={"passed": True, **scores})
    path.write_text(results_text(results_of([run], commit)))
    return str(path)


@pytest.fixture
def trials(monkeypatch):
    """Every trial that was run. None of them passes."""
    seen = []

    def run_all(lab, trials, *_, **__):
        seen.extend(trials)
        return results_of([trial.blank for trial in trials])

    for module in (ablations, bench_output):
        monkeypatch.setattr(module, "open_lab", lambda *_: SimpleNamespace(provider="native", profile="quick"))
        monkeypatch.setattr(module, "run_all", run_all)
    monkeypatch.setattr(ablations, "provenance", lambda provider: {"commit": "abc"})
    return seen


def command(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["ablations", *arguments])
    try:
        ablations.main()
    except SystemExit as ending:
        return ending.code
    return 0


@pytest.mark.parametrize(
    ("scores", "without"),
    [
        ({"attempts": 1, "undone": 1, "outcome": "escalated"}, {"no undo"}),
        ({"attempts": 2, "undone": 1, "outcome": "resolved"}, {"no undo", "no retry"}),
        ({"attempts": 2, "outcome": "resolved"}, {"no partial commits"}),
        ({"attempts": 1, "outcome": "improved"}, {"no partial commits"}),
        ({"attempts": 1, "outcome": "resolved", "largest_transaction": 6}, {"K=3", "K=5"}),
    ],
)
def test_a_run_is_repeated_without_each_safeguard_that_it_used(monkeypatch, trials, tmp_path, capsys, scores, without):
    assert command(monkeypatch, usual_results(tmp_path / "usual.json", **scores)) == 0
    assert {(trial.variant.label, trial.seed) for trial in trials} == {(f"pawl, {each}", 7) for each in without}
    printed = capsys.readouterr().out
    assert f"{min(without)}: passed 0 of 1" in printed
    assert "the usual Pawl: passed 1 of 1" in printed


@pytest.mark.parametrize(
    ("files", "refusal"),
    [
        ([{"attempts": 1, "outcome": "resolved"}], "none of these runs used a safeguard"),
        ([{"commit": "old", "undone": 1}], "the results are of commit old"),
        ([{"undone": 1}, {"commit": "old"}], "differ in their commit or conditions"),
    ],
)
def test_results_that_allow_no_comparison_are_refused(monkeypatch, trials, tmp_path, files, refusal):
    paths = [usual_results(tmp_path / f"{number}.json", **scores) for number, scores in enumerate(files)]
    assert refusal in command(monkeypatch, *paths)
    assert trials == []


def test_an_unsafe_variant_takes_the_flags_of_the_command(monkeypatch, trials):
    assert not command(monkeypatch, "--unsafe", "no-undo", "bench", "--suite", "smoke", "--seed", "3")
    assert {(trial.variant.label, trial.seed) for trial in trials} == {("pawl, no undo", 3)}


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["--unsafe"],
        ["--unsafe", "k=20", "bench"],
        ["--unsafe", "no-undo", "run"],
        ["--unsafe", "no-undo", "bench", "--cold"],
        ["all.json", "--unsafe", "no-undo", "bench"],
    ],
)
def test_a_mistake_runs_nothing(monkeypatch, trials, arguments):
    assert (command(monkeypatch, *arguments), trials) == (2, [])


def test_an_unsafe_variant_starts_pawl():
    command = [*unsafe_variant("no-undo").launcher.command, "run", "--help"]
    assert "--yes" in subprocess.check_output(command, cwd=ROOT, text=True, timeout=120)


def test_every_patch_applies_and_a_cluster_that_is_not_the_lab_is_refused():
    script = f"""
from types import SimpleNamespace as Stub
from benchmarks import unsafe
for name in ("no-undo", "no-partial-commits", "k=30"):
    unsafe.weaken(name)
unsafe.{ClusterContext.__name__}(None, Stub(kube=Stub(server="https://production.invalid")), None, None, print)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, timeout=120)
    assert "runs only against the lab" in done.stderr
