"""Actions on a whole workload: roll it back, restore fields from an earlier version, restart, scale, or evict a pod."""

from copy import deepcopy

from pydantic import Field

from pawl.actions.action import ActionContext, BaseAction, Structured
from pawl.actions.rollouts import RESTART_PATH, as_restart, check_replacement_can_start, restarted, rollout
from pawl.actions.steps import PatchAction, scaling
from pawl.domain.errors import RefusedError, UsageError
from pawl.domain.objects import WORKLOAD_KINDS, Json, Ref
from pawl.domain.plans import BlastRadius, Plan, Step, Write
from pawl.evidence.changes import changes_between, earlier_templates, restored
from pawl.evidence.pods import is_serving
from pawl.evidence.workloads import clean_template, revisions_of


class RolloutUndo(PatchAction):
    """Return to the pod template of an earlier revision, given by number or name. By default, the one before."""

    action = "k8s.rollout_undo"
    kinds = WORKLOAD_KINDS
    paths = ("spec.template",)

    revision: int | str | None = None

    def edit(self, workload: Json, context: ActionContext) -> None:
        target, present = Ref.of(workload), clean_template(workload["spec"]["template"])
        earlier = [revision for revision in revisions_of(context.view, workload) if revision.template != present]
        chosen = [r for r in earlier if self.revision is None or str(self.revision) in (str(r.number), r.name)]
        if not chosen:
            known = ", ".join(str(revision.number) for revision in earlier) or "none"
            raise UsageError(f"{target} has no such earlier revision (it has: {known})")
        workload["spec"]["template"] = deepcopy(chosen[0].template)


class TemplateRestore(PatchAction):
    """Return some fields of a pod template to their values in a revision, the `snapshot` or the `manifest`."""

    action = "k8s.template_restore"
    kinds = WORKLOAD_KINDS
    paths = ("spec.template",)

    source: str
    fields: Structured[list[str]] = Field(min_length=1)

    def edit(self, workload: Json, context: ActionContext) -> None:
        target = Ref.of(workload)
        earlier = {each.key: each.template for each in earlier_templates(context.evidence, workload)}
        if self.source not in earlier:
            raise UsageError(f"set source= to one of the records of {target}: {', '.join(earlier) or 'it has none'}")
        changes = {c.field: c for c in changes_between(earlier[self.source], workload["spec"]["template"])}
        if unknown := [field for field in self.fields if field not in changes]:
            differing = ", ".join(changes) or "none"
            raise UsageError(
                f"{unknown[0][:200]} of {target} does not differ from {self.source} (these do: {differing})"
            )
        workload["spec"]["template"] = restored(workload, earlier[self.source], self.fields)


class Restart(BaseAction):
    """Replace a workload's pods, one rollout step at a time."""

    action = "k8s.restart"
    kinds = WORKLOAD_KINDS
    paths = (RESTART_PATH,)
    reversible = False

    def step(self, context: ActionContext, target: Ref) -> Step:
        workload = context.get(target)
        return as_restart(rollout(context, self.on(target), workload, restarted(workload, context.view.taken_at)))


class Scale(BaseAction):
    """Set the number of replicas, or the bounds of the autoscaler that owns it."""

    action = "k8s.scale"
    kinds = ("Deployment", "StatefulSet")
    paths = ("spec.replicas", "spec.minReplicas", "spec.maxReplicas")

    replicas: int = Field(ge=0, le=1000)

    def step(self, context: ActionContext, target: Ref) -> Step:
        return scaling(context, self.on(target), context.get(target), self.replicas)


class Evict(BaseAction):
    """Evict one pod, for its workload to replace."""

    action = "k8s.evict"
    kinds = ("Pod",)
    paths = ()
    reversible = False

    def step(self, context: ActionContext, target: Ref) -> Step:
        pod, view = context.get(target), context.view
        workload = view.workload_of(pod)
        if workload is None:
            raise RefusedError(f"no Deployment, StatefulSet or DaemonSet would replace {target}")
        serving = [sibling for sibling in view.pods_of(workload) if is_serving(sibling, view.taken_at)]
        if pod in serving:
            check_replacement_can_start(view, workload)
        write = Write(
            verb="evict", target=target, uid=pod["metadata"]["uid"], no_inverse="a pod cannot be brought back"
        )
        return Step(
            call=self.on(target),
            writes=[write],
            blast_radius=BlastRadius(
                pods_replaced=1,
                down_at_once=int(pod in serving),
                callers=context.callers_of(Ref.of(workload)),
                last_replica=serving == [pod],
            ),
            rollouts=[Ref.of(workload)],
            lands_in=context.rollout_time(workload),
        )


def only_replaces_pods(plan: Plan) -> bool:
    return all(call.action in (Restart.action, Evict.action) for call in plan.calls)
