"""Whether a changed object bears on the symptoms, and what fails among its users.

A change may have cut the very edge that led to the object, so these take its versions, the present one first.
"""

from collections.abc import Sequence

from pawl.agents.analysers.matching import quotes
from pawl.agents.analysers.narrowing import cannot_start, warnings_about
from pawl.agents.context import DiagnosisContext
from pawl.domain.objects import Json, Ref, dig, labels_of
from pawl.evidence.changes import TEMPLATE
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.health import ROUTING_KINDS, health_of
from pawl.evidence.memo import once_for_the_view
from pawl.evidence.pod_warnings import UNSCHEDULABLE
from pawl.evidence.pods import IMAGE_REASONS
from pawl.evidence.references import pod_spec_in, pod_subjects, references_of
from pawl.evidence.runs import RUN_KINDS


def is_on_the_failing_path(context: DiagnosisContext, versions: Sequence[Json]) -> bool:
    """Whether a symptom depends on the object, or on what one of its versions routes to, serves or governs."""
    ref, graph = Ref.of(versions[0]), context.evidence.dependencies
    runs_pods = bool(pod_spec_in(versions[0])[1])
    ends = {each.target for obj in versions if not runs_pods for each in references_of(obj, context.view)}
    ends = set() if ref.group_kind == "ConfigMap" else ends | _fronts_of(context, versions)
    if ref.group_kind in RUN_KINDS or not (graph.callers_of(ref) or runs_pods or ends):
        return any(symptom.subject == ref for symptom in context.symptoms)
    is_a_route = ref.group_kind in ROUTING_KINDS and any(symptom.counts_requests for symptom in context.symptoms)
    users = (context.view.objects[each] for each in graph.callers_of(ref) & context.view.objects.keys())
    holds_pods_up = any(cannot_start(warnings_about(context, each)) for each in users if pod_spec_in(each)[1])
    return is_a_route or holds_pods_up or any(map(context.could_explain, {ref, *ends}))


def _fronts_of(context: DiagnosisContext, versions: Sequence[Json]) -> set[Ref]:
    """The Services that led to a version of a workload, and no longer do."""
    graph, ref = context.evidence.dependencies, Ref.of(versions[0])
    fronts = {Ref.of(each) for obj in versions if pod_labels_of(obj) for each in context.view.services_of(obj)}
    return fronts - graph.callers_of(ref)


def failing_users(context: DiagnosisContext, versions: Sequence[Json]) -> set[Ref]:
    """What fails among the object and its users, up to the nearest pods. A call counts if its failure is logged."""
    view, graph, own = context.view, context.evidence.dependencies, Ref.of(versions[0])
    governing = () if pod_spec_in(versions[0])[1] else versions
    governed = (each.target for obj in governing for each in references_of(obj, view) if each.reverse)
    reached, failing = list(dict.fromkeys([own, *governed, *_fronts_of(context, versions)])), set[Ref]()
    subjects = {symptom.subject for symptom in context.symptoms if not symptom.counts_requests}
    for ref in reached:
        obj = view.objects.get(ref)
        runs_pods = bool(obj and context.runs_pods(obj))
        if obj and runs_pods:
            held_up_by = cannot_start(warnings_about(context, obj))
            is_unstarted = ref != own and held_up_by & {UNSCHEDULABLE, *IMAGE_REASONS}
            fails = held_up_by or ref in subjects or _fails(context, obj)
            failing |= {ref} if fails and not is_unstarted else set()
        elif obj and (ref in subjects or health_of(view, obj).is_degraded):
            failing.add(ref)
        if ref.group_kind == "Service":
            callers = (view.objects[each] for each in graph.callers_of(ref) & view.objects.keys())
            failing |= {Ref.of(each) for each in callers if health_of(view, each).broken or _calls_fail(context, each)}
            failing |= {each.workload for each in graph.errors_logged_about(ref)} & view.objects.keys()
        elif not runs_pods:
            reached += sorted(graph.callers_of(ref) - {*reached}, key=str)
    # The graph has no edge to a Service or a ConfigMap that is gone, and that only a log names.
    is_gone = own.group_kind in ("Service", "ConfigMap") and own not in view.objects
    speakers = (each for each in pod_subjects(view) if is_gone and _fails(context, each))
    return failing | {Ref.of(e) for e in speakers if any(quotes(line, own.name) for line in context.said_about(e))}


def _fails(context: DiagnosisContext, owner: Json) -> bool:
    logs_failures = context.evidence.dependencies.errors_logged_by(Ref.of(owner))
    return bool(logs_failures) or health_of(context.view, owner).is_degraded or context.is_failing(owner)


def _calls_fail(context: DiagnosisContext, caller: Json) -> bool:
    """Whether it logs failing calls, and does not say to what."""
    graph, complaints = context.evidence.dependencies, context.complaints_of(Ref.of(caller))
    return any(each.is_failing_call and not graph.is_about_a_service(each) for each in complaints)


def pod_labels_of(obj: Json) -> Json:
    labels = dig(obj, *TEMPLATE, "metadata", "labels")
    return labels if isinstance(labels, dict) else {}


@once_for_the_view
def labels_of_controllers(view: ClusterState) -> set[str]:
    """The labels that a controller gives to pods and no template has, such as a Rollout's hash or a leader's role.

    They steer traffic, so a selector without them would reach canaries or replicas too.
    """
    given = {key for each in view.all("Pod", "ReplicaSet") for key in (*labels_of(each), *pod_labels_of(each))}
    owners = (each for each in (*view.workloads, *view.pod_owners) if each["kind"] != "ReplicaSet")
    # No controller keeps a Service in step with a Deployment's own hash.
    return given - {"pod-template-hash", *(key for each in owners for key in pod_labels_of(each))}
