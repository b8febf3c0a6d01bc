"""Gives each write its risk class, which decides who has to approve it.

The class follows from the fields that change and from the data that the target's pods hold. The action's name plays
no part.
"""

from collections.abc import Callable, Iterator

from pawl.actions.data_risks import dangers_to_data, data_of, is_running_steadily
from pawl.actions.forbidden import why_forbidden
from pawl.actions.putting_back import puts_back
from pawl.actions.rollouts import POD_SPEC, RESTART_PATH, container_paths, is_a_plain_restart, pods_replaced
from pawl.actions.steps import ROLLOUT_FIELDS
from pawl.actions.write_context import WriteContext, as_workload, in_template
from pawl.domain.diff import Change
from pawl.domain.objects import WORKLOAD_KINDS, Json, Ref, annotations_of, dig, name_of
from pawl.domain.plans import Step, Write
from pawl.domain.privileges import HOST_NAMESPACES, pod_specs_in
from pawl.domain.risk import REVERSIBLE, Risk, RiskClass, weakened_placement, weakened_probes, weakened_security
from pawl.evidence.evidence import Evidence
from pawl.evidence.workloads import wanted_replicas

ROUTINE, GUARDED, FORBIDDEN = RiskClass
Finding = tuple[RiskClass, str]
TEMPLATE_KINDS = (*WORKLOAD_KINDS, "CronJob")


def _always(*_: object) -> bool:
    return True


def _set_or_recorded(edit: WriteContext, change: Change) -> bool:
    return change.new is not None or edit.is_recorded(change)


def _removed_or_recorded(edit: WriteContext, change: Change) -> bool:
    return not change.new or edit.is_recorded(change)


def _opens_no_further_port(edit: WriteContext, _: Change) -> bool:
    most = max(len(dig(each, "spec", "ports", default=[])) for each in (edit.before, *edit.versions))
    return not _is_open_to_the_outside(edit.after) or len(dig(edit.after, "spec", "ports", default=[])) <= most


def _pod_paths(*fields: str) -> tuple[str, ...]:
    return tuple(f"{POD_SPEC}.{field}" for field in fields)


Row = tuple[tuple[str, ...], tuple[str, ...], Callable[[WriteContext, Change], bool]]
ROUTINE_FIELDS: tuple[Row, ...] = (
    (("Service",), ("spec.selector",), _always),
    (("Service",), ("spec.ports",), _opens_no_further_port),
    (("HorizontalPodAutoscaler",), ("spec.minReplicas", "spec.maxReplicas"), _always),
    (("HorizontalPodAutoscaler",), ("spec.scaleTargetRef", "spec.metrics", "spec.behavior"), WriteContext.is_recorded),
    (("ConfigMap",), ("data",), WriteContext.is_recorded),
    (("Ingress",), ("spec.rules", "spec.defaultBackend", "spec.ingressClassName"), WriteContext.is_recorded),
    (("CronJob",), ("spec.schedule", "spec.timeZone"), WriteContext.is_recorded),
    ((*TEMPLATE_KINDS, "ConfigMap", "Service"), ("metadata.labels",), WriteContext.is_recorded),
    (WORKLOAD_KINDS, ("spec.replicas", RESTART_PATH), _always),
    (TEMPLATE_KINDS, _pod_paths("dnsPolicy", "enableServiceLinks"), _always),
    (TEMPLATE_KINDS, container_paths("resources"), _set_or_recorded),
    (
        TEMPLATE_KINDS,
        (
            *_pod_paths(*HOST_NAMESPACES, "tolerations"),
            *container_paths("securityContext.privileged", "securityContext.capabilities.add", "ports[].hostPort"),
        ),
        _removed_or_recorded,
    ),
    (
        TEMPLATE_KINDS,
        (
            *("spec.template.metadata.labels", "spec.template.metadata.annotations"),
            *_pod_paths("containers", "initContainers", "volumes", "imagePullSecrets", "dnsConfig", "hostAliases"),
            *_pod_paths("nodeSelector", "affinity", "topologySpreadConstraints", "schedulerName", "priorityClassName"),
            *_pod_paths("securityContext", "serviceAccount", "serviceAccountName", "automountServiceAccountToken"),
            *_pod_paths("terminationGracePeriodSeconds"),
        ),
        WriteContext.is_recorded,
    ),
)
"""Kinds, fields, and when a change to one is routine. The first row that fits counts. Any other field is guarded."""
GUARDED_KINDS = {
    "NetworkPolicy": "decides which pods may reach each other",
    "PersistentVolumeClaim": "holds data",
    "PodDisruptionBudget": "limits how many pods may be down",
    **dict.fromkeys(("LimitRange", "ResourceQuota"), "limits what the namespace may use"),
    **dict.fromkeys(("Role", "RoleBinding", "ServiceAccount"), "decides who may do what"),
}
"""The kinds that are a guard or hold data, so that even a recorded value is guarded."""


def risk_of(evidence: Evidence, step: Step, write: Write) -> Risk:
    edit = WriteContext(evidence, step, write)
    findings = [
        finding for rule in (_of_the_target, _of_the_verb, _of_fields, _of_guards, _of_data) for finding in rule(edit)
    ]
    findings += [(FORBIDDEN, reason) for reason in why_forbidden(edit)]
    return Risk.highest(Risk(level=level, reasons=[reason]) for level, reason in findings or [(ROUTINE, REVERSIBLE)])


