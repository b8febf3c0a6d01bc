"""Diagnoses one edited object in three steps: find what differs, narrow that by evidence, and revert it."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from pawl.agents.analysers.differences import Difference, inverses_of, without
from pawl.agents.analysers.failing_path import Failure, broken_in, is_on_the_failing_path
from pawl.agents.analysers.harm import Harm, loses_intent
from pawl.agents.analysers.narrowing import Group, groups_to_revert
from pawl.agents.analysers.reverts import recreating, reverting, with_reruns
from pawl.agents.analysers.suspects import (
    Suspect,
    differences_in,
    nearest_to_the_onset,
    records_of,
    suspects_in,
    was_long_before_the_onset,
)
from pawl.agents.candidates import Candidate, Finding, Repair
from pawl.agents.context import CLOCK_SLACK, DiagnosisContext
from pawl.domain.diff import is_file
from pawl.domain.objects import Json, Ref
from pawl.domain.redaction import masked_change, redact_change
from pawl.domain.reports import a_few_of
from pawl.evidence.changes import MANIFEST, REPLICAS, TimelineEntry
from pawl.evidence.history import format_time
from pawl.evidence.reference_fields import Reference

MOST_RECORDS = 5
ABSENT = "absent"


@dataclass(frozen=True)
class SuspectChange:
    """The candidate for an edited or deleted object, with what decides whether others go back with it."""

    candidate: Candidate
    is_implicated: bool
    """A log, an event, a broken reference or the kind of failure points to this very change."""
    differences: Sequence[Difference] = ()


def suspect_edit_of(context: DiagnosisContext, obj: Json, entries: Sequence[TimelineEntry]) -> SuspectChange | None:
    """The object's likeliest bad edits, if it has any. `entries` are its part of the timeline."""
    ref, times = Ref.of(obj), [each.latest for each in entries if each.changes]
    records = list(islice(records_of(context, obj), MOST_RECORDS)) if times or ref.kind == "CronJob" else []
    versions = [obj, *(record.obj for record in records)]
    if not records or not is_on_the_failing_path(context, versions):
        return None
    failure = Failure.at(context, versions)
    if not failure.failing and all(at and was_long_before_the_onset(context, at) for at in times):
        return None  # Comparing versions is slow, and in a large namespace most objects end here.
    groups = groups_to_revert(failure, suspects_in(context, obj, records))
    if not groups:
        return None

    first, differences = groups[0], differences_in(groups[0].suspects)
    is_in_a_named_file = first.harm is Harm.OFTEN and failure.names_the_file_of(differences[0])
    # Any setting may have made a program outgrow its memory, and its last words would not name it.
    is_quoted = first.is_implicated or is_in_a_named_file or failure.is_out_of_memory
    candidate = Candidate(
        ref,
        _summary_of(failure, first.suspects),
        Finding.CHANGE,
        evidence=list(_evidence_of(failure, first)),
        repairs=[repair for group in groups for repair in _repairs_of(failure, group.suspects)],
        next_step=f"take the change of {ref} back",
        failing=failure.failing,
        changed_at=_time_to_rank_by(failure, first.suspects),
        worked_before=first.suspects[0].record.worked,
        quoted=is_quoted,
        seldom_harmful=first.harm is Harm.SELDOM and not is_quoted,
        loses_intent=loses_intent(differences),
    )
    return SuspectChange(candidate, first.is_implicated, differences)


def _time_to_rank_by(failure: Failure, suspects: Sequence[Suspect]) -> float | None:
    """When the edits were made. None if that is unknown, or if comparing it with the onset would mislead."""
    context, period = failure.context, next((each.period for each in suspects if each.period), None)
    if period is None or period.earliest > (context.evidence.onset or context.view.taken_at) + CLOCK_SLACK:
        return None  # An edit that is still suspected although it followed the onset is a second fault.
    if suspects[0].record.key == MANIFEST and failure.has_crashes:
        return None  # An edit by hand may do no harm until the pods next start.
    return nearest_to_the_onset(context, *period)


def _repairs_of(failure: Failure, suspects: list[Suspect]) -> list[Repair]:
    """The reverts. If an earlier value names an object that is gone, such as a pruned ConfigMap, that returns first."""
    context, obj = failure.context, failure.obj
    newly_broken = broken_in(context, without(obj, differences_in(suspects))) - failure.broken
    gone = {each.target for each in newly_broken if isinstance(each, Reference) and not each.part}
    creations = [repair for target in sorted(gone, key=str) for repair in recreating(context, target)]
    summary = f"return {_fields_of(suspects)} of {failure.ref} to {suspects[0].record.source}"
    reverts = reverting(context, obj, suspects, summary)
    return [with_reruns(context, failure.failing, *creations, each) for each in reverts]


def _fields_of(suspects: Sequence[Suspect]) -> str:
    def name(difference: Difference) -> str:
        field = difference.field.rpartition("template.spec.")[2].removeprefix("data.")
        is_of_a_file = difference.positions is not None and difference.path[0] == "data"
        return f"line {(difference.index or 0) + 1} of {field}" if is_of_a_file else field

    return a_few_of(list(dict.fromkeys(map(name, differences_in(suspects)))))


def _summary_of(failure: Failure, suspects: Sequence[Suspect]) -> str:
    first, *others = differences_in(suspects)
    subject = f"{_fields_of(suspects)} of {failure.ref}"
    if others:
        return f"{subject} were changed"
    if first.path == REPLICAS:
        return f"{failure.ref} was scaled from {first.old} to {first.new or 'zero'}"
    _, old, new = next(_values_of(failure, suspects[0]))
    if new == ABSENT:
        return f"{subject} was removed: {old}"
    return f"{subject} was added: {new}" if old == ABSENT else f"{subject} was changed from {old} to {new}"


def _evidence_of(failure: Failure, group: Group) -> Iterator[str]:
    ref, first = failure.ref, group.suspects[0]
    for suspect in group.suspects:
        for field, old, new in _values_of(failure, suspect):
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
    yield from map(str, failure.warnings[:1])


def _values_of(failure: Failure, suspect: Suspect) -> Iterator[tuple[str, str, str]]:
    """Each field with its old and new value. Whole files are redacted, since the lines around a credential mark it."""
    for inverse in inverses_of(failure.obj, suspect.differences):
        change = inverse.inverse()
        shown = redact_change(masked_change(change, failure.ref, failure.context.evidence.credential_variables))
        sides = (side.strip() if is_file(change.new) and side else side for side in (shown.old, shown.new))
        old, new = (ABSENT if side in (None, "") else json.dumps(side)[:160] for side in sides)
        yield change.field, old, new
