"""Runs every baseline and ablation on the `ablation` suite, and writes the report.

pawl bench --suite all --seed N --json > benchmarks/results/all.json
python -m benchmarks.ablations
"""

import sys
from pathlib import Path

from pawl.cli.scoreboard import require_valid
from pawl.cli.spectating import Display
from pawl.drills.bench.catalog import suite_named
from pawl.drills.bench.documents import read_all, results_text
from pawl.drills.bench.harness import open_lab, run_all
from pawl.drills.bench.provenance import provenance
from pawl.drills.bench.report.page import binding_k, render
from pawl.drills.bench.trial import Trial
from pawl.drills.bench.variants import BASELINES, Ablation, Variant

RESULTS = Path(__file__).parent / "results"


def main() -> None:
    [whole] = read_all([RESULTS / "all.json"])
    problems = {problem.name: problem for problem in suite_named("ablation")}
    usual = [run for run in whole.runs if run.problem in problems]
    variants = [
        *(Variant(ablation=ablation) for ablation in Ablation),
        *(Variant(k=k) for k in binding_k(usual)),
        *(Variant(agent=agent) for agent in BASELINES),
    ]
    trials = [Trial(problems[run.problem], variant, run.seed) for variant in variants for run in usual]
    display = Display(len(trials))
    lab = open_lab(whole.provider, display)
    if provenance(lab)["commit"] != whole.commit:
        sys.exit(f"all.json is of commit {whole.commit}: run the whole suite again first")
    with display.live:
        ablations = run_all(lab, trials, display)
    require_valid(ablations)
    # With the runs that they are compared with, they stay meaningful when the whole suite is run again.
    ablations = ablations.model_copy(update={"runs": [*usual, *ablations.runs]})
    (RESULTS / "ablations.json").write_text(results_text(ablations), "utf-8")
    (RESULTS / "report.html").write_text(render([whole, ablations]), "utf-8")


if __name__ == "__main__":
    main()
