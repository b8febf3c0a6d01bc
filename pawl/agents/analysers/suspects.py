"""Finds what differs between an object and the records of its earlier versions, and when each difference arose."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pawl.agents.analysers.differences import Difference, Unit, in_units, split, without
from pawl.agents.context import LEAD_TIME, DiagnosisContext
from pawl.domain.diff import Change, Path, read
from pawl.domain.objects import WORKLOAD_KINDS, Json, Ref, dig
from pawl.evidence.changes import (
    MANIFEST,
    SNAPSHOT,
    TEMPLATE,
    Happened,
    differences_between,
    earlier_templates,
    since_last_applied,
)
from pawl.evidence.history import applied_at, earlier_versions_of, edited_at, format_time, is_a_repair
from pawl.evidence.pods import condition_of, created_at

MOST_DIFFERENCES = 200
"""An object that differs from a record in more places is another object, and that record is not used."""
_POD_SPEC_OF_A_RUN = ("spec", "jobTemplate", *TEMPLATE, "spec")
_GENERATED = ("clusterIP", "clusterIPs", "ipFamilies", "nodePort", "healthCheckNodePort", "serviceAccount")
"""What the API server allocates to a Service, and its copy of `serviceAccountName`."""


@dataclass(frozen=True, eq=False)
class Record:
    """An earlier version of an object."""

    obj: Json
    source: str
    worked: bool
    key: str = ""
    """How `k8s.template_restore` names it."""
    within: Path = ()
    """The part of `obj` that the record holds. The rest is as it is now."""
    serves: bool = False
    """Its pods still serve, while those of the present template do not."""
    live_at: float = 0
    """When it was in place, if history does not tell."""


class Period(NamedTuple):
    """The span of time in which an edit was made."""

    earliest: float
    latest: float

    def includes(self, at: float) -> bool:
        """The API server rounds times to whole seconds."""
        return self.earliest - 1 <= at <= self.latest + 1


@dataclass(frozen=True)
class Suspect:
    """One edit that still stands, and can be taken back without the others."""

    differences: Unit
    record: Record
    period: Period | None
    author: str | None


def nearest_to_the_onset(context: DiagnosisContext, earliest: float, latest: float) -> float:
    return min(max(earliest, context.evidence.onset or context.view.taken_at), latest)


def was_long_before_the_onset(context: DiagnosisContext, at: float) -> bool:
    return context.is_untimely(nearest_to_the_onset(context, 0, at))


def differences_in(suspects: Iterable[Suspect]) -> list[Difference]:
    return [each for suspect in suspects for each in suspect.differences]


def suspects_in(context: DiagnosisContext, obj: Json, records: Sequence[Record]) -> list[Suspect]:
    """The edits since each record, without Pawl's own and the values that have worked."""
    ref, found = Ref.of(obj), list[Suspect]()

    def is_suspect(change: Change) -> bool:
        path = change.path
        holding = (each for each in records if path[: len(each.within)] == each.within)
        has_worked = any(each.worked and read(each.obj, path) == change.new for each in holding)
        is_ours = context.evidence.own_work.holds(ref, change) or is_a_repair(obj, path)
        is_generated = path[-1] in _GENERATED or (ref.kind == "Job" and path[:3] != (*TEMPLATE, "spec"))
        return not (has_worked or is_ours or is_generated)

    for record in records:
        changes = filter(is_suspect, differences_between(record.obj, obj))
        differences = [difference for change in changes for difference in split(change)]
        units = in_units(differences, record.obj) if len(differences) <= MOST_DIFFERENCES else []
        for unit in units:
            suspect = _dated(context, obj, unit, record, is_the_only_edit=len(units) == 1)
            if all(unit != each.differences for each in found) and not _corrects_a_manifest(context, obj, suspect):
                found.append(suspect)
    return found


