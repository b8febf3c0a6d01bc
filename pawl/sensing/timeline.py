"""What changed in a namespace, when and by whom, as far as any record says."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

from pawl.domain.fields import Change, diff
from pawl.domain.objects import WORKLOAD_KINDS, Json, Ref, dig, epoch_seconds
from pawl.domain.redaction import masked_change
from pawl.sensing.evidence import Evidence
from pawl.sensing.history import SNAPSHOT_KINDS, Former, author_of, authors_of, formers_of
from pawl.sensing.pods import is_serving
from pawl.sensing.templates import changes_between
from pawl.sensing.workloads import Revision, revisions_of

_SCALED = re.compile(r"Scaled (?:up|down) replica set \S+ from (\d+) to (\d+)")


@dataclass(frozen=True)
class Edit:
    """One change to an object: what happened, when, by whom, and which record shows it."""

    target: Ref
    what: str
    source: str
    at: float | None = None
    author: str | None = None
    changes: tuple[Change, ...] = ()
    """Empty where no record holds the values."""


def timeline(evidence: Evidence) -> list[Edit]:
    """What changed in the namespace, oldest first, followed by the changes of unknown time."""
    view, edits = evidence.view, list[Edit]()
    for obj in view.all(*SNAPSHOT_KINDS):
        found = list(_rollouts(evidence, obj)) if obj["kind"] in WORKLOAD_KINDS else []
        for former in formers_of(obj, evidence.snapshot):
            listed = {change.path for edit in found for change in edit.changes}
            found += _edits(obj, former, [change for change in _since(former, obj) if change.path not in listed])
        found += _scalings(evidence, obj, found)
        edits += [*found, *_unrecorded(obj, found)]
    edits += _creations_and_deletions(evidence)
    edits += [
        Edit(Ref(kind="Secret", namespace=view.namespace, name=name), "was last written", "its metadata", at)
        for name, at in (evidence.secret_times or {}).items()
    ]
    variables = evidence.credential_variables
    edits = [replace(e, changes=tuple(masked_change(c, e.target, variables) for c in e.changes)) for e in edits]
    return sorted(edits, key=lambda edit: (edit.at is None, edit.at or 0))


def last_healthy_revision(evidence: Evidence, workload: Json) -> Revision | None:
    """The newest revision that matches the known-good snapshot, or else an old one whose pods still serve."""
    revisions = revisions_of(evidence.view, workload)
    good = evidence.snapshot.find(Ref.of(workload)) if evidence.snapshot else None
    matching = [r for r in revisions if good and not changes_between(good["spec"]["template"], r.template)]
    serving = [r for r in revisions[1:] if any(is_serving(pod, evidence.view.taken_at) for pod in r.pods)]
    return next(iter([*matching, *serving]), None)


def _rollouts(evidence: Evidence, workload: Json) -> Iterator[Edit]:
    revisions, healthy = revisions_of(evidence.view, workload), last_healthy_revision(evidence, workload)
    for later, earlier in pairwise(revisions):
        changes = changes_between(earlier.template, later.template)
        author = author_of(workload, changes[0].path) if changes and later is revisions[0] else None
        # A template that is rolled out again keeps its old revision's creation time.
        at = later.created_at if later.created_at >= earlier.created_at else author.at if author else None
        marked = " (the last healthy one)" if healthy and earlier.name == healthy.name else ""
        source = f"revision {later.number}, against revision {earlier.number}{marked}"
        what = "was rolled out" if changes else "was restarted"
        yield Edit(Ref.of(workload), what, source, at, author.manager if author else None, tuple(changes))


def _since(former: Former, obj: Json) -> list[Change]:
    if obj["kind"] not in WORKLOAD_KINDS:
        changes = [change for change in diff(former.obj, obj) if not change.field.startswith("spec.clusterIP")]
        # What a Service's manifest leaves out, the server fills in.
        return [
            c for c in changes if former.known_good or c.old is not None or c.path[0] == "data" or "selector" in c.path
        ]
    template = dig(former.obj, "spec", "template")
    changes = changes_between(template, obj["spec"]["template"]) if dig(template, "spec") else []
    old, new = (dig(each, "spec", "replicas") for each in (former.obj, obj))
    return changes if old in (None, new) else [Change(path=("spec", "replicas"), old=old, new=new), *changes]


def _edits(obj: Json, former: Former, changes: list[Change]) -> list[Edit]:
    authors = [author_of(obj, change.path) for change in changes]
    return [
        Edit(
            Ref.of(obj),
            "was changed",
            f"against {former.source}",
            (author.at or None) if author else None,
            author.manager if author else None,
            tuple(change for change, by in zip(changes, authors, strict=True) if by == author),
        )
        for author in dict.fromkeys(authors)
    ]


def _scalings(evidence: Evidence, workload: Json, found: list[Edit]) -> list[Edit]:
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
    return [Edit(Ref.of(workload), "was scaled", "an event", at and epoch_seconds(at), author.manager, (change,))]


def _unrecorded(obj: Json, found: list[Edit]) -> Iterator[Edit]:
    created = epoch_seconds(obj["metadata"]["creationTimestamp"])
    for author in authors_of(obj):
        if author.at > created and not any(edit.at and abs(edit.at - author.at) <= 2 for edit in found):
            what = "was edited, and no record holds its earlier values"
            yield Edit(Ref.of(obj), what, "its managed fields", author.at, author.manager)


def _creations_and_deletions(evidence: Evidence) -> Iterator[Edit]:
    view, snapshot = evidence.view, evidence.snapshot
    for obj in view.all(*SNAPSHOT_KINDS):
        created = epoch_seconds(obj["metadata"]["creationTimestamp"])
        again = snapshot and snapshot.taken_at < created and snapshot.find(Ref.of(obj))
        author = next((author.manager for author in authors_of(obj) if author.at == created), None)
        yield Edit(
            Ref.of(obj), "was deleted and made again" if again else "was created", "its metadata", created, author
        )
    for ref in map(Ref.of, snapshot.objects if snapshot else []):
        if ref not in view.objects and ref.kind not in view.forbidden:
            yield Edit(ref, "was deleted", "against the known-good snapshot")
