"""The recorded changes that still stand in an object of any kind, and the repairs that take them back."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from pawl.actions.k8s.configmaps import ConfigMapFlagSet
from pawl.actions.k8s.jobs import JobRerun
from pawl.actions.k8s.missing_objects import LEFT_IN_PLACE, Create, Recreate
from pawl.actions.k8s.patch import MAX_EDITS, Patch
from pawl.actions.k8s.workloads import Scale
from pawl.agents.analysers.file_reverts import lines_changed, reversions
from pawl.agents.analysers.matching import is_cosmetic, mentions, quotes
from pawl.agents.context import DiagnosisContext, Repair, has_data
from pawl.domain.diff import Change, Path, apply, is_file, read
from pawl.domain.objects import WORKLOAD_KINDS, Json, Ref, controller_of, dig
from pawl.domain.plans import ActionCall
from pawl.evidence.changes import REPLICAS, Happened, TimelineEntry, changes_between
from pawl.evidence.health import health_of
from pawl.evidence.history import format_time
from pawl.evidence.pods import condition_of, created_at
from pawl.evidence.runs import RUN_KINDS
from pawl.evidence.workloads import live_pods_of

NEVER_PATCHED = ("Pod", "PersistentVolume", "PersistentVolumeClaim")
"""The kinds whose spec cannot be edited, or not without putting data at risk."""


@dataclass(frozen=True)
class Suspect:
    """Changed fields of one object that can be reverted without the others."""

    changes: tuple[Change, ...]
    entry: TimelineEntry
    """The earliest edit that had a part in them."""
    worked_before: bool

    @property
    def path(self) -> Path:
        return self.changes[0].path

    @property
    def is_cosmetic(self) -> bool:
        return all(is_cosmetic(change.field) for change in self.changes)

    def is_named_in(self, lines: Sequence[str]) -> bool:
        """Whether a line repeats a value that came or went, or the name of a changed variable, key or setting."""
        names = [self.path[-1]] if self.path[0] == "data" else []
        names += [part[len("[name=") : -1] for part in self.path[-2:] if "env" in self.path and "[name=" in part]
        values: set[str] = set()
        for change in self.changes:
            if is_file(change.old) or is_file(change.new):
                names += [line.split()[0].strip("\"':=") for line in lines_changed(change.old, change.new)]
            values |= {*_values_in(change.old)} ^ {*_values_in(change.new)}
        return any(mentions(line, name) for line in lines for name in names) or any(
            quotes(line, value) for line in lines for value in values
        )


def suspects_in(context: DiagnosisContext, obj: Json) -> list[Suspect]:
    """The object's changes that came before the trouble and still stand, without Pawl's own and those seen to work."""
    ref, evidence = Ref.of(obj), context.evidence
    good, found = evidence.history.last_good(ref), dict[Path, list[Suspect]]()
    for entry in [*context.recorded_changes.get(ref, ()), *_since_a_run_passed(context, obj)]:
        for whole in () if entry.by_pawl or (entry.at and _came_too_late(context, obj, entry.at)) else entry.changes:
            for change in _item_by_item(whole):
                suspect = Suspect((change,), entry, whole.path in entry.seen_healthy)
                found.setdefault(change.path, []).append(suspect)
    standing: dict[Path, Suspect] = {}
    for path, edits in found.items():
        first = next((each for each in reversed(edits) if each.worked_before), edits[0])
        change = first.changes[0].model_copy(update={"new": read(obj, path)})
        is_vouched_for = good is not None and read(good, path) == change.new and not first.worked_before
        is_overwritten = all(each.changes[0].new != change.new for each in edits)
        is_within_another = any(path[:depth] in found for depth in range(1, len(path)))
        if change.old == change.new or is_vouched_for or is_overwritten or is_within_another:
            continue
        if evidence.own_work.holds(ref, change) or (ref.kind == "Job" and path[:3] != ("spec", "template", "spec")):
            continue
        known = standing.get(part := _part_of(change))
        standing[part] = replace(first, changes=(*(known.changes if known else ()), change))
    return list(standing.values())


def without(obj: Json, suspects: Iterable[Suspect]) -> Json | None:
    """The object with these changes reverted. None if it has since lost what held them."""
    try:
        return apply(obj, [change.inverse() for suspect in suspects for change in suspect.changes])
    except LookupError:
        return None


def reverting(context: DiagnosisContext, obj: Json, suspects: Sequence[Suspect], said: Sequence[str]) -> list[Repair]:
    """Repairs that take back these changes together. Of a file, the lines that `said` points at go back first."""
    ref, inverses = Ref.of(obj), [change.inverse() for suspect in suspects for change in suspect.changes]
    if not inverses or without(obj, suspects) is None:
        return []
    options = [(fields_of(suspects), inverses)]
    if len(inverses) == 1 and is_file(inverses[0].old) and is_file(inverses[0].new):
        [file] = inverses
        options = [
            (f"{lines} of {file.field}" if lines else file.field, [file.model_copy(update={"new": text})])
            for text, lines in reversions(file.new, file.old, list(said))
        ]
    return [repair for what, edits in options for repair in editing(context, obj, edits, f"take back {what} of {ref}")]


def editing(context: DiagnosisContext, obj: Json, changes: Sequence[Change], summary: str) -> list[Repair]:
    """The repair that makes these changes, if the object can be edited. A Job cannot, so it runs again with them."""
    ref = Ref.of(obj)
    if ref.group_kind in NEVER_PATCHED or controller_of(obj) or len(changes) > MAX_EDITS // 10:
        return []
    if ref.group_kind in WORKLOAD_KINDS and [change.path for change in changes] == [REPLICAS]:
        return [] if has_data(obj) else [(summary, Scale(replicas=changes[0].new).on(ref))]
    patch = Patch.making(changes)
    if ref.group_kind == "ConfigMap" and [change.path[0] for change in changes] == ["data"] and changes[0].old is None:
        return [
            _with_reruns(context, ref, summary, ConfigMapFlagSet(key=changes[0].path[1], value=changes[0].new).on(ref))
        ]
    if ref.group_kind == "Job":
        return [(f"{summary}, in a new run of it", JobRerun(edits=patch.edits).on(ref))]
    return [_with_reruns(context, ref, summary, patch.on(ref))]


def recreating(context: DiagnosisContext, ref: Ref) -> list[Repair]:
    """The repair that creates a deleted object again, if it is on record and would not come back without its data."""
    good = context.evidence.history.last_good(ref)
    if good is None or ref.group_kind in LEFT_IN_PLACE or has_data(good) or controller_of(good):
        return []
    action = Recreate() if ref.group_kind in Recreate.kinds else Create()
    return [_with_reruns(context, ref, f"create {ref} again, from its known-good version", action.on(ref))]


def fields_of(suspects: Sequence[Suspect]) -> str:
    fields = [change.field for suspect in suspects for change in suspect.changes]
    return ", ".join(fields[:3]) + (f" and {len(fields) - 3} more" if len(fields) > 3 else "")


def _with_reruns(context: DiagnosisContext, ref: Ref, summary: str, call: ActionCall) -> Repair:
    """A failed run stays failed, so only a new one can show that a repair of it, or of what it uses, has worked."""
    view = context.view
    users = [view.objects.get(each) for each in sorted({ref, *context.evidence.dependencies.callers_of(ref)}, key=str)]
    runs = [run for run in users if run and Ref.of(run).group_kind in RUN_KINDS and health_of(view, run).is_degraded]
    ended = [Ref.of(run) for run in runs if not live_pods_of(view, run)]
    summary += "".join(f", and run {each} again" for each in ended)
    calls = [call, *(JobRerun().on(each) for each in ended)]
    return summary, *calls


def _since_a_run_passed(context: DiagnosisContext, obj: Json) -> Iterator[TimelineEntry]:
    """A CronJob has no revisions, but each Job that it keeps holds the template of its time."""
    jobs = context.view.owned_by(obj, "Job") if Ref.of(obj).group_kind == "CronJob" else []
    passed = [job for job in jobs if condition_of(job, "Complete").get("status") == "True"]
    if passed and not _came_too_late(context, obj, context.changed_at(obj)):
        last, within = max(passed, key=created_at), ("spec", "jobTemplate")
        before, now = ({"spec": dig(each, "spec", "template", "spec")} for each in (last, read(obj, within)))
        changes = tuple(
            each.model_copy(update={"path": (*within, *each.path)}) for each in changes_between(before, now)
        )
        # The diff leaves out defaults, and a revert needs the values as they are.
        changes = tuple(each.model_copy(update={"new": read(obj, each.path)}) for each in changes)
        source = f"against {Ref.of(last)}, which passed at {format_time(created_at(last))}"
        worked = frozenset(change.path for change in changes)
        yield TimelineEntry(Ref.of(obj), Happened.CHANGED, source, changes=changes, seen_healthy=worked)


def _came_too_late(context: DiagnosisContext, obj: Json, at: float) -> bool:
    """Whether an edit followed the start of the trouble or, for a CronJob, its latest run. It may be someone's fix."""
    jobs = context.view.owned_by(obj, "Job") if Ref.of(obj).group_kind == "CronJob" else []
    return at > max(map(created_at, jobs)) if jobs else context.came_after_onset(at)


