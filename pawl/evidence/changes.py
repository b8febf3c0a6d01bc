"""What changed in a namespace, when and by whom: diffs against earlier pod templates, and the timeline of edits."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from kubernetes.utils import parse_quantity

from pawl.domain.diff import Change, apply, diff, full_diff, read
from pawl.domain.objects import WORKLOAD_KINDS, Json, Ref, annotations_of, containers_of, dig, epoch_seconds
from pawl.domain.plans import RESTARTED_AT
from pawl.domain.redaction import masked_change
from pawl.evidence.evidence import Evidence
from pawl.evidence.history import (
    LAST_APPLIED,
    FieldManager,
    OwnWrite,
    Version,
    author_of,
    authors_of,
    body_of,
    content_of,
    earlier_versions_of,
    format_time,
    last_applied,
    writers_of,
)
from pawl.evidence.managed_by import UNDOER
from pawl.evidence.pods import is_serving
from pawl.evidence.versions import brought_up_to_date, continues, created_at
from pawl.evidence.workloads import Revision, clean_template, revisions_of

SNAPSHOT, MANIFEST = "snapshot", "manifest"
_A_STAMP = re.compile(r"(^|/)(version|chart)$|^checksum/")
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

    @property
    def healthy(self) -> bool:
        return self.serves or self.key == SNAPSHOT


def records_of(evidence: Evidence, obj: Json) -> list[Json]:
    """An object's earlier versions, and a workload's revisions, except those that Pawl tried and took back."""
    versions = [earlier.obj for earlier in earlier_versions_of(obj, evidence.history)]
    templates = earlier_templates(evidence, obj) if Ref.of(obj).group_kind in WORKLOAD_KINDS else []
    return [*versions, *({"spec": {"template": each.template}} for each in templates)]


def earlier_templates(evidence: Evidence, workload: Json) -> list[EarlierTemplate]:
    """A workload's earlier pod templates, most trusted first, without those that Pawl's own attempts made."""
    ref, now, present = Ref.of(workload), evidence.view.taken_at, clean_template(workload["spec"]["template"])
    revisions = [revision for revision in revisions_of(evidence.view, workload) if revision.template != present]

    def of(revision: Revision) -> EarlierTemplate:
        serves = any(is_serving(pod, now) for pod in revision.pods)
        source = f"revision {revision.number}" + (", which still serves" if serves else "")
        return EarlierTemplate(revision.name, source, revision.template, serves)

    found = [of(revision) for revision in revisions if not evidence.own_work.made(ref, revision.created_at)]
    found += [
        EarlierTemplate(SNAPSHOT if earlier_version.known_good else MANIFEST, earlier_version.source, template)
        for earlier_version in earlier_versions_of(workload, evidence.history)
        if dig(template := dig(earlier_version.obj, "spec", "template"), "spec", "containers")
    ]
    return sorted(found, key=lambda earlier: not earlier.healthy)


def changes_between(earlier: Json, later: Json) -> list[Change]:
    """The diff of two pod templates, without annotations and configuration digests, which only restart the pods."""
    before, after = _comparable(earlier, later), _comparable(later, earlier)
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


def _comparable(template: Json, other: Json) -> Json:
    """What may differ from the other template, without defaults."""
    spec = {k: v for k, v in template["spec"].items() if k != "serviceAccount" and v != other["spec"].get(k)}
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
REPLICAS, TEMPLATE = ("spec", "replicas"), ("spec", "template")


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
    EVICTED = "was evicted"
    RUNBOOK_RUN = "had a runbook run"
    SECRET_WRITTEN = "was last written"


def done_by(what: str, author: str | None) -> str:
    """The words of a `Happened`, with the author after their first clause."""
    deed, comma, remark = what.partition(",")
    return f"{deed} by {author}{comma}{remark}" if author else str(what)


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
    between: tuple[float, float] | None = None
    """Where `at` is unknown: when Pawl last read the namespace without the change, and first with it."""
    by_pawl: bool = False
    before: Json | None = field(default=None, repr=False, compare=False)
    """For an object that was deleted, its last version."""

    @property
    def latest(self) -> float | None:
        """The latest time at which it can have happened, if any is known."""
        return self.at or (self.between[1] if self.between else None)


def object_changes(evidence: Evidence, without: Collection[Ref] = ()) -> list[TimelineEntry]:
    """Every change that history shows, oldest first, followed by those of unknown time.

    Each author's edit of each version is an entry, whose changes can be reverted one by one. The values are exact, so
    they may hold credentials. The versions of the objects in `without` are not compared.
    """
    history = brought_up_to_date(evidence.history, evidence.view, evidence.own_work, without)
    own: dict[Ref, list[OwnWrite]] = {}
    for each in history.own_writes:
        own.setdefault(each.write.target, []).append(each)
    entries = [entry for each in history.own_writes for entry in _journaled(each)]
    for ref, versions in history.versions.items():
        entries += [] if ref in without else _changes_of(evidence, versions, own.get(ref, []))
    entries += [
        TimelineEntry(
            Ref(kind="Secret", namespace=evidence.view.namespace, name=name),
            Happened.SECRET_WRITTEN,
            "its metadata",
            at,
        )
        for name, at in (evidence.secret_times or {}).items()
    ]
    return sorted(entries, key=lambda entry: (entry.latest is None, entry.latest or 0))


def timeline(evidence: Evidence) -> list[TimelineEntry]:
    """The `object_changes` for display: without binary data, and what only a variable's name marks as a credential."""
    variables = evidence.credential_variables
    return [
        replace(
            entry, changes=tuple(masked_change(each, entry.target, variables) for each in entry.changes), before=None
        )
        for entry in object_changes(evidence)
    ]


