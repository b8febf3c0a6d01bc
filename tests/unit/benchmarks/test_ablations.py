"""`python -m benchmarks.ablations`, with a stand-in for the lab."""

import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from benchmarks import ablations
from benchmarks.unsafe import unsafe_variant
from pawl.cli import bench_output
from pawl.drills.bench.results import Results
from pawl.drills.bench.serialization import read_all
from pawl.transaction.context import ClusterContext

ROOT = Path(__file__).parents[3]


@pytest.fixture
def trials(monkeypatch, tmp_path):
    """Every trial that was run."""
    seen = []

    def run_all(lab, trials, *_):
        seen.extend(trials)
        runs = [trial.blank.model_copy(update={"largest_transaction": 21}) for trial in trials]
        return Results(version="1", commit="abc", date="2026-01-01", provider="native", cores=2, seconds=1, runs=runs)

    for module in (ablations, bench_output):
        monkeypatch.setattr(module, "open_lab", lambda *_: SimpleNamespace(provider="native", profile="quick"))
        monkeypatch.setattr(module, "run_all", run_all)
    monkeypatch.setattr(ablations, "provenance", lambda provider: {"commit": "abc"})
    monkeypatch.setattr(ablations, "RESULTS", tmp_path / "results")
    return seen


def command(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["ablations", *arguments])
    try:
        ablations.main()
    except SystemExit as ending:
        return ending.code
    return 0


def test_with_no_earlier_results_it_runs_the_whole_suite_first(monkeypatch, trials):
    assert command(monkeypatch, "--seed", "7", "ablations", "no-runbooks") == 0
    assert {path.name for path in ablations.RESULTS.iterdir()} == {"all.json", "ablations.json", "report.html"}
    [results] = read_all([ablations.RESULTS / "ablations.json"])
    assert {"pawl, no undo", "pawl, no partial commits", "pawl, K=3", "pawl, K=30"} < {r.agent for r in results.runs}
    assert {trial.seed for trial in trials} == {7}


def test_an_unsafe_variant_takes_the_flags_of_the_command(monkeypatch, trials):
    assert not command(monkeypatch, "--unsafe", "no-undo", "bench", "--suite", "smoke", "--seed", "3")
    assert {(trial.variant.label, trial.seed) for trial in trials} == {("pawl, no undo", 3)}


@pytest.mark.parametrize(
    "arguments",
    [
        ["colt"],
        ["--unsafe"],
        ["--unsafe", "k=20", "bench"],
        ["--unsafe", "no-undo", "run"],
        ["--unsafe", "no-undo", "bench", "--cold"],
        ["cold", "--unsafe", "no-undo", "bench"],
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
