"""What changed in a namespace, when and by whom: diffs against earlier pod templates, and the timeline of edits."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import pairwise
from typing import Any

from kubernetes.utils import parse_quantity

from pawl.domain.diff import Change, apply, diff, read
from pawl.domain.objects import WORKLOAD_KINDS, Json, Ref, annotations_of, command_of, containers_of, dig, epoch_seconds
from pawl.domain.redaction import masked_change
from pawl.evidence.evidence import Evidence
from pawl.evidence.history import SPEC_KINDS, EarlierVersion, author_of, authors_of, earlier_versions_of
from pawl.evidence.networking import probed_ports
from pawl.evidence.pods import is_serving
from pawl.evidence.workloads import Revision, clean_template, revisions_of

SNAPSHOT, MANIFEST = "snapshot", "manifest"
_A_STAMP = re.compile(r"(^|/)(version|chart)$|^checksum/")
_A_REFERENCE = re.compile(r"\$\(([\w.-]{1,200})\)")
# Reloader, Helm charts and operators put a digest of the configuration in the template, so that a new one rolls out.
_DIGEST_VARIABLE = re.compile(r"^STAKATER_|^CHECKSUM_|(CONFIG(MAP|URATION)?|SETTINGS)_(HASH|CHECKSUM|SHA\d*)$")
_DIGEST_ANNOTATION = re.compile(r"checksum|(config|secret)[\w.-]*hash|last-reloaded-from", re.IGNORECASE)
# What the API server fills in. A manifest leaves these out, and that is no difference.
DEFAULTS: dict[str, tuple[Any, ...]] = {
    **dict.fromkeys(("hostIPC", "hostNetwork", "hostPID", "readOnly", "stdin", "tty"), (False,)),
    **dict.fromkeys(("priorityClassName", "service", "subPath", "type", "value"), ("",)),
    **dict.fromkeys(("limits", "requests", "resources", "securityContext"), ({},)),
    "apiVersion": ("v1",),
    "divisor": ("0",),
    "initialDelaySeconds": (0,),
    "defaultMode": (420,),
    "dnsPolicy": ("ClusterFirst",),
    "failureThreshold": (3,),
    "imagePullPolicy": ("IfNotPresent", "Always"),
    "path": ("/",),
    "periodSeconds": (10,),
    "protocol": ("TCP",),
    "restartPolicy": ("Always",),
    "schedulerName": ("default-scheduler",),
    "scheme": ("HTTP",),
    "successThreshold": (1,),
    "terminationGracePeriodSeconds": (30,),
    "terminationMessagePath": ("/dev/termination-log",),
    "terminationMessagePolicy": ("File",),
    "timeoutSeconds": (1,),
}


@dataclass(frozen=True)
class EarlierTemplate:
    """A pod template that the workload used to have, and the record that it comes from."""

    key: str
    """A revision's name, `snapshot` or `manifest`."""
    source: str
    template: Json
    serves: bool = False
    replaced_at: float = 0
    """When the next revision was made. 0 for a record that is no revision."""

    @property
    def healthy(self) -> bool:
        return self.serves or self.key == SNAPSHOT


def earlier_templates(evidence: Evidence, workload: Json) -> list[EarlierTemplate]:
    """A workload's earlier pod templates, most trusted first, without those that Pawl's own attempts made."""
    ref, now, present = Ref.of(workload), evidence.view.taken_at, clean_template(workload["spec"]["template"])
    history = revisions_of(evidence.view, workload)
    revisions = [revision for revision in history if revision.template != present]
    replaced_at = {earlier.name: later.created_at for later, earlier in pairwise(history)}

    def of(revision: Revision) -> EarlierTemplate:
        serves = any(is_serving(pod, now) for pod in revision.pods)
        source = f"revision {revision.number}" + (", which still serves" if serves else "")
        return EarlierTemplate(revision.name, source, revision.template, serves, replaced_at.get(revision.name, 0))

    found = [of(revision) for revision in revisions if not evidence.own_work.made(ref, revision.created_at)]
    found += [
        EarlierTemplate(SNAPSHOT if earlier_version.known_good else MANIFEST, earlier_version.source, template)
        for earlier_version in earlier_versions_of(workload, evidence.history)
        if dig(template := dig(earlier_version.obj, "spec", "template"), "spec", "containers")
    ]
    return sorted(found, key=lambda earlier: not earlier.healthy)