def last_healthy_revision(evidence: Evidence, workload: Json) -> Revision | None:
    """The newest revision that matches the known-good version, or else an old one whose pods still serve."""
    revisions = revisions_of(evidence.view, workload)
    good = evidence.history.last_good(Ref.of(workload))
    matching = [r for r in revisions if good and not changes_between(good["spec"]["template"], r.template)]
    serving = [r for r in revisions[1:] if any(is_serving(pod, evidence.view.taken_at) for pod in r.pods)]
    return next(iter([*matching, *serving]), None)


def _journaled(own: OwnWrite) -> Iterator[TimelineEntry]:
    write, source = own.write, f"the journal of {own.transaction}"
    verbs = {"create": Happened.CREATED, "evict": Happened.EVICTED, "run": Happened.RUNBOOK_RUN}
    what = verbs.get(write.verb) or _what(write.target, write.changes)
    yield TimelineEntry(write.target, what, source, own.at, "pawl", _without_restarts(write.changes), by_pawl=True)
    if own.undone_at and (write.inverse or write.verb == "create"):
        what, inverse = Happened.DELETED if write.verb == "create" else what, _without_restarts(write.inverse)
        yield TimelineEntry(write.target, what, source, own.undone_at, UNDOER, inverse, by_pawl=True)


def _changes_of(evidence: Evidence, versions: Sequence[Version], own: list[OwnWrite]) -> list[TimelineEntry]:
    """One object's changes, less those that the journal tells."""
    entries, since = list[TimelineEntry](), 0.0
    for index, later in enumerate(versions):
        earlier = versions[index - 1] if index else None
        found: list[TimelineEntry] = []
        if earlier and earlier.obj and later.obj and continues(earlier, later.obj):
            found += _edits(evidence, earlier, later)
            found += [] if created_at(earlier.obj) else _creation_or_deletion(None, [later])
        else:
            found += _creation_or_deletion(earlier, versions[index:])
        if later.obj and not later.rebuilt and _is_first_seen(later.obj, versions[:index]):
            found += _before_the_record(evidence, later.obj, [*entries, *found])
        ours = _own_between(own, since, later.seen_at)
        since = since if later.rebuilt else later.seen_at
        entries += [rest for entry in found for rest in _less(entry, ours)]
    return entries


def _own_between(own: list[OwnWrite], since: float, until: float) -> list[TimelineEntry]:
    """Pawl's writes between two versions, and its undos of writes that the first of them holds."""
    found = []
    for each in own:
        write, *undo = _journaled(each)
        found += [write] if since < each.at <= until else undo if each.at <= since <= (each.undone_at or 0) else []
    return found


def _is_first_seen(obj: Json, earlier: Sequence[Version]) -> bool:
    """Whether this is the object's first version with managed fields, which those from schema 6 lack."""
    seen = (version for version in reversed(earlier) if version.obj and created_at(version.obj) and not version.rebuilt)
    return bool(created_at(obj)) and not any(continues(version, obj) for version in seen)


def _creation_or_deletion(earlier: Version | None, following: Sequence[Version]) -> Iterator[TimelineEntry]:
    before, later = earlier.obj if earlier else None, following[0]
    if later.obj is None:
        between = later.not_before, later.seen_at
        yield TimelineEntry(later.ref, Happened.DELETED, "its history", between=between, before=before)
    elif created := created_at(later.obj):
        seen = next((each.obj for each in following if each.obj and not each.rebuilt), later.obj)
        author = next((each.manager for each in writers_of(seen) if each.at == created), None)
        what = Happened.RECREATED if before else Happened.CREATED
        changes = differences_between(before, later.obj) if before else ()
        yield TimelineEntry(later.ref, what, "its metadata", created, author, changes, before=before)


