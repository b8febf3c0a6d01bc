"""The versions of a namespace's objects, who last wrote each of its fields, and which recent writes were Pawl's own."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from pawl.domain.diff import Change, Path, read
from pawl.domain.objects import WORKLOAD_KINDS, Json, Ref, annotations_of, dig, epoch_seconds, group_kind_of, labels_of
from pawl.domain.plans import Write, digest
from pawl.evidence.cluster_state import ClusterState

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
SPEC_KINDS = (*WORKLOAD_KINDS, "Service", "ConfigMap")
UNRECORDED_KINDS = frozenset({"Secret", "Event", "Endpoints", "EndpointSlice", "Lease", "ControllerRevision", "Node"})
SHORT_LIVED_KINDS = ("Pod", "ReplicaSet", "Job")
"""The kinds that a controller makes anew for each rollout or run."""
_SET_BY_THE_SERVER = ("uid", "creationTimestamp", "managedFields")
_BOOKKEEPING = frozenset(
    {
        LAST_APPLIED,
        "control-plane.alpha.kubernetes.io/leader",
        "deployment.kubernetes.io/revision",
        "deprecated.daemonset.template.generation",
        "pawl/fence",
    }
)
"""Labels and annotations that change without anyone having changed the object."""
FLUX_PAUSE = ("metadata", "annotations", "kustomize.toolkit.fluxcd.io/reconcile")


@dataclass(frozen=True)
class Version:
    """One version of an object, or its deletion, with the health that was seen while it was the present one."""

    ref: Ref
    number: int
    """Counts the object's versions, through deletions."""
    obj: Json | None
    """With its managed fields and without its status. None for a deletion."""
    seen_at: float
    not_before: float = 0
    """When the namespace was last read without it. 0 if it never was."""
    written_at: float = 0
    """The latest time at which it can have been written."""
    revision: int | None = None
    """The number of the ReplicaSet or ControllerRevision that has its pod template."""
    rolled_out_at: float | None = None
    rebuilt: bool = False
    """Pawl never saw it. Only its pod template is certain, which comes from a revision."""
    healthy_at: float | None = None
    """When the namespace was first seen healthy with it, whether or not pods ran it."""
    good_at: float | None = None
    """When it was proven to work. For a deletion, when nothing was found to need the object."""
    failing_at: float | None = None
    """When pods that ran it were first seen to have symptoms."""


@dataclass(frozen=True)
class OwnWrite:
    """A write of Pawl's that reached the cluster, from the journal."""

    transaction: str
    write: Write
    at: float
    undone_at: float | None = None


@dataclass(frozen=True)
class History:
    """The versions of a namespace's objects. Each object's are oldest first."""

    versions: Mapping[Ref, Sequence[Version]] = field(default_factory=dict)
    read_at: float = 0
    """When the namespace was last compared with these versions."""
    own_writes: Sequence[OwnWrite] = ()
    left_out: int = 0
    """How many older versions are stored and were not loaded."""

    @classmethod
    def of(cls, view: ClusterState) -> "History":
        """A history in which each object has one version, the present one, which is good."""
        at = view.taken_at
        versions = {
            ref: [Version(ref, 1, as_stored(obj), at, healthy_at=at, good_at=at)]
            for ref, obj in view.objects.items()
            if is_recorded(obj)
        }
        return cls(versions, at)

    def including(self, versions: Iterable[Version]) -> "History":
        """This history with more versions, each of which replaces any that has its number."""
        changed: dict[Ref, dict[int, Version]] = {}
        for version in versions:
            if version.ref not in changed:
                changed[version.ref] = {each.number: each for each in self.versions.get(version.ref, ())}
            changed[version.ref][version.number] = version
        merged = {ref: [by_number[number] for number in sorted(by_number)] for ref, by_number in changed.items()}
        return replace(self, versions={**self.versions, **merged})

    def last_good_version(self, ref: Ref) -> Version | None:
        return next((version for version in reversed(self.versions.get(ref, ())) if version.good_at), None)

    def last_good(self, ref: Ref) -> Json | None:
        """The object as it was last proven to work, fit to be created again. None if it is proven to be unneeded.

        Its replica count is the last that the namespace was healthy with, so that a parked workload stays parked.
        """
        good = self.last_good_version(ref)
        if good is None or good.obj is None:
            return None
        metadata = {key: value for key, value in good.obj["metadata"].items() if key not in _SET_BY_THE_SERVER}
        healthy = next((each.obj for each in reversed(self.versions[ref]) if each.healthy_at and each.obj), None)
        count = dig(healthy, "spec", "replicas") if ref.group_kind in WORKLOAD_KINDS else None
        scaled = {} if count is None else {"spec": {**good.obj["spec"], "replicas": count}}
        return {**good.obj, "metadata": metadata, **scaled}

    def was_undone(self, version: Version) -> bool:
        """Whether it was first seen during an attempt of Pawl's on the object that was then undone."""
        attempts = (each for each in self.own_writes if each.write.target == version.ref)
        return any(each.undone_at and each.at <= version.seen_at <= each.undone_at for each in attempts)

    @cached_property
    def good_objects(self) -> list[Json]:
        return list(filter(None, map(self.last_good, self.versions)))

    @property
    def objects(self) -> list[Json]:
        """Every version of every object."""
        return [version.obj for versions in self.versions.values() for version in versions if version.obj]


