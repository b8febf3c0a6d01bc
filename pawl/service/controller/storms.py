"""Storm detection.

When many nodes or workloads fail together, no single workload is at fault, so Pawl stops repairing them.
"""

import time
from functools import cache

from pawl.config.settings import StormLimits
from pawl.domain.errors import ClusterError
from pawl.domain.objects import Json, name_of
from pawl.domain.reports import a_few_of
from pawl.evidence.cluster_state import HEALTH_KINDS, ClusterState, read_cluster_state
from pawl.evidence.nodes import RECENT_FAILURE, has_just_failed, stranded_workloads
from pawl.service.controller.context import ControllerContext, log
from pawl.service.controller.informers import InformerSet
from pawl.tools.kube.client import KubeReader

UNTIL_CALM = "The service holds its investigations until that has passed"
SHARE_OF_NODES = 1 / 3
"""The share of failed nodes that makes a storm. With fewer, the rest of the cluster goes on as usual."""

_warn_once = cache(log.warning)


def detect_storm(controller: ControllerContext, informers: InformerSet | None = None) -> None:
    """Starts, prolongs or ends a storm, from the numbers of failed nodes and of workloads that fail together."""
    storms, limits = controller.ledger.storms, controller.settings.storm
    failed, total = _failed_nodes(controller, informers)
    if failed and len(failed) >= SHARE_OF_NODES * total:
        more = f" and {len(failed) - 1} more" if failed[1:] else ""
        storms.declare(controller.cluster, f"node {failed[0]}{more} failed, of {total}. {UNTIL_CALM}")
    elif (count := storms.failing_together(controller.cluster, limits.window)) >= limits.workloads:
        storms.declare(controller.cluster, f"{count} workloads began to fail within {limits.window:g} s. {UNTIL_CALM}")
    else:
        storms.end_if_calm(controller.cluster, calm=limits.window)


def stranded_in(kube: KubeReader, limits: StormLimits, view: ClusterState) -> dict[str, str]:
    """Maps each workload that a failed node explains to that node. However many they are, they make no storm."""
    return {str(ref): node for ref, node in stranded_workloads(kube, view).items()} if limits.nodes else {}


def waits_for_a_node(controller: ControllerContext, namespace: str) -> bool:
    """Whether to postpone an investigation because a failed node holds pods of the namespace. Announces that node.

    Kubernetes is about to replace those pods, which would make any change there look like a cure.
    """
    limits = controller.settings.storm
    if not limits.nodes:
        return False
    stranded = stranded_in(controller.kube, limits, read_cluster_state(controller.kube, namespace, HEALTH_KINDS))
    for node in sorted(set(stranded.values())):
        workloads = a_few_of(sorted(workload for workload, host in stranded.items() if host == node))
        detail = (
            f"it has stranded pods of {workloads} in {namespace}, and may have others. The service holds its "
            f"investigations in such namespaces until the pods are evicted, for at most {RECENT_FAILURE // 60} minutes"
        )
        controller.ledger.storms.tell_of_failed_node(controller.cluster, node, detail, once_in=RECENT_FAILURE)
    return bool(stranded)


def _failed_nodes(controller: ControllerContext, informers: InformerSet | None) -> tuple[list[str], int]:
    """The names of the nodes that have just failed, and the number of all nodes."""
    if not controller.settings.storm.nodes:
        return [], 0
    try:
        nodes = (
            informers.listed("Node", _failure_of) if informers else map(_failure_of, controller.kube.list_all("Node"))
        )
    except ClusterError as error:
        if error.status != 403:
            raise
        _warn_once("Pawl may not list nodes, so it will not notice that one has failed")
        return [], 0
    failures = list(nodes)
    return [name_of(node) for node in failures if node and has_just_failed(node, time.time())], len(failures)


def _failure_of(node: Json) -> Json:
    """The node if it has just failed, or else an empty object, so that healthy nodes are counted but not cached."""
    return node if has_just_failed(node, time.time()) else {}