def changes_between(earlier: Json, later: Json) -> list[Change]:
    """The diff of two pod templates, without annotations and configuration digests, which only restart the pods."""
    before, after = (_comparable(template) for template in (earlier, later))
    return [change for change in diff(before, after) if not _is_same_quantity(change) and not _is_a_digest(change)]


def digests_changed(earlier: Json, later: Json) -> list[str]:
    """The annotations and variables which say that a ConfigMap or Secret changed between two templates."""

    def digests(template: Json) -> Json:
        variables = [variable for each in containers_of(template["spec"]) for variable in each.get("env", [])]
        return {
            **{key: value for key, value in annotations_of(template).items() if _DIGEST_ANNOTATION.search(key)},
            **{each["name"]: each.get("value") for each in variables if _DIGEST_VARIABLE.search(each["name"])},
        }

    before = digests(earlier)
    return [name for name, value in digests(later).items() if before.get(name) != value]


def is_release_label(change: Change) -> bool:
    """Whether the change is to a label with which a release marks its pods, such as its version."""
    return change.path[-2] == "labels" and bool(_A_STAMP.search(change.path[-1]))


def restored(workload: Json, earlier: Json, fields: Collection[str]) -> Json:
    """The template with these fields exactly as they were, defaults included, so that it can equal a revision's."""
    changes, record = changes_between(earlier, workload["spec"]["template"]), {"spec": {"template": earlier}}
    # A variable has a value or a source, never both.
    variables = {c.path[:-1] for c in changes if c.field in fields and c.path[-1] in ("value", "valueFrom")}
    chosen = [change for change in changes if change.field in fields or change.path[:-1] in variables]
    inverses = [change.inverse().model_copy(update={"new": read(record, change.path)}) for change in chosen]
    template: Json = apply(workload, inverses)["spec"]["template"]
    return template


def differ_only_in_release_labels(one: Json, other: Json) -> bool:
    """Whether two templates differ only in the labels and annotations that mark a release, such as Helm's."""

    def unstamped(template: Json) -> list[Json]:
        parts = (dig(template, "metadata", part, default={}) for part in ("labels", "annotations"))
        return [template["spec"], *({k: v for k, v in part.items() if not _A_STAMP.search(k)} for part in parts)]

    return one != other and unstamped(one) == unstamped(other)


def dangling_in(template: Json) -> set[str]:
    """The ports, volumes and variables that a template's containers refer to by name, and that it lacks."""
    volumes, found = {volume["name"] for volume in template["spec"].get("volumes", [])}, set()
    for container in containers_of(template["spec"]):
        ports = [port for port in probed_ports([{"spec": {"containers": [container]}}]) if isinstance(port, str)]
        texts = [*command_of(container), *(variable.get("value", "") for variable in container.get("env", []))]
        missing = {
            "port": {*ports} - {port.get("name") for port in container.get("ports", [])},
            "volume": {mount["name"] for mount in container.get("volumeMounts", [])} - volumes,
            "variable": {*_A_REFERENCE.findall(" ".join(texts))} - {each["name"] for each in container.get("env", [])},
        }
        found |= {f"the {kind} {name} of {container['name']}" for kind, names in missing.items() for name in names}
    return found


def _comparable(template: Json) -> Json:
    spec = {key: value for key, value in template["spec"].items() if key != "serviceAccount"}
    labels = dig(template, "metadata", "labels", default={})
    return {"spec": {"template": {"metadata": {"labels": labels}, "spec": _without_defaults(spec)}}}


