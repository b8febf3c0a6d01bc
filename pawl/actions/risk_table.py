"""The class of a write, from what it changes and what its target holds. The action's name plays no part."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

from pawl.actions.rollouts import POD_SPEC, RESTART_PATH, container_paths, pods_replaced
from pawl.actions.stored_data import dangers_to_data, data_of, is_at_work
from pawl.domain.fields import Change, apply, read
from pawl.domain.objects import WORKLOAD_KINDS, Json, Ref, dig, labels_of
from pawl.domain.plans import Step, Write
from pawl.domain.risk import (
    Risk,
    RiskClass,
    privileges_of,
    secrets_of,
    weakened_placement,
    weakened_probes,
    weakened_security,
)
from pawl.sensing.evidence import Evidence
from pawl.sensing.history import formers_of
from pawl.sensing.templates import changes_between, earlier_templates
from pawl.sensing.view import View
from pawl.sensing.workloads import wanted_replicas

ROUTINE, GUARDED, FORBIDDEN = RiskClass
VARIABLE = len(("spec", "template", "spec", "containers", "[name]", "env", "[name]"))
Finding = tuple[RiskClass, str]


@dataclass(frozen=True)
class Edit:
    """One write, with the namespace as the plan's earlier writes leave it."""

    evidence: Evidence
    step: Step
    write: Write

    @property
    def view(self) -> View:
        return self.evidence.view

    @property
    def before(self) -> Json:
        return self.write.body or self.view.objects[self.write.target]

    @cached_property
    def after(self) -> Json:
        return apply(self.before, self.write.changes)

    @cached_property
    def records(self) -> list[Json]:
        """Earlier versions of the target. Versions that Pawl itself only tried are not among them."""
        if self.write.target.kind not in WORKLOAD_KINDS:
            return [former.obj for former in formers_of(self.before, self.evidence.snapshot)]
        return [{"spec": {"template": each.template}} for each in earlier_templates(self.evidence, self.before)]

    def is_recorded(self, change: Change) -> bool:
        """Whether the change returns its field to a value that an earlier version had."""
        if change.path[0] == "data":
            return any(_goes_back(change, read(record, change.path)) for record in self.records if "data" in record)
        if change.path[:4] == ("spec", "template", "metadata", "annotations") or change.path[:2] != (
            "spec",
            "template",
        ):
            return any(read(record, change.path) == change.new for record in self.records)
        if change.new is not None and change.lies_within(container_paths("env[]")):
            # The variable counts as recorded at any position in the earlier version's list.
            variable = read(self.after, change.path[:VARIABLE])
            if any(read(record, change.path[:VARIABLE]) == variable for record in self.records):
                return True
        # A manifest leaves out what the API server fills in, so values are not compared as they are written.
        return any(not any(_overlap(change, other) for other in rest) for rest in self._differences)

    @cached_property
    def _differences(self) -> list[list[Change]]:
        return [changes_between(record["spec"]["template"], self.after["spec"]["template"]) for record in self.records]


def _always(*_: object) -> bool:
    return True


def _set_or_recorded(edit: Edit, change: Change) -> bool:
    return change.new is not None or edit.is_recorded(change)


def _removed_or_recorded(edit: Edit, change: Change) -> bool:
    return not change.new or edit.is_recorded(change)


def _pod_paths(*fields: str) -> tuple[str, ...]:
    return tuple(f"{POD_SPEC}.{field}" for field in fields)


