"""Follows a change, or its undo, until it has reached the running pods and those that it replaces are gone."""

import math
import time
from collections.abc import Callable

from pawl.domain.effects import Sample
from pawl.domain.objects import Ref
from pawl.domain.plans import Step
from pawl.sensing.view import View
from pawl.sensing.watch import Watch
from pawl.sensing.workloads import is_draining

POLL = 1.0


class Landing:
    """Samples a change or an undo, and notes when it has landed: it has reached the pods, and the old ones are gone."""

    def __init__(self, watch: Watch, steps: list[Step], shows_arrival: Callable[[Sample], bool]) -> None:
        self._watch, self._steps, self._shows_arrival = watch, steps, shows_arrival
        self.started_at = time.monotonic()
        self.landed_at: float | None = None
        self.samples: list[Sample] = []
        self.view: View | None = None

    def sample(self, held: bool = False) -> Sample:
        """Waits for the next poll, and measures.

        `held` means that a Job is still running, so the clock has not started.
        """
        if self.samples:
            time.sleep(max(0, self.samples[-1].at + POLL - time.monotonic()))
        at = time.monotonic()
        self.started_at = at if held else self.started_at
        measured = self._watch.measure(math.inf if self.landed_at is None else time.time() - at + self.landed_at)
        view = self.view = measured.view
        # Besides the steps' own rollouts, a controller may restart the readers of a ConfigMap.
        refs = {*(ref for step in self._steps for ref in step.rollouts), *self._watch.reach.changed}
        workloads = [workload for workload in view.workloads if Ref.of(workload) in refs] if view else []
        rolling = [status for w in workloads if view and (status := self._watch.status_of(view, w)).rolling]
        draining = view is not None and any(is_draining(view, workload) for workload in workloads)
        in_time = at - self.started_at < max(step.lands_in for step in self._steps)
        under_way = [step for step in self._steps if at - self.started_at < step.propagation]
        dipping = in_time and any(status.serving < status.wanted for status in rolling)
        sample = Sample(at, measured.readings, bool(rolling) or draining, dipping, bool(under_way), measured.stall)
        has_arrived = not under_way or (all(step.lands_early for step in under_way) and self._shows_arrival(sample))
        if self.landed_at is None and view and has_arrived and not (sample.rolling or held):
            self.landed_at = at
        self.samples.append(sample)
        return sample
