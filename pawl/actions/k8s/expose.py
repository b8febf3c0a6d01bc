from pawl.actions.action import Action, Scene, Structured
from pawl.actions.k8s.recreate import DNS_CACHE
from pawl.actions.k8s.service_port_set import Port, PortName
from pawl.domain.errors import RefusedError
from pawl.domain.objects import Ref
from pawl.domain.plans import Step, Write

# Set explicitly, so that an undo does not take the server's defaults for someone else's edits.
SERVER_DEFAULTS = {"sessionAffinity": "None", "internalTrafficPolicy": "Cluster", "ipFamilyPolicy": "SingleStack"}


class Expose(Action):
    """Create a missing Service, inside the cluster only, for pods that exist."""

    action = "k8s.expose"
    kinds = ("Service",)
    paths = ()

    selector: Structured[dict[str, str]]
    port: Port
    target_port: Port | PortName
    port_name: PortName = "http"

    def step(self, scene: Scene, target: Ref) -> Step:
        if target in scene.view.objects:
            raise RefusedError(f"{target} exists")
        port = {"name": self.port_name, "port": self.port, "targetPort": self.target_port, "protocol": "TCP"}
        body = {
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": target.name, "namespace": target.namespace},
            "spec": {"type": "ClusterIP", "selector": self.selector, "ports": [port], **SERVER_DEFAULTS},
        }
        if not scene.view.workloads_behind(body):
            raise RefusedError(f"the selector of {target} would match no workload")
        return self.gradual(scene, target, Write(verb="create", target=target, body=body), DNS_CACHE)