def records_of(context: DiagnosisContext, obj: Json) -> Iterator[Record]:
    """The object's earlier versions, most trusted first."""
    ref, history = Ref.of(obj), context.evidence.history
    is_a_workload = ref.group_kind in WORKLOAD_KINDS
    templates = earlier_templates(context.evidence, obj) if is_a_workload else []
    revisions = []
    for earlier in templates:
        if earlier.key not in (SNAPSHOT, MANIFEST):
            serves = earlier.serves and (context.is_unready(obj) or bool(context.pod_warnings(obj)))
            version = _with(obj, TEMPLATE, earlier.template)
            revisions.append(Record(version, earlier.source, serves, earlier.key, within=TEMPLATE, serves=serves))
    good = [each for each in earlier_versions_of(obj, history) if each.known_good]
    yield from (each for each in revisions if each.worked)
    yield from _last_run_that_passed(context, obj)
    yield from (Record(each.obj, each.source, True, SNAPSHOT) for each in good)
    if edits := since_last_applied(obj):
        manifest = without(obj, (Difference(each.path, each.old, each.new, each.index) for each in edits))
        yield Record(manifest, "the last-applied manifest", False, MANIFEST)
    yield from (each for each in revisions if not each.worked)
    if good or is_a_workload:
        return
    for seen in reversed(history.versions.get(ref, ())):
        if seen.obj and not (seen.failing_at or history.was_undone(seen)):
            yield Record(seen.obj, f"the version first seen at {format_time(seen.seen_at)}", False)


def _last_run_that_passed(context: DiagnosisContext, obj: Json) -> Iterator[Record]:
    """A CronJob has no revisions, but each Job that it keeps holds the template of its time."""
    jobs = context.view.owned_by(obj, "Job") if Ref.of(obj).group_kind == "CronJob" else []
    passed = [job for job in jobs if condition_of(job, "Complete").get("status") == "True"]
    if last := max(passed, key=created_at, default=None):
        earlier, at = _with(obj, _POD_SPEC_OF_A_RUN, dig(last, *TEMPLATE, "spec")), created_at(last)
        yield Record(earlier, f"{Ref.of(last)}, which passed", True, within=_POD_SPEC_OF_A_RUN, live_at=at)


def _with(obj: Json, path: Path, value: Json) -> Json:
    return {**obj, path[0]: _with(obj[path[0]], path[1:], value)} if path else value


def _dated(context: DiagnosisContext, obj: Json, unit: Unit, record: Record, is_the_only_edit: bool) -> Suspect:
    """Dates an edit by the last entry of the timeline that made it, or else by the object's managed fields.

    A revision has an exact time. A field manager has only the time of its last write, so if it made other edits too,
    this one may date from any time since the object was last read.
    """
    ref, first, history = Ref.of(obj), unit[0], context.evidence.history
    author, latest, is_exact = None, edited_at(obj, first.path), is_the_only_edit
    for entry in reversed(context.recorded_changes.get(ref, [])):
        parts = [part for change in entry.changes for part in split(change)]
        if (entry.author or "").startswith("pawl") or not any(map(first.was_made_by, parts)):
            continue
        if not entry.at:
            return Suspect(unit, record, Period(*entry.between) if entry.between else None, entry.author)
        author, latest = entry.author, entry.at
        is_exact = len(parts) <= len(unit) or (entry.what is Happened.ROLLED_OUT and first.overlaps(TEMPLATE))
        break
    if not latest:
        return Suspect(unit, record, None, None)
    readings = (history.read_at, record.live_at, *(each.not_before for each in history.versions.get(ref, ())))
    last_read = max((at for at in readings if 0 < at < latest + 1), default=latest)
    return Suspect(unit, record, Period(latest if is_exact else min(last_read, latest), latest), author)


def _corrects_a_manifest(context: DiagnosisContext, obj: Json, suspect: Suspect) -> bool:
    """Whether a manifest was applied just before the onset, and edited after it. The manifest is then the suspect."""
    onset = context.evidence.onset
    if suspect.record.key != MANIFEST or not (onset and suspect.period):
        return False
    return onset - LEAD_TIME <= applied_at(obj) <= onset < suspect.period.latest
