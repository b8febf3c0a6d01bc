"""Actions that create a missing Service or ConfigMap."""

from copy import deepcopy

from pawl.actions.action import ActionContext, BaseAction, Structured
from pawl.actions.k8s.services import Port, PortName
from pawl.domain.errors import RefusedError
from pawl.domain.objects import Ref
from pawl.domain.plans import Step, Write

DNS_CACHE = 35
"""Seconds until a new Service's name resolves. Resolvers remember for 30 s that a name did not exist."""


class Recreate(BaseAction):
    """Re-create a deleted Service or ConfigMap from the known-good snapshot."""

    action = "k8s.recreate"
    kinds = ("Service", "ConfigMap")
    paths = ()

    def step(self, context: ActionContext, target: Ref) -> Step:
        if target in context.view.objects:
            raise RefusedError(f"{target} exists")
        history = context.evidence.history
        body = deepcopy(history.last_good(target))
        if body is None:
            raise RefusedError(f"no known-good snapshot holds {target}")
        if target.kind == "Service" and body["spec"].get("clusterIP") != "None":
            # Its old address may have been given to another Service since.
            body["spec"] = {key: value for key, value in body["spec"].items() if not key.startswith("clusterIP")}
        seconds = DNS_CACHE if target.kind == "Service" else context.timing.config_propagation
        return self.step_without_rollout(context, target, Write(verb="create", target=target, body=body), seconds)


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
        if target in context.view.objects:
            raise RefusedError(f"{target} exists")
        port = {"name": self.port_name, "port": self.port, "targetPort": self.target_port, "protocol": "TCP"}
        body = {
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": target.name, "namespace": target.namespace},
            "spec": {"type": "ClusterIP", "selector": self.selector, "ports": [port], **SERVER_DEFAULTS},
        }
        if not context.view.workloads_behind(body):
            raise RefusedError(f"the selector of {target} would match no workload")
        return self.step_without_rollout(context, target, Write(verb="create", target=target, body=body), DNS_CACHE)
