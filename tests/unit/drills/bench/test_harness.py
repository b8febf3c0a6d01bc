"""The harness, with a stand-in for the lab and for each run."""

from contextlib import nullcontext
from unittest.mock import Mock

import pytest

from pawl.drills.bench import harness
from pawl.drills.bench.catalog import problem_named
from pawl.drills.bench.results import BenchConditions
from pawl.drills.bench.serialization import read_all
from pawl.drills.bench.trial import Trial
from pawl.drills.bench.variants import Variant

TRIALS = [Trial(problem_named("target-port"), Variant(), seed) for seed in (1, 2, 3)]
STOCK = BenchConditions(profile="stock", bystanders=("cronjob",), allow=("guarded",))


def test_a_stopped_benchmark_keeps_its_rows_and_resumes_only_under_the_same_conditions(tmp_path, monkeypatch):
    def run_all(conditions, *runs):
        monkeypatch.setattr(harness, "run_trial", Mock(side_effect=runs))
        return harness.run_all(Mock(provider="native"), TRIALS, conditions, Mock(), 1, output=tmp_path / "out.json")

    monkeypatch.setenv("PAWL_HOME", str(tmp_path))
    monkeypatch.setattr(harness, "open_ledger", nullcontext)
    first, second, third = (trial.blank for trial in TRIALS)
    with pytest.raises(KeyboardInterrupt):
        run_all(STOCK, first, KeyboardInterrupt, KeyboardInterrupt)
    [stopped] = read_all([tmp_path / "out.json"])
    assert (stopped.runs, stopped.missing, stopped.conditions) == ([first], 2, STOCK)
    assert run_all(BenchConditions(), first, second, third).resumed == 0
    whole = run_all(STOCK, second, third)
    assert (whole.resumed, whole.missing, read_all([tmp_path / "out.json"])[0].runs) == (1, 0, [first, second, third])