@dataclass(frozen=True)
class EarlierVersion:
    """An earlier version of an object, and the record that it comes from."""

    obj: Json
    source: str
    known_good: bool


@dataclass(frozen=True)
class FieldManager:
    """A field manager of an object, from its `managedFields`."""

    manager: str
    at: float
    """When that manager last changed any field of the object, not necessarily this one."""

    def __str__(self) -> str:
        return f"was set by {self.manager}" + (
            f", whose last edit of the object was at {format_time(self.at)}" if self.at else ""
        )


def digest_of_specs(view: ClusterState) -> str:
    """A hash that changes when someone edits the namespace, but not on autoscaling or a leader's lease renewal."""
    specs = {str(Ref.of(obj)): [obj.get("spec"), obj.get("data")] for obj in view.all(*SPEC_KINDS)}
    for workload in view.workloads:
        specs[str(Ref.of(workload))] = [{**workload["spec"], "replicas": bool(workload["spec"].get("replicas"))}]
    return digest(specs)


def earlier_versions_of(obj: Json, history: History) -> list[EarlierVersion]:
    """An object's earlier versions, most trusted first. The last-applied manifest may itself hold the fault."""
    earlier_versions = []
    ref = Ref.of(obj)
    if (good := history.last_good(ref)) and (version := history.last_good_version(ref)):
        source = f"the known-good version of {format_time(version.good_at or 0)}"
        earlier_versions.append(EarlierVersion(good, source, known_good=True))
    if applied := last_applied(obj):
        earlier_versions.append(EarlierVersion(applied, "the last-applied manifest", known_good=False))
    return earlier_versions


def last_applied(obj: Json) -> Json | None:
    try:
        manifest = json.loads(annotations_of(obj).get(LAST_APPLIED, "null"), object_hook=_without_nulls)
    except (ValueError, RecursionError):
        return None  # Anyone may edit the annotation; one that is not JSON is no evidence.
    return manifest if isinstance(manifest, dict) and _has_shape_of(manifest, obj) else None


def writers_of(obj: Json) -> list[FieldManager]:
    """The managers of anything but an object's status, newest first."""
    return [_authorship(entry) for entry in _managed_fields(obj)]


def authors_of(obj: Json) -> list[FieldManager]:
    """The managers of an object's content, such as its spec or data, newest first."""
    return [_authorship(entry) for entry in _managed_fields(obj) if set(entry["fieldsV1"]) - {"f:metadata", "f:status"}]


def author_of(obj: Json, path: Path) -> FieldManager | None:
    """The manager that owns a field, if any does."""
    # A manager whose keys have all been taken over keeps their empty map, which looks like an atomic one.
    claims = [(_depth_owned(entry["fieldsV1"], obj, path), entry) for entry in _managed_fields(obj)]
    depth, entry = max(claims, key=lambda claim: claim[0], default=(0, {}))
    return _authorship(entry) if depth else None


def edited_at(obj: Json, path: Path = ()) -> float:
    """The latest time at which anyone but Pawl can have written this field (by default, any). 0 if unknown."""
    author = author_of(obj, path)
    authors = [author] if author else authors_of(obj)
    return max((each.at for each in authors if not each.manager.startswith("pawl")), default=0)


def applied_at(obj: Json) -> float:
    """When its last-applied manifest replaced an earlier one. 0 if it never did."""
    created = epoch_seconds(obj["metadata"]["creationTimestamp"])
    entries = dig(obj, "metadata", "managedFields", default=[])
    appliers = [
        e for e in entries if f"f:{LAST_APPLIED}" in dig(e, "fieldsV1", "f:metadata", "f:annotations", default={})
    ]
    return max((at for entry in appliers if (at := _authorship(entry).at) > created), default=0)


def is_a_repair(obj: Json, path: Path) -> bool:
    """Whether Pawl wrote this field and kept the change, which means that it was measured to help."""
    author = author_of(obj, path)
    return author is not None and author.manager == "pawl"


def format_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")


def _has_shape_of(old: Any, new: Any) -> bool:
    if old == new:
        return True
    if isinstance(old, dict) and isinstance(new, dict):
        return all(_has_shape_of(value, new[key]) for key, value in old.items() if new.get(key) is not None)
    if isinstance(old, list) and isinstance(new, list):
        return all(_has_shape_of(item, model) for item in old for model in new[:1])
    return not isinstance(old, dict | list) and not isinstance(new, dict | list)


def _without_nulls(fields: Json) -> Json:
    """Templates leave nulls in a manifest, and the server takes each as an absent field."""
    return {key: value for key, value in fields.items() if value is not None} if None in fields.values() else fields