def _of_the_target(edit: WriteContext) -> Iterator[Finding]:
    target = edit.write.target
    if purpose := GUARDED_KINDS.get(target.group_kind):
        yield GUARDED, f"{target} {purpose}"
    if not target.namespace:
        yield GUARDED, f"{target} belongs to the whole cluster"
    if puts_back(edit.evidence.own_work, edit.write):
        yield GUARDED, "it puts back part of what a repair took back, so the outage may return"


def _of_the_verb(edit: WriteContext) -> Iterator[Finding]:
    write = edit.write
    if write.no_inverse and _is_a_rolling_restart(edit):
        yield ROUTINE, f"it restarts the stateless {write.target}, whose old pods serve until the new ones are ready"
    elif write.no_inverse:
        yield GUARDED, f"it has no inverse: {write.no_inverse}"
    if write.verb == "run":
        yield GUARDED, "it runs a runbook's Job, and Pawl cannot see what that touches"
    if write.verb == "create" and not edit.source:
        kind, body = write.target.group_kind, write.body
        content = ("data", "binaryData", "spec", "rules", "roleRef", "subjects")
        as_it_was = any(all(record.get(key) == body.get(key) for key in content) for record in edit.versions)
        if kind == "Service":
            if _is_open_to_the_outside(body):
                yield GUARDED, f"it creates {write.target}, and opens it to the outside"
            elif annotations_of(body) not in ({}, *map(annotations_of, edit.versions)):
                yield GUARDED, f"it creates {write.target} with annotations that no record holds"
        elif not as_it_was:
            yield GUARDED, f"it creates {write.target}, and no record holds its content"
        elif kind != "ConfigMap":
            yield GUARDED, f"it creates {write.target}, which someone may have deleted on purpose"


def _is_open_to_the_outside(service: Json) -> bool:
    is_inside = dig(service, "spec", "type", default="ClusterIP") == "ClusterIP"
    return not is_inside or bool(dig(service, "spec", "externalIPs"))


def _of_fields(edit: WriteContext) -> Iterator[Finding]:
    target, kind = edit.write.target, edit.write.target.group_kind
    for change in edit.write.changes if target.namespace and kind not in GUARDED_KINDS else []:
        local = in_template(change)
        rows = (test for kinds, paths, test in ROUTINE_FIELDS if kind in kinds and local.lies_within(paths))
        if (is_routine := next(rows, None)) is None:
            yield GUARDED, f"Pawl does not know what {change.field} of {target} may affect"
        elif not is_routine(edit, change):
            holds = "is without" if change.new is None else "has this value of"
            yield GUARDED, f"no record of {target} {holds} {local.field.removeprefix(f'{POD_SPEC}.')}"


def _of_guards(edit: WriteContext) -> Iterator[Finding]:
    for specs in zip(pod_specs_in(edit.before), pod_specs_in(edit.after), strict=False):
        before, after = ({"spec": {"template": {"spec": spec}}} for spec in specs)
        for weakened in (weakened_probes, weakened_security, weakened_placement):
            yield from ((GUARDED, reason) for reason in weakened(before, after))


def _of_data(edit: WriteContext) -> Iterator[Finding]:
    if edit.write.verb == "create" and edit.write.target.group_kind not in ("HorizontalPodAutoscaler", "Service"):
        return
    if edit.write.target.group_kind in TEMPLATE_KINDS:
        dangers = dangers_to_data(edit.view, as_workload(edit.before), as_workload(edit.after))
        yield from ((GUARDED, danger) for danger in dangers)
    if edit.write.target.group_kind == "Service":
        for ref in map(Ref.of, filter(data_of, _newly_selected(edit))):
            yield GUARDED, f"it sends requests to {ref}, which has data, by a selector that no record holds"
    for workload, pods in _stopped(edit):
        if (data := data_of(workload)) and any(is_running_steadily(pod, edit.view.taken_at) for pod in pods):
            yield GUARDED, f"it stops a running pod of {Ref.of(workload)}, which {data}"


def _newly_selected(edit: WriteContext) -> list[Json]:
    """The workloads that a Service would lead to without a record. A new Service may lead to its namesake."""
    behind, name = edit.view.workloads_behind(edit.after), edit.write.target.name
    if edit.write.verb == "create":
        if dig(edit.after, "spec", "selector") in (dig(each, "spec", "selector") for each in edit.versions):
            return []
        return [each for each in behind if name not in (name_of(each), each["spec"].get("serviceName"))]
    selects = [change for change in edit.write.changes if change.lies_within(["spec.selector"])]
    return [] if all(map(edit.is_recorded, selects)) else behind


def _stopped(edit: WriteContext) -> Iterator[tuple[Json, list[Json]]]:
    """Each workload that may lose pods to the write, with those pods."""
    view, before, after = edit.view, edit.before, edit.after
    if edit.write.target.group_kind == "Pod":
        yield from ((workload, [before]) for workload in filter(None, [view.workload_of(before)]))
    elif edit.write.target.group_kind in WORKLOAD_KINDS:
        if wanted_replicas(after) < wanted_replicas(before):
            yield before, view.pods_of(before)
        elif any(change.lies_within(ROLLOUT_FIELDS) for change in edit.write.changes):
            yield before, pods_replaced(view, before, after["spec"]["template"])
    else:
        # An autoscaler scales it down, or a controller restarts it for its ConfigMap or its custom resource.
        for workload in (view.objects[ref] for ref in edit.step.rollouts):
            if dig(after, "spec", "maxReplicas", default=0) < wanted_replicas(workload):
                yield workload, view.pods_of(workload)


def _is_a_rolling_restart(edit: WriteContext) -> bool:
    only_restarts = is_a_plain_restart(edit.view, edit.before, edit.write)
    return only_restarts and not edit.step.blast_radius.down_at_once and not data_of(edit.before)
