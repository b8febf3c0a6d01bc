"""Detects work that another controller or a person is doing, so that Pawl neither repeats nor reverts it."""

import re

from pawl.domain.errors import RefusedError
from pawl.domain.objects import (
    Json,
    Ref,
    annotations_of,
    containers_of,
    controller_of,
    dig,
    labels_of,
    name_of,
    pod_spec_of,
    selects,
)
from pawl.domain.plans import Write
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.history import author_of
from pawl.evidence.managed_by import is_controller
from pawl.evidence.nodes import LEAVING_TAINTS
from pawl.evidence.pods import has_condition

ROLLOUT_HASH, MANAGED_BY_ROLLOUTS = "rollouts-pod-template-hash", "argo-rollouts.argoproj.io/managed-by-rollouts"
RELOADER = "reloader.stakater.com"


def check_not_managed(view: ClusterState, obj: Json, write: Write) -> None:
    """Refuses a write to a Deployment that is only another controller's template, or to a managed selector."""
    kind = write.target.group_kind
    if kind == "Deployment" and (owner := _controller_running_pods_of(view, obj)):
        raise RefusedError(
            f"{write.target} is only the template of {owner['kind']}/{owner['name']}, which runs the pods: "
            "make the change through that"
        )
    selector = kind == "Service" and any(change.lies_within(["spec.selector"]) for change in write.changes)
    if selector and (manager := _manager_of_selector(view, obj)):
        raise RefusedError(f"{manager} manages the selector of {write.target}, and sends traffic where it should go")


def check_not_draining(view: ClusterState, node: Json) -> None:
    if sign := _sign_of_a_drain(view, node):
        raise RefusedError(f"{Ref.of(node)} may be being drained, so it stays cordoned: {sign}")


def asks_for_restarts(workload: Json, configmap: Json) -> bool:
    """Whether a workload's annotations ask Reloader or Wave to restart it when the ConfigMap changes."""
    ours, theirs = annotations_of(workload["spec"]["template"]) | annotations_of(workload), annotations_of(configmap)
    if ours.get("wave.pusher.com/update-on-config-change") == "true":
        return True
    named, excluded = (
        name_of(configmap) in map(str.strip, ours.get(key, "").split(","))
        for key in (f"configmap.{RELOADER}/reload", f"configmaps.exclude.{RELOADER}/reload")
    )
    matched = ours.get(f"{RELOADER}/search") == theirs.get(f"{RELOADER}/match") == "true"
    auto = "true" in (ours.get(f"{RELOADER}/auto"), ours.get(f"configmap.{RELOADER}/auto"))
    return (named or matched or auto) and not excluded and theirs.get(f"{RELOADER}/ignore") != "true"


def has_been_restarted_for(workload: Json, configmap: Json) -> bool:
    """Whether Reloader or Wave has left its mark on the pod template, which shows that it is really installed."""
    marks = annotations_of(workload["spec"]["template"])
    variable = f"STAKATER_{re.sub('[^A-Z0-9]+', '_', name_of(configmap).upper())}_CONFIGMAP"
    if any(each["name"] == variable for c in containers_of(pod_spec_of(workload)) for each in c.get("env", [])):
        return annotations_of(configmap).get(f"{RELOADER}/ignore") != "true"
    marked = {f"{RELOADER}/last-reloaded-from", "wave.pusher.com/config-hash"} & set(marks)
    return bool(marked) and asks_for_restarts(workload, configmap)


def _controller_running_pods_of(view: ClusterState, deployment: Json) -> Json | None:
    """The Rollout or Canary that runs a Deployment's pods in its place, if any.

    Argo Rollouts makes ReplicaSets from a `workloadRef`, and Flagger makes a copy named `-primary`.
    """
    for replicas in view.all("ReplicaSet"):
        owner, labels = controller_of(replicas), labels_of(replicas["spec"]["template"])
        if owner and owner["kind"] == "Rollout" and selects(deployment["spec"]["selector"], labels):
            return owner
    owner = controller_of(view.find("Deployment", f"{name_of(deployment)}-primary") or {})
    return owner if owner and owner["kind"] == "Canary" else None


def _manager_of_selector(view: ClusterState, service: Json) -> str | None:
    selector = dig(service, "spec", "selector", default={})
    if ROLLOUT_HASH in selector or MANAGED_BY_ROLLOUTS in annotations_of(service):
        return "Argo Rollouts"
    # A controller that picks among pods, as for a database's primary, writes the label on them too.
    for key in selector:
        author = author_of(service, ("spec", "selector", key))
        labellers = {
            entry.get("manager")
            for pod in view.all("Pod")
            for entry in dig(pod, "metadata", "managedFields", default=[])
            if dig(entry, "fieldsV1", "f:metadata", "f:labels", f"f:{key}") is not None
        }
        if author and is_controller(author.manager) and author.manager in labellers:
            return author.manager
    return None


def _sign_of_a_drain(view: ClusterState, node: Json) -> str | None:
    if "deletionTimestamp" in node["metadata"]:
        return "it is being deleted"
    for taint in dig(node, "spec", "taints", default=[]):
        if taint["key"] in LEAVING_TAINTS or taint.get("effect") == "NoExecute":
            return f"it has the taint {taint['key']}"
    if (author := author_of(node, ("spec", "unschedulable"))) and is_controller(author.manager):
        return f"{author.manager} cordoned it"
    # `kubectl drain` leaves no mark on the node. It evicts pods, and waits where a budget holds one back.
    for pod in (pod for pod in view.all("Pod") if pod["spec"].get("nodeName") == name_of(node)):
        if has_condition(pod, "DisruptionTarget"):
            return f"{Ref.of(pod)} is being evicted from it"
        for budget in view.all("PodDisruptionBudget"):
            covers = (selector := budget["spec"].get("selector")) is not None and selects(selector, labels_of(pod))
            if covers and not dig(budget, "status", "disruptionsAllowed"):
                return f"a drain would be waiting for the disruption budget {name_of(budget)} to let {Ref.of(pod)} go"
    return None
