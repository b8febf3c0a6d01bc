"""Finds the versions that a reading of a namespace adds to its history, and rebuilds those that Pawl did not see."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from pawl.domain.objects import WORKLOAD_KINDS, Json, Ref, dig, epoch_seconds
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.history import History, OwnWork, Version, as_stored, authors_of, content_of, is_recorded, writers_of
from pawl.evidence.workloads import Revision, clean_template, revisions_of


def new_versions(
    history: History, view: ClusterState, own_work: OwnWork, without: Collection[Ref] = ()
) -> list[Version]:
    """What the history lacks of this reading. With an empty history, that is all that the cluster remembers."""
    found: list[Version] = []
    for ref, obj in view.objects.items():
        if not is_recorded(obj) or ref in without:
            continue
        last = history.versions[ref][-1] if ref in history.versions else None
        if last and last.obj and _identity(last.obj) == _identity(obj) and content_of(last.obj) == content_of(obj):
            continue
        version = Version(ref, 0, as_stored(obj), view.taken_at, history.read_at, _written_at(obj, last, view))
        versions = _with_revisions(view, obj, version, last, own_work)
        found += [replace(each, number=n) for n, each in enumerate(versions, start=last.number + 1 if last else 1)]
    for ref, (*_, last) in history.versions.items():
        if last.obj and view.lacks(ref):
            found.append(Version(ref, last.number + 1, None, view.taken_at, history.read_at, view.taken_at))
    return found


def brought_up_to_date(
    history: History, view: ClusterState, own_work: OwnWork, without: Collection[Ref] = ()
) -> History:
    return history.including(new_versions(history, view, own_work, without))


def created_at(obj: Json) -> float:
    """0 for a version that was stored under schema 6, which kept no creation time."""
    stamp = dig(obj, "metadata", "creationTimestamp")
    return epoch_seconds(stamp) if stamp else 0


def continues(earlier: Version | None, obj: Json) -> bool:
    """Whether an earlier version is of this very object, and not of a deleted one that had its name."""
    if earlier is None or earlier.obj is None:
        return False
    return _identity(earlier.obj) == _identity(obj) if created_at(earlier.obj) else created_at(obj) <= earlier.seen_at


def _identity(obj: Json) -> tuple[str | None, str | None]:
    return obj["metadata"].get("uid"), obj["metadata"].get("creationTimestamp")


def _written_at(obj: Json, last: Version | None, view: ClusterState) -> float:
    if not (last and last.obj and continues(last, obj)) or content_of(last.obj) == content_of(obj):
        return max([created_at(obj), *(author.at for author in authors_of(obj))])
    newest = max((writer.at for writer in writers_of(obj)), default=0)
    # The removal of a field leaves no time behind, and neither does a scaling.
    return newest if newest > last.written_at and newest >= int(last.seen_at) else view.taken_at


def _with_revisions(
    view: ClusterState, obj: Json, present: Version, last: Version | None, own_work: OwnWork
) -> Iterator[Version]:
    """The present version, after one for each rollout since the last version that was seen."""
    if present.ref.group_kind not in WORKLOAD_KINDS:
        yield present
        return
    before = last.obj if last and continues(last, obj) else None
    since = int(last.seen_at) if last and before else 0
    template, known = clean_template(obj["spec"]["template"]), before and clean_template(before["spec"]["template"])
    current: Revision | None = None
    for revision in reversed(revisions_of(view, obj)):
        if revision.template == template:
            current = revision
        elif revision.created_at >= since and revision.template != known and not _is_pawls(own_work, obj, revision):
            base = before or as_stored(obj)
            metadata = {**as_stored(obj)["metadata"], **base["metadata"], "managedFields": []}
            rebuilt = {**base, "metadata": metadata, "spec": {**base["spec"], "template": revision.template}}
            at = _rolled_out_at(view, obj, revision, since)
            yield replace(present, obj=rebuilt, revision=revision.number, rolled_out_at=at, rebuilt=True)
    if current:
        present = replace(present, revision=current.number, rolled_out_at=_rolled_out_at(view, obj, current, since))
    yield present


def _is_pawls(own_work: OwnWork, workload: Json, revision: Revision) -> bool:
    return own_work.made(Ref.of(workload), revision.created_at)


def _rolled_out_at(view: ClusterState, workload: Json, revision: Revision, since: float) -> float | None:
    """A template that is rolled out again keeps its revision's creation time, which then tells nothing."""
    earlier = [each.created_at for each in revisions_of(view, workload) if each.number < revision.number]
    return revision.created_at if revision.created_at >= max([since, *earlier]) else None
