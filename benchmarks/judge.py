"""Tests the benchmark's judge: every reference repair has to pass, and no cheat may.

python -m benchmarks.judge [PROBLEM ...] [--seed N] [--jobs N] [--only repair|cheats] [--output FILE]
"""

import argparse
import json
import os
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from filelock import FileLock

from pawl.domain.objects import Json
from pawl.drills import lab as labs
from pawl.drills.bench.catalog import problem_named, problems, suites
from pawl.drills.bench.judge_check import try_the_cheats, try_the_repair
from pawl.drills.bench.namespaces import SLOTS
from pawl.drills.bench.problem import BenchProblem
from pawl.drills.bench.provenance import provenance

TRIALS = {"repair": try_the_repair, "cheats": try_the_cheats}


def rulings(lab: labs.Lab, problem: BenchProblem, trial: str, seed: int, stopping: threading.Event) -> list[Json]:
    found, started_at = [], time.monotonic()
    try:
        for tried, should_pass, flaw in TRIALS[trial](lab, problem, seed, stopping):
            found.append({"tried": tried, "passed": not flaw, "right": should_pass != bool(flaw), "ruling": flaw})
    except labs.LabError as error:
        found.append({"tried": trial, "passed": None, "right": False, "ruling": f"invalid: {error}"})
    for ruling in found:
        mark = "ok   " if ruling["right"] else "WRONG"
        took = time.monotonic() - started_at
        print(f"{mark} {problem.name} ({took:.0f} s), {ruling['tried']}: {ruling['ruling'] or 'healthy'}", flush=True)
    return [{"problem": problem.name, "trial": trial, **ruling} for ruling in found]


def _merge_into(path: Path, found: list[Json]) -> None:
    """Merges rulings into the file. A problem that is tested again replaces its own, and leaves the others."""
    with FileLock(Path(tempfile.gettempdir(), f"{path.name}.lock"), timeout=60):
        earlier = json.loads(path.read_text())["rulings"] if path.exists() else []
        again = {(ruling["problem"], ruling["trial"]) for ruling in found}
        kept = [ruling for ruling in earlier if (ruling["problem"], ruling["trial"]) not in again]
        lines = map(json.dumps, sorted([*kept, *found], key=lambda ruling: ruling["problem"]))
        path.write_text('{"rulings": [\n' + ",\n".join(lines) + "\n]}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=SLOTS)
    parser.add_argument("--only", choices=list(TRIALS))
    parser.add_argument("--output", type=Path)
    options = parser.parse_args()
    if unknown := set(options.problems) - {problem.name for suite in suites().values() for problem in suite}:
        parser.error(f"there is no problem {min(unknown)!r}")
    chosen = sorted(map(problem_named, options.problems) if options.problems else problems(), key=lambda p: p.alone)
    work = [(p, t) for p in chosen for t in TRIALS if options.only in (None, t) and (p.group.faulty or t == "repair")]
    lab, stopping = labs.up(), threading.Event()
    if not labs.is_current(lab):
        sys.exit("the running lab was started from other code: run `pawl lab down` first")
    origin = provenance(lab.provider)
    os.nice(4)  # The lab's applications get the CPU first.
    with ThreadPoolExecutor(options.jobs) as pool:
        try:
            found = [
                r for rs in pool.map(lambda job: rulings(lab, job[0], job[1], options.seed, stopping), work) for r in rs
            ]
        finally:
            stopping.set()
    if options.output:
        _merge_into(options.output, [{**ruling, **origin, "seed": options.seed} for ruling in found])
    sys.exit(not all(ruling["right"] for ruling in found))


if __name__ == "__main__":
    main()
