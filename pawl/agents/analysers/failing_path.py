"""Whether a changed object bears on the symptoms, and what is known of the failure there.

A change may have cut the very edge that led to the object, so `versions` holds the present one and then earlier ones.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from pawl.agents.analysers.differences import Difference
from pawl.agents.analysers.matching import quotes
from pawl.agents.context import DiagnosisContext
from pawl.domain.objects import Json, Ref, command_of, containers_of, dig, group_kind_of, labels_of
from pawl.evidence.changes import TEMPLATE
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.health import ROUTING_KINDS, health_of
from pawl.evidence.memo import once_for_the_view
from pawl.evidence.networking import mismatched_ports
from pawl.evidence.pod_warnings import CRASH, REFUSED, UNSCHEDULABLE, PodWarning
from pawl.evidence.pods import IMAGE_REASONS, problem_of
from pawl.evidence.reference_fields import Reference
from pawl.evidence.references import pod_spec_in, pod_subjects, references_of
from pawl.evidence.runs import RUN_KINDS
from pawl.evidence.workloads import pods_blocking_rollout

PLACEMENT_FIELDS = {"nodeSelector", "nodeName", "affinity", "tolerations", "topologySpreadConstraints", "schedulerName"}
_ADMITTED = {"resources", "volumes", "hostPort", "priorityClassName", "runtimeClassName", "replicas", "labels"}
_PRIVILEGES = {"securityContext", "serviceAccountName", "hostNetwork", "hostPID", "hostIPC"}
FIELDS_BY_REASON = {
    REFUSED: _ADMITTED | _PRIVILEGES,
    UNSCHEDULABLE: _ADMITTED | PLACEMENT_FIELDS,
    "FailedAttachVolume": {"volumes", "volumeMounts"},
    # A pod's token and Secrets are mounted in memory, which its limit bounds.
    "FailedMount": {"volumes", "volumeMounts", "memory"},
    **{reason: {"image", "imagePullPolicy", "imagePullSecrets", "serviceAccountName"} for reason in IMAGE_REASONS},
    "CreateContainerConfigError": {"envFrom", "valueFrom", "securityContext", "volumeMounts"},
}
"""For each reason why a pod cannot start, the only fields of its owner that can be at fault."""


@dataclass(frozen=True)
class Failure:
    """What is known of the failure at one changed object."""

    context: DiagnosisContext
    obj: Json
    failing: set[Ref]
    """What fails among the object and its users."""

    @classmethod
    def at(cls, context: DiagnosisContext, versions: Sequence[Json]) -> "Failure":
        return cls(context, versions[0], _failing_users(context, versions))

    @cached_property
    def ref(self) -> Ref:
        return Ref.of(self.obj)

    @cached_property
    def messages(self) -> list[str]:
        """What Kubernetes says of all that fails here, and what those programs log."""
        objects = self.context.view.objects
        return [line for ref in sorted(self.failing, key=str) for line in self.context.said_about(objects[ref])]

    @cached_property
    def pods(self) -> list[Json]:
        """The object's own pods that its rollout waits for."""
        return pods_blocking_rollout(self.context.view, self.obj) if pod_spec_in(self.obj)[1] else []

    @cached_property
    def warnings(self) -> list[PodWarning]:
        """What Kubernetes says of the object's own pods."""
        return _warnings_about(self.context, self.obj) if pod_spec_in(self.obj)[1] else []

    @cached_property
    def fields_at_fault(self) -> set[str] | None:
        """The only fields that can be keeping the object's own pods from starting. None if they start."""
        reasons = _reasons_not_to_start(self.warnings)
        if not reasons:
            return None
        events = (event for pod in self.pods for event in self.context.view.events_of(pod))
        if any(event.get("reason") == "TriggeredScaleUp" for event in events):
            return set()  # A node is being added for them.
        return {field for reason in reasons for field in FIELDS_BY_REASON[reason]}

    @cached_property
    def broken(self) -> set[Reference | str]:
        return broken_in(self.context, self.obj)

    @cached_property
    def broken_references_to_it(self) -> list[Reference]:
        """Its users' references that lead nowhere in the object, or whose value the object holds."""
        graph = self.context.evidence.dependencies
        references = (each for user in graph.callers_of(self.ref) for each in graph.references_of(user))
        return [each for each in references if each.is_broken and self.ref in (each.target, each.stored_in)]

    @property
    def has_crashes(self) -> bool:
        return any(self.context.pod_warnings(self.context.view.objects[ref], CRASH) for ref in self.failing)

    @property
    def is_out_of_memory(self) -> bool:
        return any("OOMKilled" in each.message for each in self.warnings)

    def names_the_file_of(self, difference: Difference) -> bool:
        return difference.path[0] == "data" and any(quotes(line, difference.path[1]) for line in self.messages)


def is_on_the_failing_path(context: DiagnosisContext, versions: Sequence[Json]) -> bool:
    """Whether a symptom depends on the object, or on what one of its versions routes to, serves or governs."""
    ref, runs_pods = Ref.of(versions[0]), bool(pod_spec_in(versions[0])[1])
    affected = _former_services(context, versions)
    if not runs_pods and ref.group_kind != "ConfigMap":
        affected |= {each.target for obj in versions for each in references_of(obj, context.view)}
    is_connected = runs_pods or affected or context.evidence.dependencies.callers_of(ref)
    if ref.group_kind in RUN_KINDS or not is_connected:
        return any(symptom.subject == ref for symptom in context.symptoms)
    if ref.group_kind in ROUTING_KINDS and any(symptom.counts_requests for symptom in context.symptoms):
        return True
    return any(map(context.could_explain, {ref, *affected}))


