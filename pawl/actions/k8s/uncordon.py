from pawl.actions.action import Action, Scene, patch
from pawl.domain.objects import Ref
from pawl.domain.plans import Step

SCHEDULING_AND_START = 45


class Uncordon(Action):
    """Let pods be scheduled on a node again. An undo cordons it, and leaves the pods that have arrived."""

    action = "k8s.uncordon"
    kinds = ("Node",)
    paths = ("spec.unschedulable",)

    def step(self, scene: Scene, target: Ref) -> Step:
        node = scene.get(target)
        write = patch(node, {**node, "spec": {**node["spec"], "unschedulable": None}})
        return self.gradual(scene, target, write, SCHEDULING_AND_START)
