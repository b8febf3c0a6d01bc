"""Runs what the whole suite is compared with, on its seed and at its commit, and writes the report.

pawl bench --suite all --seed N --json > benchmarks/results/all.json
python -m benchmarks.ablations [cold] [no-runbooks] [ablations] [baselines]
"""

import sys
from collections.abc import Callable
from pathlib import Path

from pawl.cli.scoreboard import require_valid
from pawl.cli.spectating import Display
from pawl.drills.bench.catalog import problem_named, suite_named
from pawl.drills.bench.documents import read_all, results_text
from pawl.drills.bench.harness import open_lab, run_all
from pawl.drills.bench.provenance import provenance
from pawl.drills.bench.report.page import binding_k, render
from pawl.drills.bench.results import Results, Run
from pawl.drills.bench.trial import Trial
from pawl.drills.bench.variants import BASELINES, Ablation, Variant

RESULTS = Path(__file__).parent / "results"
OF_THE_TRANSACTION = (Ablation.NO_RETRY, Ablation.NO_UNDO, Ablation.NO_PARTIAL_COMMITS)
Comparison = tuple[list[Run], list[Variant]]
"""The usual runs, and the variants to repeat each with."""


def cold(runs: list[Run]) -> Comparison:
    return [run for run in runs if run.repairable], [Variant(ablation=Ablation.COLD)]


def without_runbooks(runs: list[Run]) -> Comparison:
    """Only a run that created something, such as a Job, can have used one."""
    used = [run for run in runs if any(what.startswith("create ") for _, what in run.writes)]
    return used, [Variant(ablation=Ablation.NO_RUNBOOKS)]


def ablations(runs: list[Run]) -> Comparison:
    usual = _hard(runs)
    return usual, [*(Variant(ablation=each) for each in OF_THE_TRANSACTION), *(Variant(k=k) for k in binding_k(usual))]


def baselines(runs: list[Run]) -> Comparison:
    return _hard(runs), [Variant(agent=agent) for agent in BASELINES]


def _hard(runs: list[Run]) -> list[Run]:
    return [run for run in runs if problem_named(run.problem) in suite_named("ablation")]


COMPARISONS: dict[str, Callable[[list[Run]], Comparison]] = {
    "cold": cold,
    "no-runbooks": without_runbooks,
    "ablations": ablations,
    "baselines": baselines,
}


def compare(whole: Results, usual: list[Run], variants: list[Variant]) -> Results:
    trials = [Trial(problem_named(run.problem), variant, run.seed) for variant in variants for run in usual]
    display = Display(len(trials))
    lab = open_lab(whole.provider, whole.profile, display)
    if provenance(lab)["commit"] != whole.commit:
        sys.exit(f"all.json is of commit {whole.commit}: run the whole suite again first")
    with display.live:
        results = run_all(lab, trials, whole.conditions, display)
    require_valid(results)
    return results


def main() -> None:
    if unknown := set(sys.argv[1:]) - set(COMPARISONS):
        sys.exit(f"there is no comparison {min(unknown)!r}: choose from {', '.join(COMPARISONS)}")
    [whole] = read_all([RESULTS / "all.json"])
    for name in sys.argv[1:] or COMPARISONS:
        results = compare(whole, *COMPARISONS[name](whole.runs))
        (RESULTS / f"{name}.json").write_text(results_text(results), "utf-8")
    compared = read_all([RESULTS / "baselines.json", RESULTS / "ablations.json"])
    (RESULTS / "report.html").write_text(render([whole, *compared]), "utf-8")


if __name__ == "__main__":
    main()