def _former_services(context: DiagnosisContext, versions: Sequence[Json]) -> set[Ref]:
    """The Services that led to a version of a workload, and no longer do."""
    services = {Ref.of(each) for obj in versions if pod_labels_of(obj) for each in context.view.services_of(obj)}
    return services - context.evidence.dependencies.callers_of(Ref.of(versions[0]))


def _failing_users(context: DiagnosisContext, versions: Sequence[Json]) -> set[Ref]:
    """What fails among the object and its users, following the graph up to the nearest pods."""
    view, graph, changed = context.view, context.evidence.dependencies, Ref.of(versions[0])
    governed = []
    if not pod_spec_in(versions[0])[1]:
        governed = [each.target for obj in versions for each in references_of(obj, view) if each.reverse]
    reached = list(dict.fromkeys([changed, *governed, *_former_services(context, versions)]))
    failing = set[Ref]()
    for ref in reached:
        obj = view.objects.get(ref)
        if obj and _shows_a_failure(context, obj, is_the_changed_one=ref == changed):
            failing.add(ref)
        if ref.group_kind == "Service":
            failing |= _failing_callers(context, ref)
        elif not (obj and context.runs_pods(obj)):
            reached += sorted(graph.callers_of(ref) - {*reached}, key=str)
    # The graph has no edge to a Service or a ConfigMap that is gone, and that only a log names.
    if changed.group_kind in ("Service", "ConfigMap") and changed not in view.objects:
        for owner in pod_subjects(view):
            if _pods_fail(context, owner) and any(quotes(line, changed.name) for line in context.said_about(owner)):
                failing.add(Ref.of(owner))
    return failing


def _shows_a_failure(context: DiagnosisContext, obj: Json, is_the_changed_one: bool) -> bool:
    ref = Ref.of(obj)
    has_a_symptom = any(symptom.subject == ref and not symptom.counts_requests for symptom in context.symptoms)
    if not context.runs_pods(obj):
        return has_a_symptom or health_of(context.view, obj).is_degraded
    reasons = _reasons_not_to_start(_warnings_about(context, obj))
    if not is_the_changed_one and reasons & {UNSCHEDULABLE, *IMAGE_REASONS}:
        return False  # Its pods have not got as far as using the changed object.
    return bool(reasons) or has_a_symptom or _pods_fail(context, obj)


def _pods_fail(context: DiagnosisContext, owner: Json) -> bool:
    logs_failures = context.evidence.dependencies.errors_logged_by(Ref.of(owner))
    return bool(logs_failures) or health_of(context.view, owner).is_degraded or context.is_failing(owner)


def _failing_callers(context: DiagnosisContext, service: Ref) -> set[Ref]:
    """Those that log failed calls to the Service, or to nothing that they name, or that have a broken reference."""
    view, graph = context.view, context.evidence.dependencies
    failing = {each.workload for each in graph.errors_logged_about(service)} & view.objects.keys()
    for caller in graph.callers_of(service) & view.objects.keys():
        failed_calls = [each for each in context.complaints_of(caller) if each.is_failing_call]
        if health_of(view, view.objects[caller]).broken or not all(map(graph.is_about_a_service, failed_calls)):
            failing.add(caller)
    return failing


def _warnings_about(context: DiagnosisContext, owner: Json) -> list[PodWarning]:
    problems = (problem_of(pod, context.view.taken_at) for pod in pods_blocking_rollout(context.view, owner))
    stuck = [PodWarning(each.pod, each.reason, each.message, each.container) for each in problems if each]
    return [*context.pod_warnings(owner), *stuck]


def _reasons_not_to_start(warnings: Sequence[PodWarning]) -> set[str]:
    """Why these pods do not get as far as running their program. Empty if they do."""
    reasons = {each.reason for each in warnings}
    return set() if reasons & {CRASH, "CrashLoopBackOff", "Unhealthy"} else reasons & FIELDS_BY_REASON.keys()


def broken_in(context: DiagnosisContext, obj: Json) -> set[Reference | str]:
    """What leads nowhere in a version of an object: references, a Service's target ports, and variables in commands."""
    view, spec = context.view, pod_spec_in(obj)[1]
    neighbours = {name: evidence.view for name, evidence in context.evidence.neighbours.items()}
    ports = mismatched_ports(view, obj) if group_kind_of(obj) == "Service" else []
    return {
        *(each for each in references_of(obj, view, neighbours) if each.is_broken),
        *(f"the target port {port['targetPort']}" for port in ports),
        *(f"the variable {name}" for each in containers_of(spec) for name in _undefined_variables(each)),
    }


def _undefined_variables(container: Json) -> set[str]:
    variables = container.get("env", [])
    texts = [*command_of(container), *(each.get("value", "") for each in variables)]
    return {*re.findall(r"\$\(([\w.-]{1,200})\)", " ".join(texts))} - {each["name"] for each in variables}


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
