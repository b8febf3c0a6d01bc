"""The analyser of recorded changes to objects of any kind: edits, scalings, creations, deletions and renames."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from pawl.agents.analysers.differences import Difference, inverses_of, without
from pawl.agents.analysers.failing_path import failing_users, is_on_the_failing_path, labels_of_controllers
from pawl.agents.analysers.matching import mentions, quotes
from pawl.agents.analysers.narrowing import Failure, Group, Harm, broken_in, cannot_start, loses_intent, warnings_about
from pawl.agents.analysers.reverts import is_editable, recreating, reverting, with_reruns
from pawl.agents.analysers.suspects import Suspect, differences_in, records_of, suspects_in
from pawl.agents.candidates import Candidate, Finding, Repair
from pawl.agents.context import CLOCK_SLACK, DiagnosisContext
from pawl.domain.diff import full_diff, is_file, read
from pawl.domain.objects import Json, Ref, dig, epoch_seconds, labels_of, selects
from pawl.domain.redaction import masked_change, redact_change
from pawl.domain.reports import a_few_of
from pawl.evidence.changes import MANIFEST, REPLICAS, TEMPLATE, Happened, TimelineEntry, digests_changed, done_by
from pawl.evidence.health import health_of
from pawl.evidence.history import author_of, body_of, format_time
from pawl.evidence.managed_by import taken_over_by
from pawl.evidence.pods import IMAGE_REASONS, condition_of, created_at, is_ready
from pawl.evidence.reference_fields import Reference
from pawl.evidence.references import pod_spec_in, references_of
from pawl.evidence.runs import RUN_KINDS
from pawl.evidence.workloads import live_pods_of, revisions_of

MOST_RECORDS = 5
MOST_GROUPS = 2
"""How many groups of edits are tried by themselves, before all go back together."""
FADING = 60
"""Seconds after a fix in which its callers' failures may still show in their logs."""
ABSENT = "absent"
Period = tuple[float, float]
Edited = tuple[Candidate, list[Difference]]


def analyse_recorded_changes(context: DiagnosisContext) -> Iterator[Candidate]:
    """Finds the changes on the failing path, and the narrowest way to take each back."""
    view, found = context.view, list[Edited]()
    for ref in dict.fromkeys([*context.recorded_changes, *map(Ref.of, view.all("CronJob"))]):
        obj, entries = view.objects.get(ref), context.recorded_changes.get(ref, [])
        if not ref.namespace or (obj and not is_editable(obj)):
            continue
        if obj is None:
            yield from _deleted(context, entries[-1]) if entries[-1].what is Happened.DELETED else ()
            continue
        was_edited = ref.kind == "CronJob" or any(entry.changes for entry in entries)
        edits = list(_edited(context, obj)) if was_edited else []
        found += edits
        yield from () if edits else [*_created(context, obj, entries), *_edited_without_record(context, obj, entries)]
    yield from _secrets_rolled_out(context)
    yield from (_with_its_release(context, candidate, found) for candidate, _ in found)


def _edited(context: DiagnosisContext, obj: Json) -> Iterator[Edited]:
    ref, records = Ref.of(obj), list(islice(records_of(context, obj), MOST_RECORDS))
    versions = [obj, *(record.obj for record in records)]
    if not records or not is_on_the_failing_path(context, versions):
        return
    failure = Failure(context, obj, failing_users(context, versions))
    times = (each.latest for each in context.recorded_changes.get(ref, ()) if each.changes)
    if not failure.failing and all(at and context.is_untimely(_nearest_to_the_onset(context, (0, at))) for at in times):
        return  # Comparing versions is slow, and in a large namespace most objects end here.
    suspects = [each for each in suspects_in(context, obj, records) if _may_go_back(failure, each)]
    groups = failure.groups(suspects)
    if context.evidence.own_work.is_repairing(ref):  # What is left of its release was judged innocent.
        groups = [each for each in groups if each.is_implicated or each.harm is Harm.OFTEN]
    choices = [each.suspects for each in groups[:MOST_GROUPS]]
    choices += [[s for each in groups for s in each.suspects if s.record is choice[0].record] for choice in choices[:1]]
    choices = [whole for choice in choices if (whole := _with_what_they_need(failure, choice, suspects))]
    choices = [choice for at, choice in enumerate(choices) if choice not in choices[:at]]
    if not choices:
        return
    chosen, group = choices[0], next(each for each in groups if any(s in choices[0] for s in each.suspects))
    edits, period = differences_in(chosen), next((each.period for each in chosen if each.period), None)
    is_in_a_named_file = group.harm is Harm.OFTEN and failure.names_the_file_of(edits[0])
    is_pointed_to = group.is_implicated or is_in_a_named_file or failure.is_out_of_memory
    # An edit that is suspected although it came later is a second fault, of which the onset says nothing.
    is_a_second_fault = period and period[0] > (context.evidence.onset or context.view.taken_at) + CLOCK_SLACK
    # An edit by hand may do no harm until the pods next start, so its age does not clear it.
    is_undated = is_a_second_fault or (chosen[0].record.key == MANIFEST and failure.has_crashes)
    candidate = Candidate(
        ref,
        _summary_of(context, ref, chosen),
        Finding.CHANGE,
        list(_evidence_of(failure, chosen, group)),
        [repair for choice in choices for repair in _repairs_of(failure, choice)],
        f"take the change of {ref} back",
        failure.failing,
        _nearest_to_the_onset(context, period) if period and not is_undated else None,
        worked_before=chosen[0].record.worked,
        quoted=is_pointed_to,
        seldom_harmful=group.harm is Harm.SELDOM and not is_pointed_to,
        loses_intent=loses_intent(edits),
    )
    yield candidate, edits