def _without_defaults(node: Any, in_container: bool = False) -> Any:
    if isinstance(node, list):
        return [_without_defaults(item, in_container) for item in node]
    if not isinstance(node, dict):
        return node

    def is_default(key: str, value: Any) -> bool:
        # On an init container, this policy is what makes it a sidecar.
        return value in (None, [], *DEFAULTS.get(key, ())) and not (in_container and key == "restartPolicy")

    inner = {key: _without_defaults(value, in_container or key == "initContainers") for key, value in node.items()}
    return {key: value for key, value in inner.items() if not is_default(key, value)}


def _is_a_digest(change: Change) -> bool:
    in_a_variable = change.path[6:7] if change.path[5:6] == ("env",) else ()
    return any(_DIGEST_VARIABLE.search(part.removeprefix("[name=").removesuffix("]")) for part in in_a_variable)


def _is_same_quantity(change: Change) -> bool:
    """Whether a quantity is only written differently, such as `1` and `1000m`."""
    if change.path[-2] not in ("requests", "limits") or None in (change.old, change.new):
        return False
    try:
        return bool(parse_quantity(str(change.old)) == parse_quantity(str(change.new)))
    except ValueError:
        return False  # Anyone may edit a last-applied manifest.


_SCALED = re.compile(r"Scaled (?:up|down) replica set \S+ from (\d+) to (\d+)")


class Happened(StrEnum):
    """What happened to an object. Each value completes a sentence that begins with the object's name."""

    CREATED = "was created"
    RECREATED = "was deleted and made again"
    DELETED = "was deleted"
    CHANGED = "was changed"
    CHANGED_WITHOUT_RECORD = "was edited, and no record holds its earlier values"
    ROLLED_OUT = "was rolled out"
    RESTARTED = "was restarted"
    SCALED = "was scaled"
    SECRET_WRITTEN = "was last written"


@dataclass(frozen=True)
class TimelineEntry:
    """One change to an object: what happened, when, by whom, and which record shows it."""

    target: Ref
    what: Happened
    source: str
    at: float | None = None
    author: str | None = None
    changes: tuple[Change, ...] = ()
    """Empty where no record holds the values."""


def timeline(evidence: Evidence) -> list[TimelineEntry]:
    """What changed in the namespace, oldest first, followed by the changes of unknown time."""
    view, edits = evidence.view, list[TimelineEntry]()
    for obj in view.all(*SPEC_KINDS):
        found = list(_rollouts(evidence, obj)) if obj["kind"] in WORKLOAD_KINDS else []
        for earlier_version in earlier_versions_of(obj, evidence.history):
            listed = {change.path for edit in found for change in edit.changes}
            found += _edits(
                obj, earlier_version, [change for change in _since(earlier_version, obj) if change.path not in listed]
            )
        found += _scalings(evidence, obj, found)
        edits += [*found, *_unrecorded(obj, found)]
    edits += _creations_and_deletions(evidence)
    edits += [
        TimelineEntry(
            Ref(kind="Secret", namespace=view.namespace, name=name), Happened.SECRET_WRITTEN, "its metadata", at
        )
        for name, at in (evidence.secret_times or {}).items()
    ]
    variables = evidence.credential_variables
    edits = [replace(e, changes=tuple(masked_change(c, e.target, variables) for c in e.changes)) for e in edits]
    return sorted(edits, key=lambda edit: (edit.at is None, edit.at or 0))


def last_healthy_revision(evidence: Evidence, workload: Json) -> Revision | None:
    """The newest revision that matches the known-good snapshot, or else an old one whose pods still serve."""
    revisions = revisions_of(evidence.view, workload)
    good = evidence.history.last_good(Ref.of(workload))
    matching = [r for r in revisions if good and not changes_between(good["spec"]["template"], r.template)]
    serving = [r for r in revisions[1:] if any(is_serving(pod, evidence.view.taken_at) for pod in r.pods)]
    return next(iter([*matching, *serving]), None)


