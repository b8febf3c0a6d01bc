"""What a change can reach. Harm counts there, and whatever happens elsewhere is a bystander's."""

from collections.abc import Iterable

from pawl.domain.objects import WORKLOAD_KINDS, Json, Ref, Value
from pawl.domain.plans import Preview, digest
from pawl.sensing.evidence import Evidence
from pawl.sensing.view import View
from pawl.sensing.workloads import status_of, wanted_replicas

COUNT_FIELDS = ("replicas", "minReplicas", "maxReplicas")


class Reach(Value):
    """The objects that a change can affect. Harm counts only there, and is otherwise not blamed on the change."""

    changed: list[Ref] = []
    """The targets, the workloads whose pods they alter, and those workloads' Services."""
    dependents: list[Ref] = []
    """What calls or depends on those."""
    everywhere: bool = False
    """The target is a Node or another object that any workload may depend on."""
    scaled: list[Ref] = []
    """The workloads whose number of pods the change sets."""
    templates: dict[str, str] = {}
    """A digest of each dependent's pod template, to detect a deploy by someone else."""
    serving: dict[str, int] = {}
    """How many pods each workload had serving before the change."""

    @classmethod
    def of(cls, evidence: Evidence, preview: Preview) -> "Reach":
        view, graph = evidence.view, evidence.dependencies
        targets = {_owner_of(step.call.target, view) for step in preview.steps}
        altered = {ref for step in preview.steps for ref in step.rollouts}
        altered |= {c.workload for ref in targets if ref.kind == "ConfigMap" for c in graph.consumers_of(ref.name)}
        workloads = [w for w in view.workloads if Ref.of(w) in targets | altered]
        changed = {*targets, *altered, *(Ref.of(service) for w in workloads for service in view.services_of(w))}
        behind = {ref for target in targets if target.kind == "Service" for ref in graph.direct(target)}
        everywhere = any(ref.kind not in (*WORKLOAD_KINDS, "Service", "ConfigMap") for ref in targets)
        reached = set(map(Ref.of, view.all(*WORKLOAD_KINDS, "Service"))) if everywhere else set()
        dependents = (reached | graph.affected_by(changed | behind)) - changed
        scaling = [s for s in preview.steps for w in s.writes for c in w.changes if c.path[-1] in COUNT_FIELDS]
        return cls(
            changed=_in_order(changed),
            dependents=_in_order(dependents),
            everywhere=everywhere,
            scaled=_in_order({step.call.target for step in scaling}),
            templates={str(Ref.of(w)): _template_digest(w) for w in view.workloads if Ref.of(w) in dependents},
            serving={str(Ref.of(w)): status_of(view, w).serving for w in view.workloads},
        )

    def covers(self, ref: Ref) -> bool:
        return ref in self.changed or ref in self.dependents

    def joined(self, later: "Reach") -> "Reach":
        changed = {*self.changed, *later.changed}
        return Reach(
            changed=_in_order(changed),
            dependents=_in_order({*self.dependents, *later.dependents} - changed),
            everywhere=self.everywhere or later.everywhere,
            scaled=_in_order({*self.scaled, *later.scaled}),
            templates=later.templates | self.templates,
            serving=later.serving | self.serving,
        )

    def is_changed_by_another(self, ref: Ref, view: View) -> bool:
        """Whether someone else has deployed or deleted this dependent."""
        workload, before = view.objects.get(ref), self.templates.get(str(ref))
        return ref not in self.changed and bool(before) and (workload is None or _template_digest(workload) != before)

    def still_wanted(self, ref: Ref, wanted: int, view: View) -> int:
        """The replicas to expect now that someone else may have scaled the workload.

        Pods that they scaled away are not a loss. Nor is it a gain if those were the ones that failed.
        """
        workload, serving = view.objects.get(ref), self.serving.get(str(ref), 0)
        if workload is None or ref in self.scaled:
            return wanted
        now = wanted_replicas(workload)
        return min(wanted, now) if serving >= wanted or now > serving else wanted


def _owner_of(target: Ref, view: View) -> Ref:
    owner = view.workload_of(view.objects[target]) if target.kind == "Pod" and target in view.objects else None
    return Ref.of(owner) if owner else target


def _template_digest(workload: Json) -> str:
    return digest(workload["spec"]["template"])


def _in_order(refs: Iterable[Ref]) -> list[Ref]:
    return sorted(refs, key=str)
