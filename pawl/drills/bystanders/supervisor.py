"""Starts the chosen bystanders, runs each on a thread, and removes them."""

import threading
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from random import Random

from pawl.domain.errors import UsageError
from pawl.drills.bystanders.activities import (
    AutoscalerBystander,
    Bystander,
    CronJobBystander,
    DeploysBystander,
    TrafficBystander,
)
from pawl.drills.bystanders.starvation import StarvedNode
from pawl.drills.lab import Lab, LabError

NAMES = ("autoscaler", "cronjob", "deploys", "random-errors", "thin-traffic", "starved-node")
KINDS: dict[str, type[Bystander]] = {
    "autoscaler": AutoscalerBystander,
    "cronjob": CronJobBystander,
    "deploys": DeploysBystander,
    "starved-node": StarvedNode,
}
ERROR_SHARE = 0.002
"""A fifth of what the applications' SLOs allow."""
TRAFFIC_SHARE = 0.2
FAILED_STEPS = 5
"""A bystander gives up after this many failed steps in a row. A single step may fail on a starved node."""


def check_names(names: Collection[str]) -> None:
    if unknown := sorted(set(names) - set(NAMES)):
        raise UsageError(f"there is no bystander {unknown[0]!r}: choose among {', '.join(NAMES)}")


@contextmanager
def running(
    lab: Lab,
    namespace: str,
    names: Collection[str],
    seed: int,
    *,
    error_share: float = ERROR_SHARE,
    traffic_share: float = TRAFFIC_SHARE,
    speed: float = 1,
) -> Iterator[None]:
    """Run the bystanders `names` beside the application that already runs in `namespace`.

    The shares are those of `random-errors` and `thin-traffic`, and `speed` divides the pauses between steps.
    If a bystander gave up, leaving the block raises LabError: the run was calmer than it claims.
    """
    check_names(names)
    if not (0 <= error_share <= 1 and 0 <= traffic_share <= 1):
        raise UsageError("the shares of errors and of traffic must lie between 0 and 1")
    stopping = threading.Event()
    chosen = [
        kind(name, lab, namespace, Random(f"{seed}/{name}"), stopping) for name, kind in KINDS.items() if name in names
    ]
    if of_traffic := [name for name in NAMES if name in names and name not in KINDS]:
        share = traffic_share if "thin-traffic" in names else 1
        errors = error_share if "random-errors" in names else 0
        chosen.append(
            TrafficBystander(" with ".join(of_traffic), lab, namespace, Random(seed), stopping, share, errors, seed)
        )
    with ExitStack() as stack:
        for bystander in chosen:
            stack.callback(bystander.stop)
            bystander.start()
        pool = stack.enter_context(ThreadPoolExecutor(len(NAMES), thread_name_prefix="bystander"))
        stack.callback(stopping.set)
        threads = [pool.submit(_keep_going, bystander, speed) for bystander in chosen]
        yield
    for thread in threads:
        thread.result()


def _keep_going(bystander: Bystander, speed: float) -> None:
    failures = 0
    while not bystander.stopping.wait(bystander.pause() / speed):
        try:
            bystander.step()
            failures = 0
        except LabError as error:
            failures += 1
            if failures == FAILED_STEPS:
                raise LabError(f"the bystander {bystander.name} gave up: {error}") from error
