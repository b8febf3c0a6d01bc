"""The presets of `k8s.patch` for Nodes and PersistentVolumes."""

from pawl.actions.action import ActionContext, assign
from pawl.actions.steps import PatchAction
from pawl.domain.errors import RefusedError
from pawl.domain.objects import Json, Ref, dig


class Uncordon(PatchAction):
    """Let pods be scheduled on a node again. An undo cordons it, and leaves the pods that have arrived."""

    action = "k8s.uncordon"
    kinds = ("Node",)
    paths = ("spec.unschedulable",)

    def edit(self, node: Json, context: ActionContext) -> None:
        node["spec"].pop("unschedulable", None)


class VolumeRelease(PatchAction):
    """Free a Released volume for the pending claim that has its old claim's name, and for no other."""

    action = "k8s.volume_release"
    kinds = ("PersistentVolume",)
    paths = ("spec.claimRef.uid", "spec.claimRef.resourceVersion")
    reversible = False

    def edit(self, volume: Json, context: ActionContext) -> None:
        target, old = Ref.of(volume), volume["spec"].get("claimRef", {})
        if dig(volume, "status", "phase") != "Released" or volume["spec"]["persistentVolumeReclaimPolicy"] != "Retain":
            raise RefusedError(f"{target} is not a Released volume with the Retain policy")
        claim = context.view.objects.get(
            Ref(kind="PersistentVolumeClaim", namespace=old["namespace"], name=old["name"])
        )
        if dig(claim, "status", "phase") != "Pending":
            raise RefusedError(f"{target} was made for {old['namespace']}/{old['name']}, which is not pending here")
        assign(old, {"uid": None, "resourceVersion": None})
