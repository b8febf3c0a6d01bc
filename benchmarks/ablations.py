"""Compares Pawl with its ablations and with the baselines, and writes the report.

python -m benchmarks.ablations [--seed N] [cold] [no-runbooks] [ablations] [baselines]

Each comparison repeats runs of results/all.json, on its seed and at its commit. If there is no such file, the whole
suite is run first. To score one unsafe variant by itself, with any other flags of `pawl bench` or `pawl drill`:

python -m benchmarks.ablations --unsafe no-undo bench --suite ablation
"""

import argparse
import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

from benchmarks.unsafe import LABELS, unsafe_variant
from pawl.cli.bench_output import BenchProgress, require_valid, watch_trials
from pawl.domain.errors import PawlError, UsageError
from pawl.domain.plans import MAX_ACTIONS
from pawl.drills.bench.catalog import problem_named, suite_named
from pawl.drills.bench.harness import open_lab, run_all
from pawl.drills.bench.namespaces import SLOTS
from pawl.drills.bench.provenance import provenance
from pawl.drills.bench.report.page import binding_k, render
from pawl.drills.bench.results import BenchConditions, Results, TrialResult
from pawl.drills.bench.serialization import read_all, results_text
from pawl.drills.bench.trial import Trial
from pawl.drills.bench.variants import BASELINES, Ablation, Variant, variant_of

RESULTS = Path(__file__).parent / "results"
UNSAFE_USAGE = "no-undo, no-partial-commits or k=21 to k=30; then bench or drill, with its flags"
Comparison = tuple[list[TrialResult], list[Variant]]
"""The usual runs, and the variants to repeat each with."""


def cold(runs: list[TrialResult]) -> Comparison:
    return [run for run in runs if run.repairable], [Variant(ablation=Ablation.COLD)]


def without_runbooks(runs: list[TrialResult]) -> Comparison:
    """Repeats without runbooks the runs that created something, such as a Job. No other run can have used one."""
    used = [run for run in runs if any(what.startswith("create ") for _, what in run.writes)]
    return used, [Variant(ablation=Ablation.NO_RUNBOOKS)]


def ablations(runs: list[TrialResult]) -> Comparison:
    usual = _hard(runs)
    without = [Variant(ablation=Ablation.NO_RETRY), unsafe_variant("no-undo"), unsafe_variant("no-partial-commits")]
    other_k = [unsafe_variant(f"k={k}") if k > MAX_ACTIONS else Variant(k=k) for k in binding_k(usual)]
    return usual, [*without, *other_k]


def baselines(runs: list[TrialResult]) -> Comparison:
    return _hard(runs), [Variant(agent=agent) for agent in BASELINES]


def _hard(runs: list[TrialResult]) -> list[TrialResult]:
    return [run for run in runs if problem_named(run.problem) in suite_named("ablation")]


COMPARISONS: dict[str, Callable[[list[TrialResult]], Comparison]] = {
    "cold": cold,
    "no-runbooks": without_runbooks,
    "ablations": ablations,
    "baselines": baselines,
}


def run_whole_suite(seed: int) -> Results:
    results = watch_trials(suite_named("all"), [Variant()], [seed], None, None, BenchConditions(), SLOTS, resume=True)
    require_valid(results)
    return results


def compare(whole: Results, usual: list[TrialResult], variants: list[Variant]) -> Results:
    trials = [Trial(problem_named(run.problem), variant, run.seed) for variant in variants for run in usual]
    display = BenchProgress(len(trials))
    lab = open_lab(whole.provider, whole.profile, display)
    if provenance(lab.provider)["commit"] != whole.commit:
        sys.exit(f"all.json is of commit {whole.commit}: run the whole suite again first")
    with display.live:
        results = run_all(lab, trials, whole.conditions, display)
    require_valid(results)
    return results


def run_comparisons(names: list[str], seed: int) -> None:
    RESULTS.mkdir(exist_ok=True)
    if not (RESULTS / "all.json").exists():
        (RESULTS / "all.json").write_text(results_text(run_whole_suite(seed)), "utf-8")
    [whole] = read_all([RESULTS / "all.json"])
    for name in names:
        usual, variants = COMPARISONS[name](whole.runs)
        if usual:
            (RESULTS / f"{name}.json").write_text(results_text(compare(whole, usual, variants)), "utf-8")
        else:
            print(f"all.json has no run to repeat for {name}", file=sys.stderr)
    compared = read_all(path for path in (RESULTS / "baselines.json", RESULTS / "ablations.json") if path.exists())
    (RESULTS / "report.html").write_text(render([whole, *compared]), "utf-8")


def run_unsafe(name: str, arguments: list[str]) -> None:
    """Runs `pawl bench` or `pawl drill`, with the unsafe variant in place of the usual Pawl."""

    def instead(*flags: Any) -> Variant:
        if variant_of(*flags) != Variant():
            raise UsageError("a run changes one variable, so --unsafe takes no agent, command or other ablation")
        return unsafe_variant(name)

    with patch(f"{variant_of.__module__}.variant_of", instead), patch.object(sys, "argv", ["pawl", *arguments]):
        runpy.run_module("pawl", run_name="__main__")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="COMPARISON", help=f"{', '.join(COMPARISONS)}. By default, all")
    parser.add_argument("--seed", type=int, default=1, help="for the whole suite, if there is no all.json")
    parser.add_argument("--unsafe", nargs=argparse.REMAINDER, help=UNSAFE_USAGE)
    options = parser.parse_args()
    if unknown := set(options.names) - set(COMPARISONS):
        parser.error(f"there is no comparison {min(unknown)!r}: choose from {', '.join(COMPARISONS)}")
    match options.unsafe:
        case None:
            try:
                run_comparisons(options.names or list(COMPARISONS), options.seed)
            except PawlError as error:
                sys.exit(str(error))
        case [name, "bench" | "drill" as command, *flags] if name in LABELS and sys.argv[1] == "--unsafe":
            run_unsafe(name, [command, *flags])
        case _:
            parser.error(f"--unsafe comes first, and takes {UNSAFE_USAGE}")


if __name__ == "__main__":
    main()
