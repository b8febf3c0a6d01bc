"""Which signals a change can affect: `Reach` is where it can do harm, and `curable_signals` can show its gain."""

from collections.abc import Callable, Iterable, Sequence

from pawl.domain.diff import apply
from pawl.domain.objects import WORKLOAD_KINDS, Json, Ref, Value, dig, group_kind_of
from pawl.domain.plans import DryRun, digest
from pawl.domain.signals import Reading, SignalKind
from pawl.evidence.capacity import Expectations, key_of
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.conditions import conditions_of
from pawl.evidence.evidence import Evidence
from pawl.evidence.health import ROUTING_KINDS, health_of, subjects_of
from pawl.evidence.history import earlier_versions_of
from pawl.evidence.metrics import Metrics
from pawl.evidence.networking import is_served
from pawl.evidence.pods import is_serving
from pawl.evidence.probe_changes import ProbeDoubt, probe_doubt
from pawl.evidence.reduced_work import does_less, takes_fewer_requests
from pawl.evidence.reference_fields import subject_for
from pawl.evidence.references import is_in_the_table, pod_spec_in, references_of
from pawl.evidence.runs import RUN_KINDS, is_a_run
from pawl.evidence.workloads import (
    clean_template,
    live_pods_of,
    recovers_by_itself,
    refusals_of,
    revisions_of,
    status_of,
    wanted_replicas,
)

COUNT_FIELDS = ("replicas", "minReplicas", "maxReplicas")


