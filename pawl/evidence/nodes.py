"""Failed, pressured and starved nodes, and the workloads that they strand.

A node that has just failed is told apart from one that is joining, leaving or long dead.
"""

import re
from collections.abc import Iterator

from pawl.domain.errors import suppress_status
from pawl.domain.objects import Json, Ref, dig, epoch_seconds, name_of
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.pod_warnings import LATELY
from pawl.evidence.pods import condition_of, is_leaving, is_ready
from pawl.evidence.reference_fields import subject_for
from pawl.tools.kube.client import KubeReader

RECENT_FAILURE = 900
"""Seconds after a node fails by which its pods have moved elsewhere, so what still fails has another cause."""
JOINING = 60
LEAVING_TAINTS = ("ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted")


def has_just_failed(node: Json, now: float) -> bool:
    """Whether the node turned NotReady lately, and is not merely joining or being removed."""
    ready = condition_of(node, "Ready")
    if ready.get("status", "True") == "True" or not ready.get("lastTransitionTime"):
        return False
    since = epoch_seconds(ready["lastTransitionTime"])
    never_ready = ready["status"] == "False" and since - epoch_seconds(node["metadata"]["creationTimestamp"]) < JOINING
    taints = {taint["key"] for taint in dig(node, "spec", "taints", default=[])}
    planned = (
        dig(node, "spec", "unschedulable") or "deletionTimestamp" in node["metadata"] or taints & {*LEAVING_TAINTS}
    )
    return now - since < RECENT_FAILURE and not never_ready and not planned


def stranded_workloads(kube: KubeReader, view: ClusterState) -> dict[Ref, str]:
    """The workloads whose unready pods are all on nodes that have just failed, each with one such node."""
    hosts = {
        Ref.of(workload): {_host(pod) for pod in view.pods_of(workload) if not is_ready(pod) and not is_leaving(pod)}
        for workload in view.workloads
    }
    suspects = {name for names in hosts.values() for name in names if name}
    failed = {name_of(node) for node in _nodes(kube, suspects) if has_just_failed(node, view.taken_at)}
    return {ref: min(names) for ref, names in hosts.items() if names and names <= failed}


def _host(pod: Json) -> str:
    """The pod's node, or "" if its own containers fail. The node controller clears only Ready, not ContainersReady."""
    containers_fail = condition_of(pod, "ContainersReady").get("status") == "False"
    return "" if containers_fail else pod["spec"].get("nodeName", "")


def _nodes(kube: KubeReader, names: set[str]) -> list[Json]:
    """The named nodes, or none without the right to list them."""
    with suppress_status(403):
        return [node for node in kube.list_all("Node") if name_of(node) in names] if names else []
    return []


BAD_WHEN_TRUE = ("MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable")
STALLED_WORKLOADS = 3
"""A node counts as starved once the probes of this many workloads time out on it, and on no other node."""
FULL = 0.95
"""The share of a node's allocatable CPU or memory from which its pods compete for it."""
_TIMED_OUT = re.compile(r"deadline exceeded|timed? ?out", re.IGNORECASE)
_FOR_THE_NODE = re.compile(r"node (was low on|had condition)", re.IGNORECASE)


def problems_by_node(view: ClusterState) -> dict[str, list[str]]:
    """The problems of each node that has any, by name, from its conditions and its pods' events."""
    found = [(name_of(node), problem) for node in view.all("Node") for problem in _conditions(node)]
    stalled: dict[str, set[str]] = {}
    for pod in view.all("Pod"):
        node = pod["spec"].get("nodeName")
        for event in _recent_events(view, pod) if node else []:
            reason, message = event.get("reason"), event.get("message", "")
            if reason == "NodeNotReady" or (reason == "Evicted" and _FOR_THE_NODE.search(message)):
                found.append((node, f"{Ref.of(pod)}: {reason}: {message[:200]}"))
            elif reason == "Unhealthy" and _TIMED_OUT.search(message):
                stalled.setdefault(node, set()).add(str(Ref.of(subject_for(view, pod))))
    for node, workloads in stalled.items():
        if len(stalled) == 1 and len(workloads) >= STALLED_WORKLOADS:
            found.append((node, f"it seems starved: the probes of {len(workloads)} workloads time out on it at once"))
        elif load := _overload_of(view, node):
            found.append((node, f"it is overloaded: {load}, and the probes of {min(workloads)} time out on it"))
    problems: dict[str, list[str]] = {}
    for node, problem in found:
        problems.setdefault(node, []).append(problem)
    return problems


def _overload_of(view: ClusterState, node: str) -> str:
    """Which resource the node has all but used up, or "". A busy node is no fault by itself."""
    load = view.node_loads.get(node)
    shares = (
        {name: used / load.allocatable[name] for name, used in load.used.items() if load.allocatable.get(name)}
        if load
        else {}
    )
    return " and ".join(f"{share:.0%} of its {name} is in use" for name, share in shares.items() if share >= FULL)


def _conditions(node: Json) -> Iterator[str]:
    for condition in dig(node, "status", "conditions", default=[]):
        kind, holds = condition["type"], condition["status"] == "True"
        if (kind == "Ready" and not holds) or (kind in BAD_WHEN_TRUE and holds):
            what = "it is not ready" if kind == "Ready" else f"it has {kind}"
            yield f"{what}: {condition.get('message', '')[:200]}".removesuffix(": ")


def _recent_events(view: ClusterState, pod: Json) -> list[Json]:
    timed = [(event, event.get("lastTimestamp") or event.get("eventTime")) for event in view.events_of(pod)]
    return [event for event, at in timed if at and view.taken_at - epoch_seconds(at) < LATELY]
