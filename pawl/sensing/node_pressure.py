"""Nodes that cannot do their work, by their own conditions and by what befalls their pods."""

import re
from collections.abc import Iterator

from pawl.domain.objects import Json, Ref, dig, epoch_seconds, name_of
from pawl.sensing.ailments import LATELY
from pawl.sensing.view import View

BAD_WHEN_TRUE = ("MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable")
STALLED_WORKLOADS = 3
"""A node counts as starved once the probes of this many workloads time out on it, and on no other node."""
_TIMED_OUT = re.compile(r"deadline exceeded|timed? ?out", re.IGNORECASE)
_FOR_THE_NODE = re.compile(r"node (was low on|had condition)", re.IGNORECASE)


def troubles_by_node(view: View) -> dict[str, list[str]]:
    """The problems of each node that has any, by name, from its conditions and its pods' events."""
    found = [(name_of(node), trouble) for node in view.all("Node") for trouble in _conditions(node)]
    stalled: dict[str, set[str]] = {}
    for pod in view.all("Pod"):
        node, workload = pod["spec"].get("nodeName"), view.workload_of(pod)
        for event in _recent_events(view, pod) if node else []:
            reason, message = event.get("reason"), event.get("message", "")
            if reason == "NodeNotReady" or (reason == "Evicted" and _FOR_THE_NODE.search(message)):
                found.append((node, f"{Ref.of(pod)}: {reason}: {message[:200]}"))
            elif reason == "Unhealthy" and workload and _TIMED_OUT.search(message):
                stalled.setdefault(node, set()).add(str(Ref.of(workload)))
    for node, workloads in stalled.items():
        if len(stalled) == 1 and len(workloads) >= STALLED_WORKLOADS:
            found.append((node, f"it seems starved: the probes of {len(workloads)} workloads time out on it at once"))
    troubles: dict[str, list[str]] = {}
    for node, trouble in found:
        troubles.setdefault(node, []).append(trouble)
    return troubles


def _conditions(node: Json) -> Iterator[str]:
    for condition in dig(node, "status", "conditions", default=[]):
        kind, holds = condition["type"], condition["status"] == "True"
        if (kind == "Ready" and not holds) or (kind in BAD_WHEN_TRUE and holds):
            what = "it is not ready" if kind == "Ready" else f"it has {kind}"
            yield f"{what}: {condition.get('message', '')[:200]}".removesuffix(": ")


def _recent_events(view: View, pod: Json) -> list[Json]:
    timed = [(event, event.get("lastTimestamp") or event.get("eventTime")) for event in view.events_of(pod)]
    return [event for event, at in timed if at and view.taken_at - epoch_seconds(at) < LATELY]
