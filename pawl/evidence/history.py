"""An object's earlier versions, who last wrote each of its fields, and which recent writes were Pawl's own."""

import json
import math
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from pawl.domain.diff import Change, Path, read
from pawl.domain.objects import WORKLOAD_KINDS, Json, Ref, Value, annotations_of, dig, epoch_seconds, labels_of
from pawl.domain.plans import Write, digest
from pawl.evidence.cluster_state import ClusterState

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
SPEC_KINDS = (*WORKLOAD_KINDS, "Service", "ConfigMap")


class History(Value):
    """A namespace's specs at a moment when it was healthy."""

    taken_at: float = 0
    objects: list[Json] = []
    held_back: dict[str, float] = {}
    """The objects kept at an earlier version because the present one is unproven, and when each was seen."""

    @classmethod
    def of(cls, view: ClusterState) -> "History":
        return cls(taken_at=view.taken_at, objects=[snapshot_entry_of(obj) for obj in view.all(*SPEC_KINDS)])

    def last_good(self, ref: Ref) -> Json | None:
        return self._by_ref.get(ref)

    @property
    def good_objects(self) -> list[Json]:
        return self.objects

    def time_of(self, ref: Ref) -> float:
        return self.held_back.get(str(ref), self.taken_at)

    @cached_property
    def _by_ref(self) -> dict[Ref, Json]:
        return {Ref.of(obj): obj for obj in self.objects}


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
    if good := history.last_good(Ref.of(obj)):
        earlier_versions.append(
            EarlierVersion(
                good, f"the known-good snapshot of {format_time(history.time_of(Ref.of(obj)))}", known_good=True
            )
        )
    if applied := last_applied(obj):
        earlier_versions.append(EarlierVersion(applied, "the last-applied manifest", known_good=False))
    return earlier_versions


def last_applied(obj: Json) -> Json | None:
    try:
        manifest = json.loads(annotations_of(obj).get(LAST_APPLIED, "null"), object_hook=_without_nulls)
    except (ValueError, RecursionError):
        return None  # Anyone may edit the annotation; one that is not JSON is no evidence.
    return manifest if isinstance(manifest, dict) and _has_shape_of(manifest, obj) else None


def authors_of(obj: Json) -> list[FieldManager]:
    """The managers of an object's spec or data, newest first."""
    return [_authorship(entry) for entry in _managed_fields(obj)]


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
    if isinstance(old, dict) and isinstance(new, dict):
        return all(_has_shape_of(value, new[key]) for key, value in old.items() if new.get(key) is not None)
    if isinstance(old, list) and isinstance(new, list):
        return all(_has_shape_of(item, model) for item in old for model in new[:1])
    return not isinstance(old, dict | list) and not isinstance(new, dict | list)


def _without_nulls(fields: Json) -> Json:
    """Templates leave nulls in a manifest, and the server takes each as an absent field."""
    return {key: value for key, value in fields.items() if value is not None}


def _managed_fields(obj: Json) -> list[Json]:
    entries = dig(obj, "metadata", "managedFields", default=[])
    content = [
        e for e in entries if e.get("subresource") != "status" and {"f:spec", "f:data"} & set(e.get("fieldsV1", {}))
    ]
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


def snapshot_entry_of(obj: Json) -> Json:
    """The part of an object that a snapshot stores."""
    ref = Ref.of(obj)
    metadata = {
        "name": ref.name,
        "namespace": ref.namespace,
        "labels": labels_of(obj),
        "annotations": annotations_of(obj),
        "ownerReferences": obj["metadata"].get("ownerReferences", []),
    }
    content: Json = {key: obj[key] for key in ("spec", "data", "binaryData", "immutable") if key in obj}
    return {"apiVersion": obj["apiVersion"], "kind": ref.kind, "metadata": metadata, **content}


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

    def holds(self, ref: Ref, change: Change) -> bool:
        """Whether it was a repair that brought the field to its present value."""
        writes = [write for work in self.transactions if work.stands for write in work.writes if write.target == ref]
        return any(_explains(ours, change) for write in writes for ours in write.changes)


def _explains(ours: Change, change: Change) -> bool:
    shared = min(len(ours.path), len(change.path))
    nested = ours.path != change.path and ours.path[:shared] == change.path[:shared]
    return nested or (ours.path == change.path and (ours.new == change.new or isinstance(ours.new, dict)))
