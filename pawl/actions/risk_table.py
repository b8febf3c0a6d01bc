"""Gives each write its risk class, which decides who has to approve it.

The class follows from the fields that change and from the data that the target's pods hold. The action's name plays
no part.
"""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

from pawl.actions.rollouts import POD_SPEC, RESTART_PATH, container_paths, pods_replaced
from pawl.domain.diff import Change, apply, read
from pawl.domain.objects import WORKLOAD_KINDS, Json, Ref, containers_of, dig, labels_of, pod_spec_of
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
from pawl.evidence.changes import changes_between, earlier_templates
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.evidence import Evidence
from pawl.evidence.history import earlier_versions_of
from pawl.evidence.pods import is_leaving, is_serving, statuses_of
from pawl.evidence.workloads import wanted_replicas

ROUTINE, GUARDED, FORBIDDEN = RiskClass
VARIABLE = len(("spec", "template", "spec", "containers", "[name]", "env", "[name]"))
Finding = tuple[RiskClass, str]


@dataclass(frozen=True)
class WriteContext:
    """One write, with the namespace as the plan's earlier writes leave it."""

    evidence: Evidence
    step: Step
    write: Write

    @property
    def view(self) -> ClusterState:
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
            return [earlier_version.obj for earlier_version in earlier_versions_of(self.before, self.evidence.history)]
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


def _set_or_recorded(edit: WriteContext, change: Change) -> bool:
    return change.new is not None or edit.is_recorded(change)


def _removed_or_recorded(edit: WriteContext, change: Change) -> bool:
    return not change.new or edit.is_recorded(change)


def _pod_paths(*fields: str) -> tuple[str, ...]:
    return tuple(f"{POD_SPEC}.{field}" for field in fields)


Row = tuple[tuple[str, ...], tuple[str, ...], Callable[[WriteContext, Change], bool]]
ROUTINE_FIELDS: tuple[Row, ...] = (
    (("Service",), ("spec.selector", "spec.ports"), _always),
    (("HorizontalPodAutoscaler",), ("spec.minReplicas", "spec.maxReplicas"), _always),
    (("ConfigMap",), ("data",), WriteContext.is_recorded),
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
        WriteContext.is_recorded,
    ),
)
"""Kinds, fields, and when a change to one is routine. The first row that fits counts. Any other field is guarded."""
FORBIDDEN_FIELDS = ("status", "metadata.finalizers", "metadata.ownerReferences")


def risk_of(evidence: Evidence, step: Step, write: Write) -> Risk:
    edit = WriteContext(evidence, step, write)
    findings = [
        finding for rule in (_of_the_target, _of_the_verb, _of_fields, _of_guards, _of_data) for finding in rule(edit)
    ]
    found = findings or [(ROUTINE, "it can be undone, and touches no data and no guard")]
    return Risk.highest(Risk(level=level, reasons=[reason]) for level, reason in found)


def _of_the_target(edit: WriteContext) -> Iterator[Finding]:
    target = edit.write.target
    if target.kind == "Secret":
        yield FORBIDDEN, f"{target} holds credentials"
    if _is_pawl(edit.view, edit.before):
        yield FORBIDDEN, f"{target} is part of Pawl itself"
    if not target.namespace:
        yield GUARDED, f"{target} belongs to the whole cluster"


def _of_the_verb(edit: WriteContext) -> Iterator[Finding]:
    write = edit.write
    if write.no_inverse and _is_a_rolling_restart(edit):
        yield ROUTINE, f"it restarts the stateless {write.target}, whose old pods serve until the new ones are ready"
    elif write.no_inverse:
        yield GUARDED, f"it has no inverse: {write.no_inverse}"
    if write.verb == "run":
        yield GUARDED, "it runs a runbook's Job, and Pawl cannot see what that touches"
    if write.verb == "create":
        history = edit.evidence.history
        recorded = history.last_good(write.target) or {}
        kind = (write.target.kind, dig(write.body, "spec", "type", default="ClusterIP"))
        as_it_was = write.target.kind == "ConfigMap" and recorded and recorded.get("data") == write.body.get("data")
        if kind != ("Service", "ClusterIP") and not as_it_was:
            how = "opens it to the outside" if write.target.kind == "Service" else "no record holds its content"
            yield GUARDED, f"it creates {write.target}, and {how}"


def _of_fields(edit: WriteContext) -> Iterator[Finding]:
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


def _of_guards(edit: WriteContext) -> Iterator[Finding]:
    if edit.write.target.kind not in WORKLOAD_KINDS:
        return
    before, after = edit.before, edit.after
    for privilege in sorted(privileges_of(after) - privileges_of(before)):
        yield FORBIDDEN, f"it gives the pods {privilege}"
    for secret in sorted(secrets_of(after).difference(*map(secrets_of, (before, *edit.records)))):
        yield FORBIDDEN, f"it gives the pods the Secret {secret}, which no record of {edit.write.target} names"
    for weakened in (weakened_probes, weakened_security, weakened_placement):
        yield from ((GUARDED, reason) for reason in weakened(before, after))


def _of_data(edit: WriteContext) -> Iterator[Finding]:
    if edit.write.target.kind in WORKLOAD_KINDS:
        yield from ((GUARDED, danger) for danger in dangers_to_data(edit.view, edit.before, edit.after))
    if any(change.lies_within(["spec.selector"]) and not edit.is_recorded(change) for change in edit.write.changes):
        for workload in filter(data_of, edit.view.workloads_behind(edit.after)):
            yield (
                GUARDED,
                f"it sends requests to {Ref.of(workload)}, which has data, by a selector that no record holds",
            )
    for workload, pods in _stopped(edit):
        if (data := data_of(workload)) and any(is_running_steadily(pod, edit.view.taken_at) for pod in pods):
            yield GUARDED, f"it stops a running pod of {Ref.of(workload)}, which {data}"


