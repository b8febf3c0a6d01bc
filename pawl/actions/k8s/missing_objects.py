"""Creates an object from its manifest or its record, with presets for a Service or a ConfigMap."""

import re
from copy import deepcopy
from typing import Annotated

from pydantic import AfterValidator

from pawl.actions.action import ANY_KIND, ActionContext, BaseAction, Structured, without_nulls
from pawl.actions.k8s.services import Port, PortName
from pawl.actions.steps import autoscaling
from pawl.domain.diff import SERVER_METADATA
from pawl.domain.errors import RefusedError, UsageError
from pawl.domain.objects import Json, Ref, controller_of, dig, labels_of, selects
from pawl.domain.plans import ActionCall, Step, Write
from pawl.tools.kube.resources import RESOURCES

DNS_CACHE = 35
"""Seconds until a new Service's name resolves. Resolvers remember for 30 s that a name did not exist."""
LEFT_IN_PLACE = {
    **dict.fromkeys(("Job", "Pod"), "what it does once it runs cannot be taken back"),
    **dict.fromkeys(("PersistentVolume", "PersistentVolumeClaim"), "deleting it again could delete data"),
}
"""The kinds that an undo does not delete, and why."""


def creation(context: ActionContext, call: ActionCall, body: Json) -> Step:
    target = Ref.of(body)
    if target in context.view.objects:
        raise RefusedError(f"{target} exists")
    no_inverse = LEFT_IN_PLACE.get(target.group_kind, "")
    if orphan := _orphan_adopted_by(context, body):
        no_inverse = f"it adopts {orphan}, which deleting it again would delete too"
    write = Write(verb="create", target=target, body=body, no_inverse=no_inverse)
    if target.group_kind == "HorizontalPodAutoscaler":
        return autoscaling(context, call, write, body)
    seconds = DNS_CACHE if target.group_kind == "Service" else context.timing.config_propagation
    return context.step_without_rollout(call, write, seconds)


def _orphan_adopted_by(context: ActionContext, body: Json) -> Ref | None:
    """A pod or ReplicaSet that the new workload would take as its own, as after `kubectl delete --cascade=orphan`."""
    selector = dig(body, "spec", "selector")
    if not (selector and dig(body, "spec", "template")):
        return None
    selector = {"matchLabels": selector} if body["kind"] == "ReplicationController" else selector
    orphans = (obj for obj in context.view.all("ReplicaSet", "Pod") if not controller_of(obj))
    return next((Ref.of(obj) for obj in orphans if selects(selector, labels_of(obj))), None)


def _as_recorded(context: ActionContext, target: Ref) -> Json:
    if target in context.view.objects:
        raise RefusedError(f"{target} exists")
    body = deepcopy(context.evidence.history.last_good(target))
    if body is None:
        raise RefusedError(f"no known-good version of {target} is recorded")
    if target.group_kind == "Service" and body["spec"].get("clusterIP") != "None":
        # Its old address may have been given to another Service since.
        body["spec"] = {key: value for key, value in body["spec"].items() if not key.startswith("clusterIP")}
    return body


class Create(BaseAction):
    """Create a missing object from `manifest`, or else as it last was when all was well. An undo deletes it."""

    action = "k8s.create"
    kinds = (ANY_KIND,)
    paths = ()

    manifest: Annotated[Structured[Json | None], AfterValidator(without_nulls)] = None

    def step(self, context: ActionContext, target: Ref) -> Step:
        body = _as_recorded(context, target) if self.manifest is None else _completed(self.manifest, target)
        return creation(context, self.on(target), body)


def _completed(manifest: Json, target: Ref) -> Json:
    """The manifest with the target's kind and name, and without what the API server fills in."""
    version = {"apiVersion": RESOURCES[target.kind][0]} if target.group_kind in RESOURCES else {}
    identity = {"name": target.name, **({"namespace": target.namespace} if target.namespace else {})}
    given = {k: v for k, v in manifest.get("metadata", {}).items() if k in identity or k not in SERVER_METADATA}
    body = {**version, "kind": target.kind, **manifest, "metadata": identity | given}
    body.pop("status", None)
    if not re.fullmatch(r"([-.a-z0-9]+/)?[-a-z0-9]+", body.get("apiVersion", "")):
        raise UsageError(f"the manifest of {target} needs its apiVersion")
    if Ref.of(body) != target:
        raise UsageError(f"the manifest has another API group, kind, name or namespace than {target}")
    return body


class Recreate(BaseAction):
    """Re-create a deleted Service or ConfigMap from its known-good version."""

    action = "k8s.recreate"
    kinds = ("Service", "ConfigMap")
    paths = ()

    def step(self, context: ActionContext, target: Ref) -> Step:
        return creation(context, self.on(target), _as_recorded(context, target))


# Set explicitly, so that an undo does not take the server's defaults for someone else's edits.
SERVER_DEFAULTS = {"sessionAffinity": "None", "internalTrafficPolicy": "Cluster", "ipFamilyPolicy": "SingleStack"}


class Expose(BaseAction):
    """Create a missing Service, inside the cluster only, for pods that exist."""

    action = "k8s.expose"
    kinds = ("Service",)
    paths = ()

    selector: Structured[dict[str, str]]
    port: Port
    target_port: Port | PortName
    port_name: PortName = "http"

    def step(self, context: ActionContext, target: Ref) -> Step:
        port = {"name": self.port_name, "port": self.port, "targetPort": self.target_port, "protocol": "TCP"}
        body = {
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": target.name, "namespace": target.namespace},
            "spec": {"type": "ClusterIP", "selector": self.selector, "ports": [port], **SERVER_DEFAULTS},
        }
        step = creation(context, self.on(target), body)
        if not context.view.workloads_behind(body):
            raise RefusedError(f"the selector of {target} would match no workload")
        return step