def _edits(evidence: Evidence, earlier: Version, later: Version) -> Iterator[TimelineEntry]:
    """The changes from one version to the next, with an entry for each author."""
    old, new, ref = earlier.obj or {}, later.obj or {}, later.ref
    for author, changes in _by_author(old, new, _differences(old, new)).items():
        what, at = _what(ref, changes), (author.at or None) if author else None
        source = f"against the version first seen at {format_time(earlier.seen_at)}"
        if what in (Happened.ROLLED_OUT, Happened.RESTARTED):
            at = later.rolled_out_at or at
            source = _between_revisions(evidence, earlier, later) or source
        elif what is Happened.SCALED and not at:
            _, scaled_at = _last_scaling(evidence, new, changes[0].old)
            at = scaled_at if scaled_at and int(later.not_before) <= scaled_at <= later.seen_at else None
        between = (later.not_before, later.seen_at) if later.not_before and not at else None
        manager = author.manager if author else None
        yield TimelineEntry(ref, what, source, at, manager, _without_restarts(changes), between)


def differences_between(old: Json, new: Json) -> tuple[Change, ...]:
    """What was edited between two versions of an object of any kind. A restart is no edit."""
    return _without_restarts(_differences(old, new))


def _differences(old: Json, new: Json) -> list[Change]:
    """The diff of two versions of an object of any kind, labels and annotations included."""

    def comparable(obj: Json) -> Json:
        content = content_of(obj)
        if Ref.of(new).group_kind in WORKLOAD_KINDS:
            content["spec"] = {**content["spec"], "template": clean_template(content["spec"]["template"])}
        return {**content, "apiVersion": new["apiVersion"], "kind": new["kind"]}

    copied_by_the_server = (*TEMPLATE, "spec", "serviceAccount")
    return [change for change in full_diff(comparable(old), comparable(new)) if change.path != copied_by_the_server]


def _by_author(old: Json, new: Json, changes: list[Change]) -> dict[FieldManager | None, list[Change]]:
    """Nobody owns a removed field. It goes to its last owner if that has written since, or to who wrote beside it."""
    authors = {change.path: author_of(new, change.path) for change in changes if change.new is not None}
    beside = {path[:-1]: author for path, author in authors.items()}
    wrote_since = {writer.manager: writer for writer in set(writers_of(new)) - set(writers_of(old))}
    grouped: dict[FieldManager | None, list[Change]] = {}
    for change in changes:
        if change.new is None:
            owner = author_of(old, change.path)
            authors[change.path] = (owner and wrote_since.get(owner.manager)) or beside.get(change.path[:-1])
        grouped.setdefault(authors[change.path], []).append(change)
    unowned = grouped.get(None, [])
    rollers = [author for author, own in grouped.items() if author and any(map(_is_in_template, own))]
    if not writers_of(old) and len(rollers) == 1 and unowned and all(map(_is_in_template, unowned)):
        grouped[rollers[0]] += grouped.pop(None)  # One revision follows another by a single write.
    return grouped


def _what(ref: Ref, changes: Sequence[Change]) -> Happened:
    if [change.path for change in changes] == [REPLICAS]:
        return Happened.SCALED
    if ref.group_kind in WORKLOAD_KINDS and any(map(_is_in_template, changes)):
        return Happened.ROLLED_OUT if _without_restarts(changes) else Happened.RESTARTED
    return Happened.CHANGED


def _is_in_template(change: Change) -> bool:
    return change.path[:2] == TEMPLATE


def _without_restarts(changes: Sequence[Change]) -> tuple[Change, ...]:
    """Leaves out the annotations and configuration digests that serve only to restart pods."""

    def only_restarts(change: Change) -> bool:
        if change.path[2:4] == ("metadata", "annotations"):
            return change.path[-1] == RESTARTED_AT or bool(_DIGEST_ANNOTATION.search(change.path[-1]))
        return _is_a_digest(change)

    return tuple(change for change in changes if not (_is_in_template(change) and only_restarts(change)))


