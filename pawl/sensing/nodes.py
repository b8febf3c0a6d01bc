"""Tells a node that has failed from one that is joining, leaving or long dead, and finds what it has stranded."""

from pawl.domain.errors import ClusterError
from pawl.domain.objects import Json, Ref, dig, epoch_seconds, name_of
from pawl.sensing.pods import condition_of, is_leaving, is_ready
from pawl.sensing.view import View
from pawl.tools.kube import KubeReader

AFTERMATH = 900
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
    return now - since < AFTERMATH and not never_ready and not planned


def stranded_workloads(kube: KubeReader, view: View) -> dict[Ref, str]:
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
    try:
        return [node for node in kube.list_all("Node") if name_of(node) in names] if names else []
    except ClusterError as error:
        if error.status != 403:
            raise
        return []
