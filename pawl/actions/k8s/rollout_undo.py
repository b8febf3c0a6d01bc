from pawl.actions.action import Action, Scene
from pawl.actions.rollouts import rollout
from pawl.domain.errors import UsageError
from pawl.domain.objects import WORKLOAD_KINDS, Ref
from pawl.domain.plans import Step
from pawl.sensing.workloads import clean_template, revisions_of


class RolloutUndo(Action):
    """Return to the pod template of an earlier revision, given by number or name. By default, the one before."""

    action = "k8s.rollout_undo"
    kinds = WORKLOAD_KINDS
    paths = ("spec.template",)

    revision: int | str | None = None

    def step(self, scene: Scene, target: Ref) -> Step:
        workload = scene.get(target)
        present = clean_template(workload["spec"]["template"])
        earlier = [revision for revision in revisions_of(scene.view, workload) if revision.template != present]
        chosen = [r for r in earlier if self.revision is None or str(self.revision) in (str(r.number), r.name)]
        if not chosen:
            known = ", ".join(str(revision.number) for revision in earlier) or "none"
            raise UsageError(f"{target} has no such earlier revision (it has: {known})")
        return rollout(scene, self.on(target), workload, chosen[0].template)
