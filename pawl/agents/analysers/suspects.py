"""Finds what differs between an object and the records of its earlier versions, and when each difference arose."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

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


@dataclass(frozen=True)
class Suspect:
    """One edit that still stands, and can be taken back without the others."""

    differences: Unit
    record: Record
    period: tuple[float, float] | None
    """The earliest and the latest time at which it can have been made, if any is known."""
    author: str | None


def differences_in(suspects: Iterable[Suspect]) -> list[Difference]:
    return [each for suspect in suspects for each in suspect.differences]


def suspects_in(context: DiagnosisContext, obj: Json, records: Sequence[Record]) -> list[Suspect]:
    """The edits since each record, without Pawl's own and the values that have worked."""
    ref, found = Ref.of(obj), list[Suspect]()

    def is_suspect(change: Change) -> bool:
        path = change.path
        vouching = (each for each in records if each.worked and path[: len(each.within)] == each.within)
        has_worked = any(read(each.obj, path) == change.new for each in vouching)
        is_ours = context.evidence.own_work.holds(ref, change) or is_a_repair(obj, path)
        is_generated = path[-1] in _GENERATED or (ref.kind == "Job" and path[:3] != (*TEMPLATE, "spec"))
        return not (has_worked or is_ours or is_generated)

    for record in records:
        changes = filter(is_suspect, differences_between(record.obj, obj))
        differences = [difference for change in changes for difference in split(change)]
        units = in_units(differences, record.obj) if len(differences) <= MOST_DIFFERENCES else []
        dated = (_dated(context, obj, unit, record, is_alone=len(units) == 1) for unit in units)
        known = [each.differences for each in found]
        found += [s for s in dated if s.differences not in known and not _overruled_a_manifest(context, obj, s)]
    return found


def records_of(context: DiagnosisContext, obj: Json) -> Iterator[Record]:
    """The object's earlier versions, most trusted first."""
    ref, history = Ref.of(obj), context.evidence.history
    is_a_workload = ref.group_kind in WORKLOAD_KINDS
    templates = earlier_templates(context.evidence, obj) if is_a_workload else []
    revisions = [
        Record(_with(obj, TEMPLATE, each.template), each.source, serves, each.key, TEMPLATE, serves)
        for each in templates
        if each.key not in (SNAPSHOT, MANIFEST)
        for serves in [each.serves and (context.is_unready(obj) or bool(context.pod_warnings(obj)))]
    ]
    good = [each for each in earlier_versions_of(obj, history) if each.known_good]
    yield from (each for each in revisions if each.worked)
    yield from _last_run_that_passed(context, obj)
    yield from (Record(each.obj, each.source, True, SNAPSHOT) for each in good)
    if edits := since_last_applied(obj):
        manifest = without(obj, (Difference(each.path, each.old, each.new, each.index) for each in edits))
        yield Record(manifest, "the last-applied manifest", False, MANIFEST)
    yield from (each for each in revisions if not each.worked)
    for version in () if good or is_a_workload else reversed(history.versions.get(ref, ())):
        if version.obj and not (version.failing_at or history.was_undone(version)):
            yield Record(version.obj, f"the version first seen at {format_time(version.seen_at)}", False)


def _last_run_that_passed(context: DiagnosisContext, obj: Json) -> Iterator[Record]:
    """A CronJob has no revisions, but each Job that it keeps holds the template of its time."""
    jobs = context.view.owned_by(obj, "Job") if Ref.of(obj).group_kind == "CronJob" else []
    passed = [job for job in jobs if condition_of(job, "Complete").get("status") == "True"]
    if last := max(passed, key=created_at, default=None):
        earlier, at = _with(obj, _POD_SPEC_OF_A_RUN, dig(last, *TEMPLATE, "spec")), created_at(last)
        yield Record(earlier, f"{Ref.of(last)}, which passed", True, within=_POD_SPEC_OF_A_RUN, live_at=at)


def _with(obj: Json, path: Path, value: Json) -> Json:
    return {**obj, path[0]: _with(obj[path[0]], path[1:], value)} if path else value


def _dated(context: DiagnosisContext, obj: Json, unit: Unit, record: Record, is_alone: bool) -> Suspect:
    """Dates an edit by the last entry of the timeline that made it.

    A revision has its own time. A field manager has only that of its last write, which may have been to another field.
    """
    ref, first, history = Ref.of(obj), unit[0], context.evidence.history
    entries = [each for each in context.recorded_changes.get(ref, ()) if not (each.author or "").startswith("pawl")]
    touching = ((entry, [part for change in entry.changes for part in split(change)]) for entry in reversed(entries))
    entry, parts = next((each for each in touching if any(map(first.was_made_by, each[1]))), (None, []))
    latest = entry.at if entry else edited_at(obj, first.path)
    if not latest:
        return Suspect(unit, record, entry.between if entry else None, entry.author if entry else None)
    is_exact = len(parts) <= len(unit) if entry else is_alone
    if is_exact or (entry and entry.what is Happened.ROLLED_OUT and first.overlaps(TEMPLATE)):
        return Suspect(unit, record, (latest, latest), entry.author if entry else None)
    readings = (history.read_at, record.live_at, *(each.not_before for each in history.versions.get(ref, ())))
    earliest = max((at for at in readings if 0 < at < latest + 1), default=latest)
    return Suspect(unit, record, (min(earliest, latest), latest), entry.author if entry else None)


def _overruled_a_manifest(context: DiagnosisContext, obj: Json, suspect: Suspect) -> bool:
    """However soon the edit followed, a manifest that was applied just before the trouble is the likelier fault."""
    onset, edited = context.evidence.onset, suspect.period[1] if suspect.period else 0
    return suspect.record.key == MANIFEST and bool(onset and onset - LEAD_TIME <= applied_at(obj) <= onset < edited)
