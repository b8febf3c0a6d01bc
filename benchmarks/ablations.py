"""Runs every baseline and ablation on the `ablation` suite, and writes the report.

pawl bench --suite all --seed N --json > benchmarks/results/all.json
python -m benchmarks.ablations
"""

from pathlib import Path

from pawl.cli.spectating import Display
from pawl.drills.bench.catalog import suite_named
from pawl.drills.bench.documents import read_all, results_text
from pawl.drills.bench.harness import open_lab, run_all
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
    with display.live:
        ablations = run_all(lab, trials, display)
    (RESULTS / "ablations.json").write_text(results_text(ablations), "utf-8")
    (RESULTS / "report.html").write_text(render([whole, ablations]), "utf-8")


if __name__ == "__main__":
    main()
