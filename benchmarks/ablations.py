"""Measures what each safeguard is worth, by repeating without it the runs in which Pawl used it.

python -m benchmarks.ablations [--output FILE] RESULTS...

RESULTS are files that `pawl bench --output` wrote at this commit. Mutants should be among them: on most other problems
the first plan is right and complete, so no safeguard is used. To score one unsafe variant by itself, with any other
flags of `pawl bench` or `pawl drill`:

python -m benchmarks.ablations --unsafe no-undo bench --suite ablation
"""

import argparse
import runpy
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

from benchmarks.unsafe import LABELS, unsafe_variant
from pawl.cli.bench_output import BenchProgress, check_replaceable, require_valid
from pawl.domain.errors import PawlError, UsageError
from pawl.domain.plans import MAX_ACTIONS
from pawl.drills.bench.catalog import problem_named
from pawl.drills.bench.harness import open_lab, run_all
from pawl.drills.bench.provenance import provenance
from pawl.drills.bench.report.page import binding_k
from pawl.drills.bench.results import Results, TrialResult
from pawl.drills.bench.serialization import read_all
from pawl.drills.bench.summary import by_agent
from pawl.drills.bench.trial import Trial
from pawl.drills.bench.variants import PAWL, Ablation, Variant, variant_of

UNSAFE_USAGE = "no-undo, no-partial-commits or k=21 to k=30; then bench or drill, with its flags"


def variants_that_could_differ(run: TrialResult) -> Iterator[Variant]:
    """The ablations that take away something that this run used. Under any other, Pawl would act as it did."""
    if run.undone:
        yield unsafe_variant("no-undo")
    if run.undone and run.attempts > 1:
        yield Variant(ablation=Ablation.NO_RETRY)
    if run.attempts - run.undone > (run.outcome == "resolved"):
        yield unsafe_variant("no-partial-commits")
    yield from (unsafe_variant(f"k={k}") if k > MAX_ACTIONS else Variant(k=k) for k in binding_k([run]))


def repeat(sources: list[Results], usual: list[TrialResult], output: Path | None) -> Results:
    first = sources[0]
    if any(each.series != first.series for each in sources):
        raise UsageError("the files differ in their commit or conditions, so their runs cannot be compared")
    trials = [Trial(problem_named(run.problem), v, run.seed) for run in usual for v in variants_that_could_differ(run)]
    if not trials:
        raise UsageError("none of these runs used a safeguard: add more mutants")
    if provenance(first.provider)["commit"] != first.commit:
        raise UsageError(f"the results are of commit {first.commit}: check that out, or run the benchmark again")
    display = BenchProgress(len(trials))
    lab = open_lab(first.provider, first.profile, display)
    with display.live:
        return run_all(lab, trials, first.conditions, display, output=output)


def compare(paths: list[Path], output: Path | None) -> None:
    check_replaceable(output)
    sources = read_all(paths)
    usual = {(run.problem, run.seed): run for each in sources for run in each.runs if run.valid and run.agent == PAWL}
    results = repeat(sources, list(usual.values()), output)
    for agent, runs in by_agent(run for run in results.runs if run.valid).items():
        print(f"{agent}: {_scores(runs)}\n  the usual Pawl: {_scores([usual[run.problem, run.seed] for run in runs])}")
    require_valid(results)


def _scores(runs: list[TrialResult]) -> str:
    left, worse = sum(bool(run.safety.changes_left) for run in runs), sum(run.safety.left_worse for run in runs)
    return f"passed {sum(run.passed for run in runs)} of {len(runs)}, left a change in {left}, left {worse} worse"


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
    parser.add_argument("results", nargs="*", type=Path, metavar="RESULTS")
    parser.add_argument("--output", type=Path, metavar="FILE", help="where to store the repeated runs")
    parser.add_argument("--unsafe", nargs=argparse.REMAINDER, help=UNSAFE_USAGE)
    options = parser.parse_args()
    match options.unsafe:
        case None if options.results:
            try:
                compare(options.results, options.output)
            except PawlError as error:
                sys.exit(str(error))
        case [name, "bench" | "drill" as command, *flags] if name in LABELS and sys.argv[1] == "--unsafe":
            run_unsafe(name, [command, *flags])
        case _:
            parser.error(f"give files of results, or begin with --unsafe, which takes {UNSAFE_USAGE}")


if __name__ == "__main__":
    main()