Row = tuple[tuple[str, ...], tuple[str, ...], Callable[[Edit, Change], bool]]
ROUTINE_FIELDS: tuple[Row, ...] = (
    (("Service",), ("spec.selector", "spec.ports"), _always),
    (("HorizontalPodAutoscaler",), ("spec.minReplicas", "spec.maxReplicas"), _always),
    (("ConfigMap",), ("data",), Edit.is_recorded),
    (WORKLOAD_KINDS, ("spec.replicas", RESTART_PATH, *_pod_paths("dnsPolicy", "enableServiceLinks")), _always),
    (WORKLOAD_KINDS, container_paths("resources"), _set_or_recorded),
    (
        WORKLOAD_KINDS,
        (
            *_pod_paths("hostIPC", "hostNetwork", "hostPID", "tolerations"),
            *container_paths("securityContext.privileged", "securityContext.capabilities.add", "ports[].hostPort"),
        ),
        _removed_or_recorded,
    ),
    (
        WORKLOAD_KINDS,
        (
            *("spec.template.metadata.labels", "spec.template.metadata.annotations"),
            *_pod_paths("containers", "initContainers", "volumes", "imagePullSecrets", "dnsConfig", "hostAliases"),
            *_pod_paths("nodeSelector", "affinity", "topologySpreadConstraints", "schedulerName", "priorityClassName"),
            *_pod_paths("securityContext", "serviceAccount", "serviceAccountName", "automountServiceAccountToken"),
            *_pod_paths("terminationGracePeriodSeconds"),
        ),
        Edit.is_recorded,
    ),
)
"""Kinds, fields, and when a change to one is routine. The first row that fits counts. Any other field is guarded."""
FORBIDDEN_FIELDS = ("status", "metadata.finalizers", "metadata.ownerReferences")


def risk_of(evidence: Evidence, step: Step, write: Write) -> Risk:
    edit = Edit(evidence, step, write)
    findings = [
        finding for rule in (_of_the_target, _of_the_verb, _of_fields, _of_guards, _of_data) for finding in rule(edit)
    ]
    found = findings or [(ROUTINE, "it can be undone, and touches no data and no guard")]
    return Risk.highest(Risk(level=level, reasons=[reason]) for level, reason in found)


def _of_the_target(edit: Edit) -> Iterator[Finding]:
    target = edit.write.target
    if target.kind == "Secret":
        yield FORBIDDEN, f"{target} holds credentials"
    if _is_pawl(edit.view, edit.before):
        yield FORBIDDEN, f"{target} is part of Pawl itself"
    if not target.namespace:
        yield GUARDED, f"{target} belongs to the whole cluster"


def _of_the_verb(edit: Edit) -> Iterator[Finding]:
    write = edit.write
    if write.no_inverse and _is_a_rolling_restart(edit):
        yield ROUTINE, f"it restarts the stateless {write.target}, whose old pods serve until the new ones are ready"
    elif write.no_inverse:
        yield GUARDED, f"it has no inverse: {write.no_inverse}"
    if write.verb == "run":
        yield GUARDED, "it runs a runbook's Job, and Pawl cannot see what that touches"
    if write.verb == "create":
        snapshot = edit.evidence.snapshot
        recorded = (snapshot and snapshot.find(write.target)) or {}
        kind = (write.target.kind, dig(write.body, "spec", "type", default="ClusterIP"))
        as_it_was = write.target.kind == "ConfigMap" and recorded and recorded.get("data") == write.body.get("data")
        if kind != ("Service", "ClusterIP") and not as_it_was:
            how = "opens it to the outside" if write.target.kind == "Service" else "no record holds its content"
            yield GUARDED, f"it creates {write.target}, and {how}"


def _of_fields(edit: Edit) -> Iterator[Finding]:
    target = edit.write.target
    for change in edit.write.changes:
        rows = (test for kinds, paths, test in ROUTINE_FIELDS if target.kind in kinds and change.lies_within(paths))
        if change.lies_within(FORBIDDEN_FIELDS):
            yield FORBIDDEN, f"{change.field} belongs to the controllers of {target}"
        elif (is_routine := next(rows, None)) is None:
            if target.namespace:
                yield GUARDED, f"Pawl does not know what {change.field} of {target} may affect"
        elif not is_routine(edit, change):
            holds = "is without" if change.new is None else "has this value of"
            yield (
                GUARDED,
                f"no record of {target} {holds} {change.field.removeprefix(f'{POD_SPEC}.')}",
            )


