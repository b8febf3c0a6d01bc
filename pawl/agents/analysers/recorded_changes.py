"""The analyser of recorded changes to objects of any kind: edits, scalings, creations, deletions and renames.

`edited_objects` handles edits and scalings. This module handles the rest, and joins the repairs of changes that have to
go back together.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from pawl.agents.analysers.edited_objects import SuspectChange, suspect_edit_of
from pawl.agents.analysers.failing_path import Failure, is_on_the_failing_path
from pawl.agents.analysers.matching import mentions, quotes
from pawl.agents.analysers.reverts import is_editable, recreating, with_reruns
from pawl.agents.analysers.suspects import nearest_to_the_onset
from pawl.agents.candidates import Candidate, Finding
from pawl.agents.context import DiagnosisContext
from pawl.domain.diff import full_diff
from pawl.domain.objects import Json, Ref
from pawl.domain.reports import a_few_of
from pawl.evidence.changes import TEMPLATE, Happened, TimelineEntry, digests_changed, done_by
from pawl.evidence.health import health_of
from pawl.evidence.history import author_of, body_of, format_time
from pawl.evidence.references import pod_spec_in, references_of
from pawl.evidence.runs import RUN_KINDS
from pawl.evidence.workloads import live_pods_of, revisions_of


def analyse_recorded_changes(context: DiagnosisContext) -> Iterator[Candidate]:
    """Finds the changes on the failing path, and the narrowest way to take each back."""
    deletions, edits = list[SuspectChange](), list[SuspectChange]()
    # A CronJob's earlier Jobs record its edits, even where the timeline has none.
    for ref in dict.fromkeys([*context.recorded_changes, *map(Ref.of, context.view.all("CronJob"))]):
        obj, entries = context.view.objects.get(ref), context.recorded_changes.get(ref, [])
        if not ref.namespace or (obj and not is_editable(obj)):
            continue
        if obj is None:
            deletions += _deleted(context, entries)
        elif edit := suspect_edit_of(context, obj, entries):
            edits.append(edit)
        else:
            yield from _created(context, obj, entries)
            yield from _edited_without_record(context, obj, entries)
    yield from _secrets_rolled_out(context)
    # In a joint repair, a deleted object has to be back before the pods that need it restart.
    changes = [*deletions, *edits]
    for change in changes:
        yield _with_a_joint_repair(context, change, changes)


def _with_a_joint_repair(context: DiagnosisContext, change: SuspectChange, changes: list[SuspectChange]) -> Candidate:
    """Where taking one change back alone would show no gain, its first repair takes back the whole group."""
    candidate = change.candidate
    group = [
        other.candidate
        for other in changes
        if other is change or _stop_the_same_object(change, other) or _are_the_same_edit(change, other)
    ]
    # An edited ConfigMap goes last, so that its readers restart with their own specs repaired.
    group.sort(key=lambda each: each.ref.group_kind == "ConfigMap" and each.ref in context.view.objects)
    repairs = [each.repairs[0] for each in group if each.repairs]
    if not candidate.repairs or len(repairs) < 2:
        return candidate
    joint = with_reruns(context, (), *repairs)
    # An edit's repair may already bring back the deleted object that it needs.
    joint = next((each for each in repairs if len(each) == len(joint)), joint)
    others = [f"taken back together with it: {each.summary}" for each in group if each is not candidate]
    alone = [each for each in candidate.repairs if each != joint]
    return replace(candidate, repairs=[joint, *alone], evidence=[*candidate.evidence, *others])


def _stop_the_same_object(one: SuspectChange, other: SuspectChange) -> bool:
    """Whether one object's failure points to both changes, each of which replaced something that worked."""
    both_are_faults = all(
        each.is_implicated and each.candidate.worked_before and not each.candidate.loses_intent for each in (one, other)
    )
    return both_are_faults and not {*one.candidate.failing}.isdisjoint(other.candidate.failing)


def _are_the_same_edit(one: SuspectChange, other: SuspectChange) -> bool:
    """Whether two workloads got the same edit of their containers, and both fail."""
    both_fail = all(each.candidate.ref in each.candidate.failing for each in (one, other))
    edits = _container_edits(one)
    return both_fail and bool(edits) and edits == _container_edits(other)


def _container_edits(change: SuspectChange) -> list[object]:
    """The new values by their paths within a container, which leave out `spec.template.spec.containers[name]`."""
    return [(each.path[5:], each.new) for each in change.differences if each.overlaps(TEMPLATE) and each.path[5:]]


def _deleted(context: DiagnosisContext, entries: Sequence[TimelineEntry]) -> Iterator[SuspectChange]:
    """An object that is gone. If Pawl has created it again and undone that, the deletion before still counts."""
    entry = next((each for each in reversed(entries) if not each.by_pawl), None)
    if entry is None or entry.what is not Happened.DELETED or not (entry.before and entry.between):
        return
    ref, before = entry.target, entry.before
    empty_services = [each for each in context.view.services_of(before) if not context.view.pods_behind(each)]
    # Nothing but a Service depends on a workload, and a Job is meant to go.
    if not context.evidence.history.last_good(ref) or (pod_spec_in(before)[1] and not empty_services):
        return
    failure, at = Failure.at(context, [before]), nearest_to_the_onset(context, *entry.between)
    if not failure.failing and (context.is_untimely(at) or not is_on_the_failing_path(context, [before])):
        return
    is_implicated = bool(empty_services) or _points_to_the_deletion(failure)
    successor = _new_name_of(context, before)
    candidate = Candidate(
        ref,
        f"{ref} is missing: it was " + (f"renamed to {successor.name}" if successor else "deleted"),
        Finding.CHANGE,
        evidence=[_described(entry), "a known-good version of it is on record"],
        repairs=[with_reruns(context, failure.failing, each) for each in recreating(context, ref)],
        next_step=f"restore {ref} from its source, with any data that it had",
        failing=failure.failing,
        changed_at=at,
        worked_before=True,
        quoted=is_implicated,
    )
    yield SuspectChange(candidate, is_implicated)