def _may_go_back(failure: Failure, suspect: Suspect) -> bool:
    """Whether an edit can have begun the trouble, and is neither someone's fix nor a controller's work."""
    context, obj, period = failure.context, failure.obj, suspect.period
    if any(_is_deliberate(context, obj, each) for each in suspect.differences):
        return False
    if period and _came_too_late(failure, period[0]):
        callers = context.evidence.dependencies.errors_logged_about(Ref.of(obj))
        has_had_time = obj["kind"] != "Service" or (bool(callers) and context.view.taken_at - period[1] > FADING)
        return has_had_time and failure.mends_a_reference(suspect)
    first, behind = suspect.differences[0], context.view.workloads_behind(obj) if obj["kind"] == "Service" else []
    if behind and all(context.is_unready(each) for each in behind):
        return failure.mends_a_reference(suspect)  # A Service cannot break its pods.
    # A replica count drifts from its manifest all the time.
    has_drifted = suspect.record.key == MANIFEST and not (first.path == REPLICAS and first.new)
    if (has_drifted and failure.has_crashes) or (suspect.record.worked and failure.failing):
        return True
    if period is None:
        return suspect.record.worked or (has_drifted and bool(failure.failing))
    if first.path[-1] == "image" and cannot_start(warnings_about(context, obj)) & IMAGE_REASONS:
        return True
    # An old enough revision differs in almost anything, so a value that was never seen to work has to fit the time.
    return not context.is_untimely(_nearest_to_the_onset(context, (0, period[1]))) or _pods_failed_at(failure, period)


def _is_deliberate(context: DiagnosisContext, obj: Json, difference: Difference) -> bool:
    """Whether the field is a controller's, or taking it back would lift a restriction or hide the symptom."""
    view, ref, path = context.view, Ref.of(obj), difference.path
    users = [view.objects[each.workload] for each in context.evidence.dependencies.consumers_of(ref.name)]
    if all(map(context.only_measures, users if ref.kind == "ConfigMap" and users else [obj])):
        return True
    if path == REPLICAS:  # An autoscaler does nothing while its target is at zero.
        return not difference.old or bool(view.autoscaler_of(obj) if difference.new else taken_over_by(view, obj))
    if ref.group_kind == "Service" and path[:2] == ("spec", "selector"):
        return difference.new is not None and path[-1] in labels_of_controllers(view)
    if path[:4] == (*TEMPLATE, "metadata", "labels"):
        selectors = [dig(each, "spec", "podSelector", default={}) for each in view.all("NetworkPolicy")]
        before, now = (labels_of(read(each, TEMPLATE)) for each in (without(obj, [difference]), obj))
        return any(selects(each, now) and not selects(each, before) for each in selectors)
    return False


def _came_too_late(failure: Failure, at: float) -> bool:
    """Whether an edit followed the start of the trouble or, for a CronJob, its latest run. It may be someone's fix."""
    context, obj = failure.context, failure.obj
    if jobs := context.view.owned_by(obj, "Job") if Ref.of(obj).group_kind == "CronJob" else []:
        return at > max(map(created_at, jobs))
    return context.came_after_onset(at, [context.view.objects[ref] for ref in failure.failing])


def _pods_failed_at(failure: Failure, period: Period) -> bool:
    """Whether pods have been unready ever since an edit, however long ago that was."""
    view = failure.context.view
    pods = [pod for ref in failure.failing for pod in view.pods_of(view.objects[ref]) if not is_ready(pod)]
    turned = filter(None, (condition_of(pod, "Ready").get("lastTransitionTime") for pod in pods))
    return any(period[0] <= at <= period[1] + FADING for at in map(epoch_seconds, turned))