def _stopped(edit: WriteContext) -> Iterator[tuple[Json, list[Json]]]:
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


def _is_a_rolling_restart(edit: WriteContext) -> bool:
    changes = edit.write.changes
    only_restarts = edit.write.target.kind == "Deployment" and all(c.lies_within([RESTART_PATH]) for c in changes)
    return only_restarts and not edit.step.blast_radius.down_at_once and not data_of(edit.before)


def _is_pawl(view: ClusterState, obj: Json) -> bool:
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


WITHOUT_DATA = frozenset({"name", "configMap", "secret", "projected", "downwardAPI", "image"})
"""A volume that has only these keys is filled by Kubernetes."""
SCRATCH_DIRECTORIES = ("/tmp", "/var/tmp", "/run", "/var/run", "/var/cache", "/var/log", "/dev/shm")
"""Where the Filesystem Hierarchy Standard puts what a program can do without."""


def data_of(workload: Json) -> str | None:
    """Where a workload's pods keep data, in words. None for a stateless workload."""
    if lasting := _persistent_volumes(workload):
        return f"keeps data in the volume {min(lasting)}"
    spec = pod_spec_of(workload)
    empty = {volume["name"] for volume in spec.get("volumes", []) if "emptyDir" in volume}
    for mount in (mount for container in spec["containers"] for mount in container.get("volumeMounts", [])):
        path = PurePosixPath(mount["mountPath"])
        if (
            mount["name"] in empty
            and not mount.get("readOnly")
            and not any(map(path.is_relative_to, SCRATCH_DIRECTORIES))
        ):
            return f"would lose what it has written to {path}, an emptyDir"
    return "may hold data, as a StatefulSet" if workload["kind"] == "StatefulSet" else None


def is_running_steadily(pod: Json, now: float) -> bool:
    """Whether a pod serves, or runs without crashing. A database that replays its log is not ready, but is busy."""
    statuses = dig(pod, "status", "containerStatuses", default=[])
    steady = bool(statuses) and all("running" in s.get("state", {}) and not s.get("restartCount") for s in statuses)
    return is_serving(pod, now) or (steady and not is_leaving(pod))


def dangers_to_data(view: ClusterState, before: Json, after: Json) -> Iterator[str]:
    """Each way in which a new pod template endangers data that outlives the pods."""
    ref, old, new = Ref.of(before), _persistent_volumes(before), _persistent_volumes(after)
    for name in sorted(name for name in old.keys() | new.keys() if old.get(name) != new.get(name)):
        yield (
            f"it remounts the volume {name} of {ref}: the pods would work on other data, or on none, "
            "and an undo does not take back what they write"
        )
    images = {container["name"]: container["image"] for container in containers_of(pod_spec_of(after))}
    for container in containers_of(pod_spec_of(before)):
        was, becomes = container["image"], str(images.get(container["name"], container["image"]))
        mounts_data = any(mount["name"] in old for mount in _mounts(container))
        if was == becomes or not mounts_data or _never_took_over(view, before, container["name"], was, becomes):
            continue
        versions = _version(was), _version(becomes)
        if not all(versions) or versions[1] < versions[0]:
            yield (
                f"it {'downgrades' if all(versions) else 'may downgrade'} {ref} from {was} to {becomes}: an older "
                "version may refuse or damage data that a newer one has written, and no undo mends that"
            )


def _persistent_volumes(workload: Json) -> dict[str, list[object]]:
    """The volumes that outlive a pod, by name, each with its source and mounts."""
    spec = pod_spec_of(workload)
    sources: Json = {
        volume["name"]: volume for volume in spec.get("volumes", []) if set(volume) - WITHOUT_DATA - {"emptyDir"}
    }
    sources |= {claim["metadata"]["name"]: {} for claim in workload["spec"].get("volumeClaimTemplates", [])}
    mounts = [mount for container in containers_of(spec) for mount in _mounts(container)]
    return {name: [source, *(m for m in mounts if m["name"] == name)] for name, source in sources.items()}


def _mounts(container: Json) -> list[Json]:
    return [*container.get("volumeMounts", []), *container.get("volumeDevices", [])]


def _never_took_over(view: ClusterState, workload: Json, container: str, image: str, earlier: str) -> bool:
    """Whether the earlier image still serves and no pod has started the later one.

    A failed pull alone does not prove that the later image never ran.
    """

    def pods_on(wanted: str) -> list[Json]:
        images = [(pod, {c["name"]: c["image"] for c in containers_of(pod["spec"])}) for pod in view.pods_of(workload)]
        return [pod for pod, runs in images if runs.get(container) == wanted]

    statuses = [status for pod in pods_on(image) for status in statuses_of(pod) if status["name"] == container]
    started = any("waiting" not in status.get("state", {}) or status.get("lastState") for status in statuses)
    return not started and any(is_serving(pod, view.taken_at) for pod in pods_on(earlier))


def _version(image: str) -> tuple[int, ...]:
    """The version numbers in an image's tag. Empty if the tag is no version."""
    tag = image.partition("@")[0].rpartition("/")[2].partition(":")[2]
    found = re.match(r"v?(\d{1,9}(?:\.\d{1,9})*)(?:$|[-_])", tag)
    return tuple(map(int, found[1].split("."))) if found else ()
