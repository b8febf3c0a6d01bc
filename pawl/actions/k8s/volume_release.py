from pawl.actions.action import Action, Scene, patch
from pawl.domain.errors import RefusedError
from pawl.domain.objects import Ref, dig
from pawl.domain.plans import Step

BINDING_AND_START = 60
"""Seconds for the claim to bind and its pod to start."""


class VolumeRelease(Action):
    """Free a Released volume for the pending claim that has its old claim's name, and for no other."""

    action = "k8s.volume_release"
    kinds = ("PersistentVolume",)
    paths = ("spec.claimRef.uid", "spec.claimRef.resourceVersion")
    reversible = False

    def step(self, scene: Scene, target: Ref) -> Step:
        volume = scene.get(target)
        old = volume["spec"].get("claimRef", {})
        if dig(volume, "status", "phase") != "Released" or volume["spec"]["persistentVolumeReclaimPolicy"] != "Retain":
            raise RefusedError(f"{target} is not a Released volume with the Retain policy")
        claim = scene.view.objects.get(Ref(kind="PersistentVolumeClaim", namespace=old["namespace"], name=old["name"]))
        if dig(claim, "status", "phase") != "Pending":
            raise RefusedError(f"{target} was made for {old['namespace']}/{old['name']}, which is not pending here")
        reserved = {**old, "uid": None, "resourceVersion": None}
        write = patch(volume, {**volume, "spec": {**volume["spec"], "claimRef": reserved}})
        write = write.model_copy(update={"no_inverse": "a claim that has bound cannot be unbound"})
        return self.gradual(scene, target, write, BINDING_AND_START)