def _with_what_they_need(failure: Failure, chosen: list[Suspect], suspects: Sequence[Suspect]) -> list[Suspect]:
    """Adds the edits without which these would leave a reference that leads nowhere. Empty if they always would."""
    record = chosen[0].record
    lost = {each for each in broken_in(failure.context, record.obj) if record.worked}

    def is_sound(edits: list[Suspect]) -> bool:
        return broken_in(failure.context, without(failure.obj, differences_in(edits))) <= failure.broken | lost

    if is_sound(chosen):
        return chosen
    needed = [each for each in suspects if each.record is record]
    if not is_sound(needed):
        return []
    for suspect in [each for each in needed if each not in chosen]:
        if is_sound(fewer := [each for each in needed if each is not suspect]):
            needed = fewer
    return needed


def _repairs_of(failure: Failure, chosen: list[Suspect]) -> list[Repair]:
    """An earlier value may name an object that went with it, as a generated ConfigMap does. That comes back first."""
    context, obj, record = failure.context, failure.obj, chosen[0].record
    broken = broken_in(context, without(obj, differences_in(chosen))) - failure.broken
    gone = sorted({each.target for each in broken if isinstance(each, Reference) and not each.part}, key=str)
    creations = [repair for target in gone for repair in recreating(context, target)]
    summary = f"return {_named(chosen)} of {Ref.of(obj)} to {record.source}"
    reverts = reverting(context, obj, chosen, summary)
    return [with_reruns(context, failure.failing, *creations, each) for each in reverts]


def _with_its_release(context: DiagnosisContext, candidate: Candidate, found: Sequence[Edited]) -> Candidate:
    """Where one edit was made to several workloads that all fail, taking it back in one alone would show no gain."""

    def signature(differences: list[Difference]) -> list[object]:
        return [(each.path[5:], each.new) for each in differences if each.overlaps(TEMPLATE) and each.path[5:]]

    edits = next(own for each, own in found if each is candidate)
    alike = [other for other, theirs in found if signature(theirs) == signature(edits) != [] and other.repairs]
    failing = [other for other in alike if other.ref in other.failing]
    if len(failing) < 2 or candidate not in failing:
        return candidate
    together = with_reruns(context, (), *(other.repairs[0] for other in failing))
    return replace(candidate, repairs=[together, *candidate.repairs])


def _created(context: DiagnosisContext, obj: Json, entries: Sequence[TimelineEntry]) -> Iterator[Candidate]:
    """An object that is new since all was well. Pawl deletes nothing, so it is only named."""
    ref, history = Ref.of(obj), context.evidence.history
    new = next((each for each in entries if each.what is Happened.CREATED and not each.by_pawl and each.at), None)
    was_there = any(version.healthy_at or version.good_at for version in history.versions.get(ref, ()))
    has_ended = ref.group_kind in RUN_KINDS and not live_pods_of(context.view, obj)
    if not (new and history.good_objects) or was_there or has_ended or context.is_untimely(new.at or 0):
        return
    shared = context.evidence.dependencies.needs(ref)
    is_renamed = any(_new_name_of(context, each.before) == ref for (*_, each) in context.recorded_changes.values())
    if any(map(context.could_explain, shared)) and not (is_renamed or health_of(context.view, obj).is_degraded):
        summary, step = f"{ref} was created as the trouble began", f"ask whoever made {ref} whether it can be removed"
        evidence = [_told(new), f"it uses or governs {a_few_of(sorted(map(str, shared)))}"]
        yield Candidate(ref, summary, Finding.CHANGE, evidence, next_step=step, changed_at=new.at)


