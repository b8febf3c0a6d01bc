from pawl.actions.action import Action, Scene, patch
from pawl.actions.controllers import check_not_draining
from pawl.domain.objects import Ref
from pawl.domain.plans import Step

SCHEDULING_AND_START = 45
"""Seconds for pending pods to be scheduled on the node and to start."""


class Uncordon(Action):
    """Let pods be scheduled on a node again. An undo cordons it, and leaves the pods that have arrived."""

    action = "k8s.uncordon"
    kinds = ("Node",)
    paths = ("spec.unschedulable",)

    def step(self, scene: Scene, target: Ref) -> Step:
        node = scene.get(target)
        check_not_draining(scene.view, node)
        write = patch(node, {**node, "spec": {**node["spec"], "unschedulable": None}})
        warning = f"whoever cordoned {target} may have emptied it for maintenance, which leaves no mark: ask first"
        return self.gradual(scene, target, write, SCHEDULING_AND_START).model_copy(update={"warnings": [warning]})
