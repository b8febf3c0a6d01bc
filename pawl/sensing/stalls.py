"""Notices when everything slows at once, which is no change's doing."""

import math
import time

from pawl.domain.errors import ClusterError, TelemetryError
from pawl.domain.objects import Ref, dig, epoch_seconds
from pawl.sensing.senses import Senses
from pawl.sensing.view import View
from pawl.sensing.yardstick import Yardstick

SLOW_ANSWER = 5
"""Seconds after which the API server counts as stalled, if that is also ten times its quickest answer."""
ASK_EVERY = 2
NODES_ASKED = 5


class Stalls:
    """Detects that the API server, a node or Prometheus's scrapes have stalled, which is not the change's fault."""

    def __init__(self, senses: Senses, baseline: Yardstick) -> None:
        self._senses, self._baseline = senses, baseline
        self._quickest, self._asked_at, self._found = math.inf, -math.inf, ""

    def find(self, view: View | None, took: float, all_is_well: bool) -> str:
        """What has stalled, or "". `took` is the seconds that the API server needed to give `view`, or to fail."""
        self._quickest = min(self._quickest, took)
        if took > max(SLOW_ANSWER, 10 * self._quickest):
            return f"the API server took {took:.0f} s to answer"
        if view is None or all_is_well:
            return ""
        if time.monotonic() - self._asked_at > ASK_EVERY:
            self._asked_at, self._found = time.monotonic(), self._on_nodes(view) or self._in_scrapes(view)
        return self._found

    def _on_nodes(self, view: View) -> str:
        reach = self._baseline.reach
        pods = [pod for w in view.workloads if reach.covers(Ref.of(w)) for pod in view.pods_of(w)]
        names = dict.fromkeys(name for pod in pods if (name := pod["spec"].get("nodeName")))
        for ref in [Ref(kind="Node", name=name) for name in names][:NODES_ASKED]:
            try:
                node = None if ref in reach.changed else self._senses.kube.get(ref)
            except ClusterError:
                return ""  # Without proof of a stall, harm counts against the change.
            for condition in dig(node, "status", "conditions", default=[]):
                kind, status, turned = condition["type"], condition["status"], condition.get("lastTransitionTime")
                is_bad = status != "True" if kind == "Ready" else kind.endswith("Pressure") and status == "True"
                if is_bad and turned and epoch_seconds(turned) > self._baseline.taken_at:
                    return f"{ref} has turned {kind}={status}"
        return ""

    def _in_scrapes(self, view: View) -> str:
        try:
            return self._senses.telemetry.scrapes.stall_outside(view.namespace) if self._senses.telemetry else ""
        except TelemetryError:
            return ""  # The same error leaves Prometheus's signals without data, and is reported there.
