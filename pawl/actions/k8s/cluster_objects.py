"""Actions on cluster-scoped objects: Nodes and PersistentVolumes."""

from pawl.actions.action import ActionContext, BaseAction, patch
from pawl.actions.conflicts import check_not_draining
from pawl.domain.errors import RefusedError
from pawl.domain.objects import Ref, dig
from pawl.domain.plans import Step

SCHEDULING_AND_START = 45
"""Seconds for pending pods to be scheduled on the node and to start."""


class Uncordon(BaseAction):
    """Let pods be scheduled on a node again. An undo cordons it, and leaves the pods that have arrived."""

    action = "k8s.uncordon"
    kinds = ("Node",)
    paths = ("spec.unschedulable",)

    def step(self, context: ActionContext, target: Ref) -> Step:
        node = context.get(target)
        check_not_draining(context.view, node)
        write = patch(node, {**node, "spec": {**node["spec"], "unschedulable": None}})
        warning = f"whoever cordoned {target} may have emptied it for maintenance, which leaves no mark: ask first"
        return self.step_without_rollout(context, target, write, SCHEDULING_AND_START).model_copy(
            update={"warnings": [warning]}
        )


BINDING_AND_START = 60
"""Seconds for the claim to bind and its pod to start."""


class VolumeRelease(BaseAction):
    """Free a Released volume for the pending claim that has its old claim's name, and for no other."""

    action = "k8s.volume_release"
    kinds = ("PersistentVolume",)
    paths = ("spec.claimRef.uid", "spec.claimRef.resourceVersion")
    reversible = False

    def step(self, context: ActionContext, target: Ref) -> Step:
        volume = context.get(target)
        old = volume["spec"].get("claimRef", {})
        if dig(volume, "status", "phase") != "Released" or volume["spec"]["persistentVolumeReclaimPolicy"] != "Retain":
            raise RefusedError(f"{target} is not a Released volume with the Retain policy")
        claim = context.view.objects.get(
            Ref(kind="PersistentVolumeClaim", namespace=old["namespace"], name=old["name"])
        )
        if dig(claim, "status", "phase") != "Pending":
            raise RefusedError(f"{target} was made for {old['namespace']}/{old['name']}, which is not pending here")
        reserved = {**old, "uid": None, "resourceVersion": None}
        write = patch(volume, {**volume, "spec": {**volume["spec"], "claimRef": reserved}})
        write = write.model_copy(update={"no_inverse": "a claim that has bound cannot be unbound"})
        return self.step_without_rollout(context, target, write, BINDING_AND_START)
