from copy import deepcopy

from pawl.actions.action import Action, Scene
from pawl.domain.errors import RefusedError
from pawl.domain.objects import Ref
from pawl.domain.plans import Step, Write

DNS_CACHE = 35
"""Seconds until a new Service's name resolves. Resolvers remember for 30 s that a name did not exist."""


class Recreate(Action):
    """Re-create a deleted Service or ConfigMap from the known-good snapshot."""

    action = "k8s.recreate"
    kinds = ("Service", "ConfigMap")
    paths = ()

    def step(self, scene: Scene, target: Ref) -> Step:
        if target in scene.view.objects:
            raise RefusedError(f"{target} exists")
        snapshot = scene.evidence.snapshot
        body = deepcopy(snapshot.find(target)) if snapshot else None
        if body is None:
            raise RefusedError(f"no known-good snapshot holds {target}")
        if target.kind == "Service" and body["spec"].get("clusterIP") != "None":
            # Its old address may have been given to another Service since.
            body["spec"] = {key: value for key, value in body["spec"].items() if not key.startswith("clusterIP")}
        seconds = DNS_CACHE if target.kind == "Service" else scene.timing.config_propagation
        return self.gradual(scene, target, Write(verb="create", target=target, body=body), seconds)