def _item_by_item(change: Change) -> Iterator[Change]:
    """Splits the change of a list whose items have no names, where it has kept its length."""
    old, new = change.old, change.new
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new) and not _is_reordered(old, new):
        pairs = [(f"[{index}]", *pair) for index, pair in enumerate(zip(old, new, strict=True))]
    elif isinstance(old, dict) and isinstance(new, dict) and not any(key.startswith("[") for key in old | new):
        pairs = [(key, old.get(key), new.get(key)) for key in old | new]
    else:
        yield change
        return
    for step, was, now in pairs:
        yield from _item_by_item(Change(path=(*change.path, step), old=was, new=now)) if was != now else ()


def _is_reordered(old: list[object], new: list[object]) -> bool:
    return any(was != now and was in new for was, now in zip(old, new, strict=True))


def _part_of(change: Change) -> Path:
    """What has to be reverted as one. A field or an item that was added may stand in for one that was removed."""
    if {"volumes", "volumeMounts"} & {*change.path} and None in (change.old, change.new):
        return ("volumes",)
    is_independent = change.path[-2:-1] in (("data",), ("env",), ("annotations",), ("labels",), ("spec",))
    return change.path[:-1] if None in (change.old, change.new) and not is_independent else change.path


def _values_in(node: object) -> Iterator[str]:
    if isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _values_in(child)
    elif node is not None and not isinstance(node, bool):
        yield str(node)