class Reach(Value):
    """The objects that a change can affect. Harm counts only there, and is otherwise not blamed on the change."""

    changed: list[Ref] = []
    """The targets, the workloads whose pods they alter, and those workloads' Services."""
    dependents: list[Ref] = []
    """What calls or depends on those."""
    everywhere: bool = False
    """The target is cluster-wide, or of a kind whose effects the table of references does not know."""
    scaled: list[Ref] = []
    """The workloads whose number of pods the change sets."""
    templates: dict[str, str] = {}
    """A digest of each dependent's pod template, or else its spec, to detect a deploy by someone else."""
    serving: dict[str, int] = {}
    """How many pods each workload had serving before the change."""

    @classmethod
    def of(cls, evidence: Evidence, preview: DryRun) -> "Reach":
        view, graph = evidence.view, evidence.dependencies
        if elsewhere := {step.call.target.namespace for step in preview.steps} & evidence.neighbours.keys():
            return cls._of_a_caller(evidence, cls.of(evidence.neighbours[min(elsewhere)], preview))
        targets = {_owner_of(step.call.target, view) for step in preview.steps}
        altered = {ref for step in preview.steps for ref in step.rollouts}
        altered |= {
            c.workload for ref in targets if ref.group_kind == "ConfigMap" for c in graph.consumers_of(ref.name)
        }
        owners = [view.objects[ref] for ref in targets | altered if ref in view.objects]
        changed = {*targets, *altered, *(Ref.of(service) for owner in owners for service in view.services_of(owner))}
        everywhere = not all(_has_known_effects(ref, view) for ref in targets)
        reached = _anything_in(view) if everywhere else set()
        dependents = _with_proxies(evidence, reached | graph.affected_by(changed | _steered(evidence, preview)))
        dependents -= changed
        scaling = [s for s in preview.steps for w in s.writes for c in w.changes if c.path[-1] in COUNT_FIELDS]
        return cls(
            changed=_in_order(changed),
            dependents=_in_order(dependents),
            everywhere=everywhere,
            scaled=_in_order({step.call.target for step in scaling}),
            templates={str(ref): _spec_digest(view.objects[ref]) for ref in dependents if _has_a_spec(ref, view)},
            serving={str(Ref.of(w)): status_of(view, w).serving for w in view.workloads},
        )

    @classmethod
    def _of_a_caller(cls, evidence: Evidence, there: "Reach") -> "Reach":
        """What a change in another namespace can affect in this one."""
        view, reached = evidence.view, {*there.changed, *there.dependents}
        for place in (*reversed(evidence.neighbours.values()), evidence):  # The furthest first.
            reached |= place.dependencies.affected_by(each.source for each in place.outward if each.target in reached)
        dependents = _with_proxies(evidence, reached & view.objects.keys())
        return cls(
            dependents=_in_order(dependents),
            templates={str(ref): _spec_digest(view.objects[ref]) for ref in dependents if _has_a_spec(ref, view)},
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

    def is_changed_by_another(self, ref: Ref, view: ClusterState) -> bool:
        """Whether someone else has deployed or deleted this dependent."""
        workload, before = view.objects.get(ref), self.templates.get(str(ref))
        return ref not in self.changed and bool(before) and (workload is None or _spec_digest(workload) != before)

    def still_wanted(self, ref: Ref, wanted: int, view: ClusterState) -> int:
        """The replicas to expect now that someone else may have scaled the workload.

        Pods that they scaled away are not a loss. Nor is it a gain if those were the ones that failed.
        """
        workload, serving = view.objects.get(ref), self.serving.get(str(ref), 0)
        if workload is None or ref in self.scaled:
            return wanted
        now = wanted_replicas(workload)
        return min(wanted, now) if serving >= wanted or now > serving else wanted


def _with_proxies(evidence: Evidence, reached: set[Ref]) -> set[Ref]:
    """Adds the owners whose calls fail, if a route is reached. No reference leads from a controller to its routes."""
    return reached | set(evidence.logs.failing) if any(ref.group_kind in ROUTING_KINDS for ref in reached) else reached


def _owner_of(target: Ref, view: ClusterState) -> Ref:
    return Ref.of(subject_for(view, view.objects[target])) if target in view.objects else target


def _has_known_effects(target: Ref, view: ClusterState) -> bool:
    obj = view.objects.get(target)
    runs_pods = target.group_kind in (*WORKLOAD_KINDS, *RUN_KINDS) or bool(obj and view.pods_of(obj))
    return bool(target.namespace) and (runs_pods or is_in_the_table(target.group_kind))


def _anything_in(view: ClusterState) -> set[Ref]:
    """Everything that is judged, apart from sound Jobs and CronJobs. They fail now and then for their own reasons."""
    subjects = [
        obj for obj in subjects_of(view) if group_kind_of(obj) not in RUN_KINDS or health_of(view, obj).is_degraded
    ]
    return set(map(Ref.of, (*view.all(*WORKLOAD_KINDS, "Service"), *subjects)))


def _steered(evidence: Evidence, preview: DryRun) -> set[Ref]:
    """What the targets send requests to, scale or govern, before the change and after it."""
    view, found = evidence.view, set[Ref]()
    for obj in (*(view.objects[w.target] for w in preview.writes if w.target in view.objects), *_after(view, preview)):
        is_a_caller = pod_spec_in(obj)[1] or group_kind_of(obj) == "ConfigMap"
        for each in (each for each in references_of(obj, view) if each.target in view.objects):
            serves = (
                each.target.group_kind == "Service"
                or each.part == "selector"
                or pod_spec_in(view.objects[each.target])[1]
            )
            if not is_a_caller and not view.pods_of(obj) and (each.reverse or serves):
                found.add(each.target)
    return found | {
        owner for ref in found if ref.group_kind == "Service" for owner in evidence.dependencies.direct(ref)
    }


def _after(view: ClusterState, preview: DryRun) -> list[Json]:
    """The targets that exist, as the plan would leave them."""
    after: dict[Ref, Json] = {}
    for write in (write for write in preview.writes if write.target in view.objects):
        after[write.target] = apply(after.get(write.target, view.objects[write.target]), write.changes)
    return list(after.values())


def _has_a_spec(ref: Ref, view: ClusterState) -> bool:
    """Whether it has a spec that only its users write. Controllers fill in a Service's, a claim's and a pod's."""
    return ref.group_kind not in ("Service", "PersistentVolumeClaim", "Pod") and "spec" in view.objects.get(ref, {})


def _spec_digest(obj: Json) -> str:
    return digest(dig(obj, "spec", "template") or obj.get("spec"))


def _in_order(refs: Iterable[Ref]) -> list[Ref]:
    return sorted(refs, key=str)


def curable_signals(
    evidence: Evidence,
    metrics: Metrics,
    preview: DryRun,
    reach: Reach,
    needed: Expectations,
    readings: Sequence[Reading],
    shrunk: set[Ref],
) -> set[str]:
    """The keys of the signals that may show a plan's gain.

    Those are the signals that the plan could cure, and could not silence without curing anything.
    """
    view = evidence.view
    owners = (*view.workloads, *subjects_of(view))
    recovering = {Ref.of(w) for w in owners if reach.covers(Ref.of(w)) and recovers_by_itself(view, w)}
    doubts = probe_doubts(evidence, preview)
    unprobed = _with_services(view, doubts)
    misled = _with_services(view, (ref for ref, doubt in doubts.items() if doubt is not ProbeDoubt.LOOSER))
    narrowed = _reduced(evidence, preview, takes_fewer_requests)
    reduced = shrunk | narrowed | _reduced(evidence, preview, does_less)
    # An address that is written by hand is ready only because it says so.
    by_hand = any(write.target.group_kind in ("Endpoints", "EndpointSlice") for write in preview.writes)
    guessed = {Ref.of(obj) for obj in _after(view, preview) if _guesses_a_port(evidence, obj)}
    capacity = {key_of("capacity", ref) for ref, _ in needed.replicas}
    capacity |= {key_of("endpoints", ref) for ref in needed.endpoints if not (by_hand or ref in guessed)}
    capacity |= {key_of("health", ref) for ref, _ in needed.health if not _would_only_agree(ref, view, preview)}
    capacity |= {key_of("next pod", ref) for ref in needed.next_pods if not _drops_a_reference(ref, view, preview)}
    # An analyser's plan only restores values that have run before. Any other may change what is sent or counted.
    by_rule = bool(preview.plan.causes) and not preview.plan.by_model
    edits_a_client = not by_rule and any(_is_client(evidence, ref) for ref in metrics.meters & {*reach.changed})

    def is_blind_to_traffic(reading: Reading) -> bool:
        """Whether it is a bare count of errors, which also falls when the requests stop."""
        return any(signal.gives(reading.key) and not signal.traffic for signal in metrics.signal_queries)

    def can_show_a_gain(reading: Reading) -> bool:
        if reading.kind is SignalKind.CHECK:
            return not (reading.inferred and reading.subject in misled)  # It repeats the probe's request.
        if reading.subject in reduced:
            return False  # The symptom would vanish along with the pods or the work that are given up.
        if reading.kind is SignalKind.CAPACITY:
            return reading.key in capacity and reading.subject not in unprobed | recovering
        if reading.counts_requests:
            if edits_a_client or narrowed or (not by_rule and is_blind_to_traffic(reading)):
                return False
        elif reading.subject in unprobed or (unprobed and reading.subject is None):
            return False  # The signal may only mirror the weakened probe.
        if reading.subject is None:
            return (reading.kind is SignalKind.SLO or reading.counts_requests) and not narrowed
        return reach.covers(reading.subject)

    curable = list(filter(can_show_a_gain, readings))
    waiting = {key_of("health", ref): ref for ref, loss in needed.health if loss and _waits_for_a_run(ref, view, reach)}
    # A failed run stays failed. A CronJob's next may be hours away, so it is awaited only if nothing else can tell.
    has_another = any(reading.violated and reading.key not in waiting for reading in curable)
    return {r.key for r in curable} - {
        key for key, ref in waiting.items() if has_another or ref.group_kind != "CronJob" or not reach.changed
    }


def _reduced(evidence: Evidence, preview: DryRun, is_less: Callable[[Json, Json], bool]) -> set[Ref]:
    """The targets that the plan leaves with less than they have, and than any record gives them."""
    view = evidence.view
    pairs = [(view.objects[Ref.of(obj)], obj) for obj in _after(view, preview)]
    pairs += [
        (source, write.body)
        for step in preview.steps
        for write in step.writes
        if write.body and (source := view.objects.get(step.call.target))
    ]
    return {
        _owner_of(Ref.of(before), view)
        for before, after in pairs
        if all(is_less(each, after) for each in _with_records(evidence, before))
    }


def _with_records(evidence: Evidence, obj: Json) -> list[Json]:
    return [obj, *(earlier.obj for earlier in earlier_versions_of(obj, evidence.history))]


def _guesses_a_port(evidence: Evidence, after: Json) -> bool:
    """Whether a Service gets a target port that no record and no pod names. Any number gives it endpoints."""
    if group_kind_of(after) != "Service":
        return False
    records = _with_records(evidence, evidence.view.objects[Ref.of(after)])
    new = _target_ports(after).difference(*map(_target_ports, records))
    return any(isinstance(port, int) and not is_served(port, evidence.view.pods_behind(after)) for port in new)


def _target_ports(service: Json) -> set[int | str]:
    return {port.get("targetPort", port.get("port")) for port in dig(service, "spec", "ports", default=[])}


def _waits_for_a_run(ref: Ref, view: ClusterState, reach: Reach) -> bool:
    """Whether it is a run that has ended, and that the plan does not start again."""
    obj = view.objects[ref]
    return is_a_run(obj) and not live_pods_of(view, obj) and not refusals_of(view, obj) and ref not in reach.changed


def _would_only_agree(ref: Ref, view: ClusterState, preview: DryRun) -> bool:
    """Whether the plan edits an object that only its own references show to be degraded, as they do an Ingress.

    Any name that exists would end that symptom. Only requests, or the object's controller, can show such a cure.
    A controller is also content once the broken reference is simply gone.
    """
    obj = view.objects[ref]
    if ref not in map(Ref.of, _after(view, preview)) or not health_of(view, obj).broken:
        return False
    has_status = conditions_of(obj) or dig(obj, "status", "phase")
    return not has_status or _drops_a_reference(ref, view, preview)


def _drops_a_reference(ref: Ref, view: ClusterState, preview: DryRun) -> bool:
    """Whether the plan removes one of the references that the object needs, or makes it optional."""

    def needed_by(obj: Json) -> int:
        return sum(not each.optional for each in references_of(obj, view))

    edited = (each for each in _after(view, preview) if Ref.of(each) == ref)
    return any(needed_by(each) < needed_by(view.objects[ref]) for each in edited)


def probe_doubts(evidence: Evidence, preview: DryRun) -> dict[Ref, ProbeDoubt]:
    """The workloads that could turn ready only because their probes change, each with the reason to think so."""
    view = evidence.view
    pairs = [(view.objects[Ref.of(obj)], obj) for obj in _after(view, preview)]
    return {
        Ref.of(live): doubt
        for live, new in pairs
        if (doubt := probe_doubt(evidence, live, new)) and not _is_being_served(view, live, new)
    }


def _with_services(view: ClusterState, workloads: Iterable[Ref]) -> set[Ref]:
    return {each for ref in workloads for each in (ref, *map(Ref.of, view.services_of(view.objects[ref])))}


def _is_being_served(view: ClusterState, live: Json, changed: Json) -> bool:
    """Whether pods with the new template already serve, as when a stuck rollout is rolled back."""
    template = clean_template(dig(changed, "spec", "template", default={}))
    pods = [pod for revision in revisions_of(view, live) if revision.template == template for pod in revision.pods]
    return any(is_serving(pod, view.taken_at) for pod in pods)


def _is_client(evidence: Evidence, ref: Ref) -> bool:
    """Whether the workload calls a Service and has none of its own, as a load generator does."""
    calls = any(used.group_kind == "Service" for used in evidence.dependencies.direct(ref))
    return ref.group_kind in WORKLOAD_KINDS and calls and not evidence.view.services_of(evidence.view.objects[ref])
