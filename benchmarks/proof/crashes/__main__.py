"""Usage: python -m benchmarks.proof.crashes --kills 200 --seed 1

It kills Pawl at the first boundary where no process has died yet: around each ledger commit, checkpoint and cluster
write. It treats the recovering process the same way until no new boundary appears, and then kills at random moments.
The scenarios are a repair, a harmful change and a plan of two writes, with a 1 s lease and a 3 s hold.
"""

import json
import math
import os
import platform
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.proof.crashes.campaign import Campaign
from benchmarks.proof.crashes.episode import TIMING
from benchmarks.proof.crashes.scenarios import SCENARIOS
from benchmarks.proof.crashes.summary import summarise
from pawl.drills import lab
from pawl.home import home
from pawl.ledger.embedded import EmbeddedServer

NAMESPACES_AT_ONCE = 2
RANDOM_SHARE = 1 / 4


def main(
    kills: Annotated[int, typer.Option(min=0, help="The least number. A quarter of it comes at random moments.")] = 200,
    seed: Annotated[int, typer.Option(help="Chooses the random moments.")] = 1,
    only: Annotated[str | None, typer.Option(help="One scenario: repair, harm or two-writes.")] = None,
    output: Annotated[Path | None, typer.Option(help="Where to store the summary, as well as printing it.")] = None,
) -> None:
    """Kill Pawl at every durable boundary and at random moments. Exits with 1 if anything is amiss afterwards."""
    scenarios = [scenario for scenario in SCENARIOS if only in (None, scenario.name)]
    if not scenarios:
        raise typer.BadParameter(f"there is no scenario {only!r}")
    began_at, commit, share = time.monotonic(), _commit(), kills / len(SCENARIOS)
    with ExitStack() as started_here:
        if not lab.running():
            started_here.callback(lab.down)
        if not (server := EmbeddedServer(home())).exists or not server.is_running():
            started_here.callback(server.stop)
        cluster = lab.up()
        campaigns = [Campaign(cluster, scenario, seed) for scenario in scenarios]
        with ThreadPoolExecutor(NAMESPACES_AT_ONCE) as pool:
            list(pool.map(lambda each: each.run(math.ceil(share * RANDOM_SHARE), math.ceil(share)), campaigns))
    summary = {
        "commit": commit,
        "seed": seed,
        "seconds": round(time.monotonic() - began_at),
        "machine": f"{os.cpu_count()} cores, {platform.machine()}, {platform.system()}, {cluster.provider} lab",
        "timing": TIMING,
        **summarise([episode for campaign in campaigns for episode in campaign.episodes]),
    }
    print(text := json.dumps(summary, indent=2))
    if output:
        output.write_text(text + "\n")
    raise typer.Exit(bool(summary["problems"]))


def _commit() -> str:
    command = ["git", "describe", "--always", "--dirty", "--abbrev=12"]
    described = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True, timeout=30)
    return described.stdout.strip() or "unknown"


if __name__ == "__main__":
    typer.run(main)