def _managed_fields(obj: Json) -> list[Json]:
    entries = dig(obj, "metadata", "managedFields", default=[])
    content = [e for e in entries if e.get("subresource") != "status" and set(e.get("fieldsV1", {})) - {"f:status"}]
    # Writes to the scale subresource carry no time.
    return sorted(content, key=lambda entry: entry.get("time") or "9", reverse=True)


def _authorship(entry: Json) -> FieldManager:
    return FieldManager(entry.get("manager", "unknown"), epoch_seconds(entry["time"]) if entry.get("time") else 0)


def _depth_owned(fields: Any, obj: Json, path: Path) -> int:
    for depth, part in enumerate(path, start=1):
        if not fields:
            return depth - 1  # An atomic list or map is owned whole.
        if part.startswith("["):
            item = read(obj, path[:depth]) or {}
            key = next((k for k in fields if k.startswith("k:") and json.loads(k[2:]).items() <= item.items()), "")
        else:
            key = f"f:{part}"
        if key not in fields:
            return 0
        fields = fields[key]
    return len(path)


def is_recorded(obj: Json) -> bool:
    """Whether history keeps an object. It keeps no Secret, and nothing that comes and goes with pods or runs."""
    kind, owners = group_kind_of(obj), dig(obj, "metadata", "ownerReferences", default=[])
    if kind in UNRECORDED_KINDS:
        return False
    return not any(kind in SHORT_LIVED_KINDS or group_kind_of(owner) in SHORT_LIVED_KINDS for owner in owners)


def as_stored(obj: Json) -> Json:
    """The part of an object that a version holds."""
    kept = ("name", "namespace", "uid", "creationTimestamp")
    metadata = {
        **{key: obj["metadata"][key] for key in kept if key in obj["metadata"]},
        "labels": labels_of(obj),
        "annotations": {key: value for key, value in annotations_of(obj).items() if key not in _own_pause(obj)},
        "ownerReferences": obj["metadata"].get("ownerReferences", []),
        "managedFields": _managed_fields(obj),
    }
    return {"apiVersion": obj["apiVersion"], "kind": obj["kind"], "metadata": metadata, **body_of(obj)}


def _own_pause(obj: Json) -> set[str]:
    """The annotation by which Pawl has paused Flux, if it has. No version holds it, so that no repair puts it back."""
    return {FLUX_PAUSE[-1]} if FLUX_PAUSE[-1] in annotations_of(obj) and is_a_repair(obj, FLUX_PAUSE) else set()


def body_of(obj: Json) -> Json:
    """An object's spec, data, rules or whatever else its kind has beside metadata and status."""
    return {key: value for key, value in obj.items() if key not in ("apiVersion", "kind", "metadata", "status")}


def content_of(obj: Json) -> Json:
    """What tells one version from another: the body, labels and annotations."""
    ignored = _BOOKKEEPING | _own_pause(obj)
    metadata = {
        part: {key: value for key, value in dig(obj, "metadata", part, default={}).items() if key not in ignored}
        for part in ("labels", "annotations")
    }
    return {**body_of(obj), "metadata": metadata}


@dataclass(frozen=True)
class OwnTransaction:
    """The writes of one of Pawl's transactions, and when it was open."""

    writes: list[Write]
    since: float
    until: float
    stands: bool
    """It was committed, or is still open."""


@dataclass(frozen=True)
class OwnWork:
    """Pawl's recent writes in a namespace, so that it mistakes none of them for a fault or for a version to restore."""

    transactions: list[OwnTransaction] = field(default_factory=list)

    def made(self, ref: Ref, at: float) -> bool:
        """Whether a revision of `ref` created at this time is Pawl's. The API server rounds down to whole seconds."""
        during = [work for work in self.transactions if int(work.since) <= at <= work.until]
        return any(write.target == ref for work in during for write in work.writes)

    def accounts_for(self, at: float, lag: float, hold: float) -> bool:
        """Whether a scrape at this moment shows an undone change, or the time before a kept one had taken effect."""
        return any(
            at < max(work.since, work.until - hold if work.until < math.inf else 0) + lag
            if work.stands
            else work.since <= at <= work.until + lag
            for work in self.transactions
        )

    def explains_lull(self, start: float, end: float, slack: float) -> bool:
        """Whether a symptom was away only while a change that Pawl has since undone was in place."""
        undone = [work for work in self.transactions if not work.stands]
        return any(work.since - slack <= start and end <= work.until + slack for work in undone)

    def is_repairing(self, ref: Ref) -> bool:
        """Whether a transaction that is still open has written to the object."""
        return any(write.target == ref for work in self.transactions if work.until == math.inf for write in work.writes)

    def holds(self, ref: Ref, change: Change) -> bool:
        """Whether it was a repair that brought the field to its present value."""
        writes = [write for work in self.transactions if work.stands for write in work.writes if write.target == ref]
        return any(_explains(ours, change) for write in writes for ours in write.changes)


def _explains(ours: Change, change: Change) -> bool:
    shared = min(len(ours.path), len(change.path))
    nested = ours.path != change.path and ours.path[:shared] == change.path[:shared]
    return nested or (ours.path == change.path and (ours.new == change.new or isinstance(ours.new, dict)))
