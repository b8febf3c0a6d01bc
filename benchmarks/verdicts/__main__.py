"""python -m benchmarks.verdicts: how many useless changes are kept, and how many right repairs are undone.

It draws 0.1 to 100 requests a second, a fault that fails 1.5% to all of them, a scrape of 30 or 60 s, background errors
and stalls. A quarter of the faults drift, and a quarter come in bursts. The traffic can decide if an ideal test, which
knows when the fault began and looks once, would err no more often than Pawl is designed to.
"""

import argparse
import json
import random
import statistics
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from benchmarks.verdicts.runs import Run, play
from pawl.domain.objects import Json


def summary(runs: list[Run], is_wrong: Callable[[Run], bool]) -> Json:
    def by(name: str) -> Json:
        values = sorted({getattr(each.scenario, name) for each in runs})
        groups = {value: [each for each in runs if getattr(each.scenario, name) == value] for value in values}
        return {str(value): f"{sum(map(is_wrong, group))} of {len(group)}" for value, group in groups.items()}

    return {
        "runs": len(runs),
        "wrong": sum(map(is_wrong, runs)),
        "verdicts": dict(Counter(each.verdict for each in runs)),
        "median seconds from the landing": round(statistics.median(each.seconds for each in runs)),
        **{f"wrong by {name}": by(name) for name in ("shape", "fault", "rate", "scrape")},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3000, help="of each kind")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--scrape", type=float, help="seconds, in place of 30 and 60")
    parser.add_argument("--output", type=Path, default=Path("benchmarks/results/verdicts.json"))
    options = parser.parse_args()
    chance = random.Random(options.seed)
    (useless, _), (right, declined) = (play(chance, cures, options.runs, options.scrape) for cures in (False, True))
    results = {
        "seed": options.seed,
        "useless changes kept": summary(useless, lambda each: each.is_kept),
        "right repairs undone, where the traffic can decide": summary(
            [each for each in right if each.traffic_can_decide], lambda each: not each.is_kept
        ),
        "right repairs undone, of all": summary(right, lambda each: not each.is_kept),
        "right repairs declined beforehand": {
            "all": len(declined),
            "of faults in bursts": sum(each.scenario.shape == "bursts" for each in declined),
            "of other faults, where the traffic can decide": sum(
                each.scenario.shape != "bursts" and each.traffic_can_decide for each in declined
            ),
        },
    }
    options.output.write_text(text := json.dumps(results, indent=2) + "\n", "utf-8")
    print(text)


main()
