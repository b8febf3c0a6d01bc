"""Measures Pawl's verdicts live, on the lab's stock profile among bystanders: python -m benchmarks.stock [PART ...]

useless       changes that cannot help, while requests fail at random: are they kept?
repairs       real faults under `pawl run`: are right repairs undone, and is `resolved` true?
harmless      everyday work under `pawl serve`: does it open incidents, or call anyone?
timed-repair  with a check, at a 60 s scrape: seconds from a right repair to its commit
timed-harm    the same, from a harmful change to its undo

Each command gets an empty ledger, `--yes --allow guarded` and the default timings, except that `useless` lowers the
deadline to `--deadline`. The node is not starved during a timed command.
"""

import argparse
import json
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import zip_longest
from pathlib import Path

from benchmarks.stock import harmless, repairs, timed, useless
from benchmarks.stock.results import Results
from benchmarks.stock.trial import CutShortError, Setting
from pawl.domain.errors import PawlError
from pawl.drills import bystanders
from pawl.drills import lab as labs
from pawl.drills.bench.provenance import provenance

PARTS = ("harmless", "useless", "timed-harm", "timed-repair", "repairs")
STARVED = "starved-node"
Job = tuple[str, Callable[[], None]]


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help="by default, all")
    for part, count in {"useless": 10, "repairs": 10, "timed-repair": 2, "timed-harm": 4}.items():
        add(f"--{part}", type=int, default=count, metavar="N", help=f"how many runs (default {count})")
    add("--harmless", type=float, default=30, metavar="MINUTES", help="for how long (default 30)")
    add("--deadline", type=float, default=300, metavar="SECONDS", help="timing.deadline, for `useless` alone (300)")
    add("--without", action="append", default=[], choices=bystanders.NAMES, help="leave out a bystander")
    add("--jobs", type=int, default=4, choices=range(1, 9), metavar="N", help="namespaces at work at once (4)")
    add("--stop-after", type=float, metavar="MINUTES", help="stop then, as Ctrl-C does, and keep the finished rows")
    add("--resume", action="store_true", help="keep the chosen parts' rows, and run only those that are missing")
    add("--seed", type=int, default=1)
    add("--output", type=Path, default=Path(__file__).parent.parent / "results/stock.json")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)!r}: choose among {', '.join(PARTS)}")
    options.parts = options.parts or PARTS
    return options


def plan(setting: Setting, results: Results, options: argparse.Namespace) -> list[Job]:
    """The jobs to run, each in one namespace. The parts take turns, so that a stopped run has some of each."""
    left = partial(results.missing, "useless", options.useless)
    levels = {level: [n for n in left() if n % len(useless.LEVELS) == level] for level in range(len(useless.LEVELS))}
    harms = results.missing("timed-harm", options.timed_harm)
    jobs: dict[str, list[Callable[[], None]]] = {
        "harmless": [partial(harmless.measure, setting, options.harmless) for _ in results.missing("harmless", 1)],
        "useless": [partial(useless.measure, setting, k, ns, options.deadline) for k, ns in levels.items() if ns],
        "timed-harm": [partial(timed.measure_harm, setting, harms)] if harms else [],
        "timed-repair": [
            partial(timed.measure_repair, setting, n) for n in results.missing("timed-repair", options.timed_repair)
        ],
        "repairs": [partial(repairs.measure, setting, n) for n in results.missing("repairs", options.repairs)],
    }
    turns = zip_longest(*([(part, job) for job in jobs[part]] for part in PARTS if part in options.parts))
    return [job for turn in turns for job in turn if job]


def attempt(job: Job, results: Results, stopping: threading.Event) -> bool:
    part, measure = job
    try:
        if not stopping.is_set():
            measure()
    except Exception as error:  # noqa: BLE001  One trial's failure must not cost the others their results.
        if isinstance(error, CutShortError) or not stopping.is_set():
            results.record_failure(part, error)
        return False
    return not stopping.is_set()


def main(options: argparse.Namespace) -> bool:
    lab, stopping = labs.up(profile="stock"), threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGALRM):
        signal.signal(number, lambda *_: stopping.set())
    signal.alarm(round(60 * (options.stop_after or 0)))
    names = [name for name in bystanders.NAMES if name not in options.without]
    about = {**provenance(lab.provider), "profile": lab.profile, "seed": options.seed, "starved_node": STARVED in names}
    results = Results(options.output, about)
    for part in () if options.resume else options.parts:
        results.forget(part)
    setting = Setting(lab, options.seed, [name for name in names if name != STARVED], stopping, results.record)
    with (
        bystanders.running(lab, "default", {STARVED} & set(names), options.seed),
        ThreadPoolExecutor(options.jobs) as pool,
    ):
        finished = list(pool.map(partial(attempt, results=results, stopping=stopping), plan(setting, results, options)))
    print(json.dumps(results.summary(), indent=2))
    return all(finished)


if __name__ == "__main__":
    try:
        sys.exit(0 if main(parse()) else 1)
    except PawlError as error:
        sys.exit(str(error))