def _rollouts(evidence: Evidence, workload: Json) -> Iterator[TimelineEntry]:
    revisions, healthy = revisions_of(evidence.view, workload), last_healthy_revision(evidence, workload)
    for later, earlier in pairwise(revisions):
        changes = changes_between(earlier.template, later.template)
        author = author_of(workload, changes[0].path) if changes and later is revisions[0] else None
        # A template that is rolled out again keeps its old revision's creation time.
        at = later.created_at if later.created_at >= earlier.created_at else author.at if author else None
        marked = " (the last healthy one)" if healthy and earlier.name == healthy.name else ""
        source = f"revision {later.number}, against revision {earlier.number}{marked}"
        what = Happened.ROLLED_OUT if changes else Happened.RESTARTED
        yield TimelineEntry(Ref.of(workload), what, source, at, author.manager if author else None, tuple(changes))


def _since(earlier_version: EarlierVersion, obj: Json) -> list[Change]:
    if obj["kind"] not in WORKLOAD_KINDS:
        changes = [change for change in diff(earlier_version.obj, obj) if not change.field.startswith("spec.clusterIP")]
        # What a Service's manifest leaves out, the server fills in.
        return [
            c
            for c in changes
            if earlier_version.known_good or c.old is not None or c.path[0] == "data" or "selector" in c.path
        ]
    template = dig(earlier_version.obj, "spec", "template")
    changes = changes_between(template, obj["spec"]["template"]) if dig(template, "spec") else []
    old, new = (dig(each, "spec", "replicas") for each in (earlier_version.obj, obj))
    return changes if old in (None, new) else [Change(path=("spec", "replicas"), old=old, new=new), *changes]


def _edits(obj: Json, earlier_version: EarlierVersion, changes: list[Change]) -> list[TimelineEntry]:
    authors = [author_of(obj, change.path) for change in changes]
    return [
        TimelineEntry(
            Ref.of(obj),
            Happened.CHANGED,
            f"against {earlier_version.source}",
            (author.at or None) if author else None,
            author.manager if author else None,
            tuple(change for change, by in zip(changes, authors, strict=True) if by == author),
        )
        for author in dict.fromkeys(authors)
    ]


def _scalings(evidence: Evidence, workload: Json, found: list[TimelineEntry]) -> list[TimelineEntry]:
    """A scaling that only an event records, since no manifest or snapshot holds the count.

    Rollouts have such events too.
    """
    events = [event for event in evidence.view.events_of(workload) if event.get("reason") == "ScalingReplicaSet"]
    scaled = _SCALED.match(events[-1].get("message", "")) if events else None
    author = author_of(workload, ("spec", "replicas"))
    listed = any(change.path == ("spec", "replicas") for edit in found for change in edit.changes)
    if listed or not (scaled and author and not author.at and int(scaled[2]) == workload["spec"]["replicas"]):
        return []
    change, at = (
        Change(path=("spec", "replicas"), old=int(scaled[1]), new=int(scaled[2])),
        events[-1].get("lastTimestamp"),
    )
    return [
        TimelineEntry(
            Ref.of(workload), Happened.SCALED, "an event", at and epoch_seconds(at), author.manager, (change,)
        )
    ]


def _unrecorded(obj: Json, found: list[TimelineEntry]) -> Iterator[TimelineEntry]:
    created = epoch_seconds(obj["metadata"]["creationTimestamp"])
    for author in authors_of(obj):
        if author.at > created and not any(edit.at and abs(edit.at - author.at) <= 2 for edit in found):
            what = Happened.CHANGED_WITHOUT_RECORD
            yield TimelineEntry(Ref.of(obj), what, "its managed fields", author.at, author.manager)


def _creations_and_deletions(evidence: Evidence) -> Iterator[TimelineEntry]:
    view, history = evidence.view, evidence.history
    for obj in view.all(*SPEC_KINDS):
        created = epoch_seconds(obj["metadata"]["creationTimestamp"])
        again = history.taken_at < created and history.last_good(Ref.of(obj))
        author = next((author.manager for author in authors_of(obj) if author.at == created), None)
        yield TimelineEntry(
            Ref.of(obj), Happened.RECREATED if again else Happened.CREATED, "its metadata", created, author
        )
    for ref in map(Ref.of, history.objects):
        if ref not in view.objects and ref.kind not in view.forbidden:
            yield TimelineEntry(ref, Happened.DELETED, "against the known-good snapshot")