def _points_to_the_deletion(failure: Failure) -> bool:
    """Whether something that fails refers to the deleted object, or names it or what it governed in a message."""
    context, ref = failure.context, failure.ref
    if any(each.target == ref and each.source in failure.failing for each in context.evidence.dependencies.references):
        return True
    governed = [each.target.name for each in references_of(failure.obj, context.view) if each.reverse]
    return any(quotes(line, name) for line in failure.messages for name in (ref.name, *governed))


def _new_name_of(context: DiagnosisContext, deleted: Json) -> Ref | None:
    """The object that has a deleted one's content, and is new since all was well."""
    for obj in context.view.all(Ref.of(deleted).group_kind):
        is_the_same = all("clusterIP" in each.field for each in full_diff(body_of(deleted), body_of(obj)))
        if is_the_same and not context.evidence.history.last_good(Ref.of(obj)):
            return Ref.of(obj)
    return None


def _created(context: DiagnosisContext, obj: Json, entries: Sequence[TimelineEntry]) -> Iterator[Candidate]:
    """An object that is new since all was well. Pawl deletes nothing, so it is only named."""
    ref, history = Ref.of(obj), context.evidence.history
    creation = next((each for each in entries if each.what is Happened.CREATED and not each.by_pawl), None)
    if not (creation and creation.at and history.good_objects) or context.is_untimely(creation.at):
        return
    was_seen_healthy = any(version.healthy_at or version.good_at for version in history.versions.get(ref, ()))
    has_ended = ref.group_kind in RUN_KINDS and not live_pods_of(context.view, obj)
    used = context.evidence.dependencies.needs(ref)
    if was_seen_healthy or has_ended or not any(map(context.could_explain, used)):
        return
    earlier_objects = filter(None, (each[-1].before for each in context.recorded_changes.values()))
    is_a_rename = any(_new_name_of(context, each) == ref for each in earlier_objects)
    if not is_a_rename and not health_of(context.view, obj).is_degraded:
        yield Candidate(
            ref,
            f"{ref} was created as the trouble began",
            Finding.CHANGE,
            evidence=[_described(creation), f"it uses or governs {a_few_of(sorted(map(str, used)))}"],
            next_step=f"ask whoever made {ref} whether it can be removed",
            changed_at=creation.at,
        )


def _edited_without_record(context: DiagnosisContext, obj: Json, entries: list[TimelineEntry]) -> Iterator[Candidate]:
    """A ConfigMap whose managed fields show an edit, while its earlier values are not on record. Pawl invents none."""
    ref, unrecorded = Ref.of(obj), [each for each in entries if each.what is Happened.CHANGED_WITHOUT_RECORD]
    edits = [each for each in unrecorded if not context.is_untimely(each.at or 0) and each.author != "pawl"]
    if ref.group_kind != "ConfigMap" or not edits or not is_on_the_failing_path(context, [obj]):
        return
    failure, edit = Failure.at(context, [obj]), edits[-1]
    keys = [key for key in obj.get("data", {}) if (author := author_of(obj, ("data", key))) and author.at == edit.at]
    named = [key for key in keys if any(mentions(line, key) for line in failure.messages)]
    failing = [context.view.objects[each] for each in failure.failing]
    is_unloaded = bool(failing) and all(context.fails_without_the_edit(each, obj) for each in failing)
    if keys and not (is_unloaded or context.evidence.history.last_good(ref)):
        yield Candidate(
            ref,
            f"{a_few_of(named or keys)} in {ref} was edited, and no other value is on record",
            Finding.CHANGE,
            evidence=[_described(edit)],
            next_step=f"ask whoever changed {ref} for its earlier values, or look in its source",
            failing=failure.failing,
            changed_at=edit.at,
            quoted=bool(named),
        )


def _secrets_rolled_out(context: DiagnosisContext) -> Iterator[Candidate]:
    """Pawl reads no Secret, but a chart or a controller shows a change to one by a digest in the pod template."""
    for workload in filter(context.is_failing, context.workloads):
        ref, revisions = Ref.of(workload), revisions_of(context.view, workload)
        if len(revisions) < 2 or not context.is_timely(revisions[0].created_at):
            continue
        secrets = {each for each in context.evidence.dependencies.direct(ref) if each.kind == "Secret"}
        changed = digests_changed(revisions[1].template, revisions[0].template)
        for digest in (each for each in changed if "secret" in each.lower()):
            named = [each for each in secrets if len(secrets) == 1 or mentions(digest, each.name)]
            if secret := max(named, key=lambda each: len(each.name), default=None):
                summary = f"{secret} was changed, and the pods of {ref} fail since they were restarted for it"
                evidence = [f"its digest {digest} changed in revision {revisions[0].number}"]
                step, at = f"Pawl reads no Secret: compare {secret} with its earlier version", revisions[0].created_at
                yield Candidate(secret, summary, Finding.CHANGE, evidence, [], step, [ref], at, quoted=True)


def _described(entry: TimelineEntry) -> str:
    when = f" at {format_time(entry.at)}" if entry.at else ""
    return f"{entry.target} {done_by(entry.what, entry.author)}{when} ({entry.source})"