def _of_guards(edit: Edit) -> Iterator[Finding]:
    if edit.write.target.kind not in WORKLOAD_KINDS:
        return
    before, after = edit.before, edit.after
    for privilege in sorted(privileges_of(after) - privileges_of(before)):
        yield FORBIDDEN, f"it gives the pods {privilege}"
    for secret in sorted(secrets_of(after).difference(*map(secrets_of, (before, *edit.records)))):
        yield FORBIDDEN, f"it gives the pods the Secret {secret}, which no record of {edit.write.target} names"
    for weakened in (weakened_probes, weakened_security, weakened_placement):
        yield from ((GUARDED, reason) for reason in weakened(before, after))


def _of_data(edit: Edit) -> Iterator[Finding]:
    if edit.write.target.kind in WORKLOAD_KINDS:
        yield from ((GUARDED, danger) for danger in dangers_to_data(edit.view, edit.before, edit.after))
    if any(change.lies_within(["spec.selector"]) and not edit.is_recorded(change) for change in edit.write.changes):
        for workload in filter(data_of, edit.view.workloads_behind(edit.after)):
            yield (
                GUARDED,
                f"it sends requests to {Ref.of(workload)}, which has data, by a selector that no record holds",
            )
    for workload, pods in _stopped(edit):
        if (data := data_of(workload)) and any(is_at_work(pod, edit.view.taken_at) for pod in pods):
            yield GUARDED, f"it stops a running pod of {Ref.of(workload)}, which {data}"


def _stopped(edit: Edit) -> Iterator[tuple[Json, list[Json]]]:
    """Each workload that may lose pods to the write, with those pods."""
    view, before, after = edit.view, edit.before, edit.after
    if before["kind"] == "Pod":
        yield from ((workload, [before]) for workload in filter(None, [view.workload_of(before)]))
    elif before["kind"] in WORKLOAD_KINDS:
        if wanted_replicas(after) < wanted_replicas(before):
            yield before, view.pods_of(before)
        elif after["spec"]["template"] != before["spec"]["template"]:
            yield before, pods_replaced(view, before, after["spec"]["template"])
    else:
        # An autoscaler scales it down, or a controller restarts it for its ConfigMap.
        for workload in (view.objects[ref] for ref in edit.step.rollouts):
            if dig(after, "spec", "maxReplicas", default=0) < wanted_replicas(workload):
                yield workload, view.pods_of(workload)


def _is_a_rolling_restart(edit: Edit) -> bool:
    changes = edit.write.changes
    only_restarts = edit.write.target.kind == "Deployment" and all(c.lies_within([RESTART_PATH]) for c in changes)
    return only_restarts and not edit.step.blast_radius.down_at_once and not data_of(edit.before)


def _is_pawl(view: View, obj: Json) -> bool:
    workload = view.workload_of(obj)
    own_pod = view.find("Pod", os.environ.get("HOSTNAME", "")) if "KUBERNETES_SERVICE_HOST" in os.environ else None
    if workload and own_pod and view.workload_of(own_pod) == workload:
        return True
    return "pawl" in (labels_of(obj).get(f"app.kubernetes.io/{label}") for label in ("name", "part-of"))


def _overlap(one: Change, other: Change) -> bool:
    # Two harmless halves of a command line can make a harmful whole.
    paths = [tuple("command" if part == "args" else part for part in change.path) for change in (one, other)]
    return all(ours == theirs for ours, theirs in zip(*paths, strict=False))


def _goes_back(change: Change, recorded: object) -> bool:
    """Whether a change restores the recorded value, or only reverts some of the lines that differ from it."""
    if change.new == recorded:
        return True
    if not (isinstance(recorded, str) and change.old and change.new):
        return False
    old, new, then = (Counter(text.splitlines()) for text in (change.old, change.new, recorded))
    return old != new and new - old <= then - old and old - new <= old - then
