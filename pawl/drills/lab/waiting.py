"""Waits on conditions."""

import time
from collections.abc import Callable

from pawl.domain.objects import Json
from pawl.drills.lab.errors import LabError


def wait_until(condition: Callable[[], object], what: str, timeout: float = 120, interval: float = 0.3) -> None:
    """Poll until `condition` is true. A LabError means "not yet", and the last one is reported at the deadline."""
    deadline = time.monotonic() + timeout
    while True:
        reason = ""
        try:
            if condition():
                return
        except LabError as error:
            reason = f": {error}"
        if time.monotonic() >= deadline:
            raise LabError(f"waited {timeout:g} s for {what}{reason}")
        time.sleep(interval)


def is_settled(workload: Json) -> bool:
    """Whether a workload has finished rolling out: it has exactly the pods that it asks for, all current and ready."""
    status = workload["status"]
    counts = {status.get(count, 0) for count in ("replicas", "updatedReplicas", "readyReplicas")}
    seen = status.get("observedGeneration") == workload["metadata"]["generation"]
    return seen and counts == {workload["spec"]["replicas"]}