def _edited_without_record(context: DiagnosisContext, obj: Json, entries: list[TimelineEntry]) -> Iterator[Candidate]:
    """A ConfigMap whose managed fields show an edit, and nothing its earlier values. Pawl invents none."""
    ref, unrecorded = Ref.of(obj), [each for each in entries if each.what is Happened.CHANGED_WITHOUT_RECORD]
    edits = [each for each in unrecorded if not context.is_untimely(each.at or 0) and each.author != "pawl"]
    if ref.group_kind != "ConfigMap" or not edits or not is_on_the_failing_path(context, [obj]):
        return
    failure, edit = Failure(context, obj, failing_users(context, [obj])), edits[-1]
    keys = [key for key in obj.get("data", {}) if (by := author_of(obj, ("data", key))) and by.at == edit.at]
    named = [key for key in keys if any(mentions(line, key) for line in failure.said)]
    if keys and not context.evidence.history.last_good(ref):
        summary = f"{a_few_of(named or keys)} in {ref} was edited, and no other value is on record"
        step = f"ask whoever changed {ref} for its earlier values, or look in its source"
        yield Candidate(
            ref,
            summary,
            Finding.CHANGE,
            [_told(edit)],
            next_step=step,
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


def _deleted(context: DiagnosisContext, entry: TimelineEntry) -> Iterator[Candidate]:
    ref, before = entry.target, entry.before
    if entry.by_pawl or not (before and entry.between and context.evidence.history.last_good(ref)):
        return
    fronts = [each for each in context.view.services_of(before) if not context.view.pods_behind(each)]
    # Nothing but a Service depends on a workload, and a Job is meant to go.
    if pod_spec_in(before)[1] and not fronts:
        return
    failing, at = failing_users(context, [before]), _nearest_to_the_onset(context, entry.between)
    if failing or (is_on_the_failing_path(context, [before]) and not context.is_untimely(at)):
        said = Failure(context, before, failing).said
        names = [ref.name, *(each.target.name for each in references_of(before, context.view) if each.reverse)]
        is_needed = any(e.target == ref and e.source in failing for e in context.evidence.dependencies.references)
        is_named = is_needed or bool(fronts) or any(quotes(line, name) for line in said for name in names)
        successor = _new_name_of(context, before)
        summary = f"{ref} is missing: it was " + (f"renamed to {successor.name}" if successor else "deleted")
        evidence = [_told(entry), "a known-good version of it is on record"]
        repairs = [with_reruns(context, failing, each) for each in recreating(context, ref)]
        step = f"restore {ref} from its source, with any data that it had"
        yield Candidate(
            ref,
            summary,
            Finding.CHANGE,
            evidence,
            repairs,
            step,
            failing,
            changed_at=at,
            worked_before=True,
            quoted=is_named,
        )


def _new_name_of(context: DiagnosisContext, deleted: Json | None) -> Ref | None:
    """The object that has taken a deleted one's content, and is new since all was well."""
    for obj in context.view.all(Ref.of(deleted).group_kind) if deleted else ():
        changes = (each for each in full_diff(body_of(deleted or {}), body_of(obj)) if "clusterIP" not in each.field)
        if not context.evidence.history.last_good(Ref.of(obj)) and not any(changes):
            return Ref.of(obj)
    return None


def _nearest_to_the_onset(context: DiagnosisContext, period: Period) -> float:
    return min(max(period[0], context.evidence.onset or context.view.taken_at), period[1])


def _named(suspects: Sequence[Suspect]) -> str:
    def name(difference: Difference) -> str:
        field = difference.field.rpartition("template.spec.")[2].removeprefix("data.")
        is_of_a_file = difference.positions is not None and difference.path[0] == "data"
        return f"line {(difference.index or 0) + 1} of {field}" if is_of_a_file else field

    return a_few_of(list(dict.fromkeys(map(name, differences_in(suspects)))))


def _summary_of(context: DiagnosisContext, ref: Ref, chosen: Sequence[Suspect]) -> str:
    first, *others = differences_in(chosen)
    if first.path == REPLICAS and not others:
        return f"{ref} was scaled from {first.old} to {first.new or 'zero'}"
    if others:
        return f"{_named(chosen)} of {ref} were changed"
    old, new = _values_of(context, ref, chosen[0])[0][1:]
    how = {old: f"added: {new}", new: f"removed: {old}"}.get(ABSENT, f"changed from {old} to {new}")
    return f"{_named(chosen)} of {ref} was {how}"


def _evidence_of(failure: Failure, chosen: Sequence[Suspect], group: Group) -> Iterator[str]:
    context, ref, first = failure.context, Ref.of(failure.obj), chosen[0]
    for field, old, new in (each for suspect in chosen for each in _values_of(context, ref, suspect)):
        yield f"{field}: {old} in {first.record.source}, and {new} now"
    if first.period:
        earliest, latest = map(format_time, first.period)
        who = f" by {first.author}" if first.author else ""
        yield f"it was changed{who} " + (f"at {latest}" if earliest == latest else f"between {earliest} and {latest}")
    if len(group.suspects) > 1:
        yield (
            "no evidence tells these changes apart, so some may be innocent. To put one back after the recovery: "
            f"`pawl act k8s.patch {ref} -n {ref.namespace} --set FIELD=VALUE`"
        )
    yield from map(str, warnings_about(context, failure.obj)[:1] if pod_spec_in(failure.obj)[1] else ())


def _values_of(context: DiagnosisContext, ref: Ref, suspect: Suspect) -> list[tuple[str, str, str]]:
    """Each field with its old and new value, redacted. A credential in a file is known only by the lines around it."""
    obj, values = context.view.objects[ref], []
    for change in (each.inverse() for each in inverses_of(obj, suspect.differences)):
        shown = redact_change(masked_change(change, ref, context.evidence.credential_variables))
        sides = (side.strip() if is_file(change.new) and side else side for side in (shown.old, shown.new))
        old, new = (ABSENT if side in (None, "") else json.dumps(side)[:160] for side in sides)
        values.append((change.field, old, new))
    return values


def _told(entry: TimelineEntry) -> str:
    when = f" at {format_time(entry.at)}" if entry.at else ""
    return f"{entry.target} {done_by(entry.what, entry.author)}{when} ({entry.source})"