def _before_the_record(evidence: Evidence, obj: Json, known: list[TimelineEntry]) -> list[TimelineEntry]:
    """What the first version that Pawl saw tells of its past, by its manifest, its events and its managed fields."""
    ref, listed = Ref.of(obj), {change.path for entry in known for change in entry.changes}
    unlisted = [change for change in since_last_applied(obj) if change.path not in listed]
    found = [
        TimelineEntry(
            ref,
            Happened.SCALED if _what(ref, changes) is Happened.SCALED else Happened.CHANGED,
            "against the last-applied manifest",
            (author.at or None) if author else None,
            author.manager if author else None,
            tuple(changes),
        )
        for author, changes in _by_author(obj, obj, unlisted).items()
    ]
    # Rollouts have such events too, but only a write to the scale subresource has no time, or at zero no manager.
    scaler, (scaling, at) = author_of(obj, REPLICAS), _last_scaling(evidence, obj)
    if scaling and (not scaler.at if scaler else scaling.new == 0):
        found = [entry for entry in found if entry.changes != (scaling,)]
        if not any(change.path == REPLICAS for entry in found for change in entry.changes):
            manager = scaler.manager if scaler else None
            found.append(TimelineEntry(ref, Happened.SCALED, "an event", at, manager, (scaling,)))
    times = [entry.at for entry in (*known, *found) if entry.at and entry.what is not Happened.CREATED]
    return found + [
        TimelineEntry(ref, Happened.CHANGED_WITHOUT_RECORD, "its managed fields", author.at, author.manager)
        for author in authors_of(obj)
        if author.at > created_at(obj) and not any(abs(at - author.at) <= 2 for at in times)
    ]


def since_last_applied(obj: Json) -> list[Change]:
    """How an object differs from its last-applied manifest, less what the server filled in or rewrote."""
    if not (manifest := last_applied(obj)):
        return []
    kind = {"apiVersion": obj["apiVersion"], "kind": obj["kind"]}
    for port in dig(manifest, "spec", "ports", default=[]) if Ref.of(obj).group_kind == "Service" else ():
        port.setdefault("targetPort", port.get("port"))
    has_a_selector = bool(dig(manifest, "spec", "selector"))
    changes = [
        change
        for change in full_diff(body_of(manifest) | kind, body_of(obj) | kind)
        if (change.old is not None or change.path[0] == "data" or ("selector" in change.path and has_a_selector))
        and (change.old or change.new is not None)
        and not change.field.startswith("spec.clusterIP")
    ]
    if Ref.of(obj).group_kind in WORKLOAD_KINDS:
        template = dig(manifest, *TEMPLATE)
        changes = [change for change in changes if not _is_in_template(change) and change.old is not None]
        changes += changes_between(template, obj["spec"]["template"]) if dig(template, "spec") else []
    applier = author_of(obj, ("metadata", "annotations", LAST_APPLIED))
    return [change for change in changes if not (applier and change.new and author_of(obj, change.path) == applier)]


def _last_scaling(evidence: Evidence, obj: Json, old: int | None = None) -> tuple[Change | None, float | None]:
    """The scaling to the object's replica count that its latest event tells of, and when that was."""
    events = [event for event in evidence.view.events_of(obj) if event.get("reason") == "ScalingReplicaSet"]
    scaled = _SCALED.match(events[-1].get("message", "")) if events else None
    if not scaled or int(scaled[2]) != dig(obj, *REPLICAS) or old not in (None, int(scaled[1])):
        return None, None
    at = events[-1].get("lastTimestamp")
    return Change(path=REPLICAS, old=int(scaled[1]), new=int(scaled[2])), epoch_seconds(at) if at else None


def _less(entry: TimelineEntry, own: list[TimelineEntry]) -> Iterator[TimelineEntry]:
    """The entry without what Pawl's own writes of that time account for, if anything is left."""
    # An undo gives each field back to its earlier manager, so it may show under any name.
    own = [each for each in own if each.author == UNDOER or entry.author in (None, each.author)]
    if entry.changes:
        written = [change for each in own for change in each.changes]
        rest = tuple(change for change in entry.changes if not any(_agree(ours, change) for ours in written))
        yield from [replace(entry, changes=rest)] if rest else []
    elif not any(entry.what in (each.what, Happened.CHANGED_WITHOUT_RECORD) for each in own):
        yield entry


def _agree(ours: Change, seen: Change) -> bool:
    """Whether two changes leave one field with one value. The server may add defaults to a map that Pawl wrote."""
    if ours.path == seen.path:
        return bool(ours.new == seen.new or (isinstance(ours.new, dict) and isinstance(seen.new, dict)))
    outer, inner = sorted((ours, seen), key=lambda change: len(change.path))
    depth = len(outer.path)
    return inner.path[:depth] == outer.path and read(outer.new, inner.path[depth:]) == inner.new


def _between_revisions(evidence: Evidence, earlier: Version, later: Version) -> str | None:
    workload, template = evidence.view.objects.get(later.ref), clean_template(dig(earlier.obj, *TEMPLATE))
    matching = (r.number for r in (revisions_of(evidence.view, workload) if workload else []) if r.template == template)
    if not (later.revision and (number := earlier.revision or next(matching, None))):
        return None
    healthy = last_healthy_revision(evidence, workload) if workload else None
    marked = " (the last healthy one)" if healthy and healthy.template == template else ""
    return f"revision {later.revision}, against revision {number}{marked}"
