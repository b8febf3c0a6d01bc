"""Narrows an object's edits by evidence, so that the first revert takes back as little as it can.

It drops the edits that cannot be the cause, sorts the rest into groups that no evidence tells apart, and completes each
group so that its revert breaks no reference.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from pawl.agents.analysers.differences import WORD, Difference, texts_in, without
from pawl.agents.analysers.failing_path import Failure, broken_in, labels_of_controllers, pod_labels_of
from pawl.agents.analysers.harm import Harm, harm_of, raised_by
from pawl.agents.analysers.matching import mentions, quotes
from pawl.agents.analysers.suspects import Period, Suspect, differences_in, was_long_before_the_onset
from pawl.domain.diff import read
from pawl.domain.field_paths import holder_of
from pawl.domain.objects import dig, epoch_seconds, selects
from pawl.evidence.changes import MANIFEST, REPLICAS, TEMPLATE
from pawl.evidence.managed_by import taken_over_by
from pawl.evidence.pods import IMAGE_REASONS, condition_of, created_at, is_ready
from pawl.evidence.workloads import revisions_of

MOST_GROUPS = 2
"""How many groups of edits are tried by themselves, before all go back together."""
SETTLING = 60
"""Seconds that an edit may take to show in pods' readiness, or in their callers' logs."""
FIELD_BY_WARNING = {
    "oomkilled": "memory",
    "readiness probe": "readinessProbe",
    "liveness probe": "livenessProbe",
    "startup probe": "startupProbe",
}
"""What Kubernetes says of a running container, and the field that this points to. Any other may be at fault too."""
_LINE_NUMBER = re.compile(r"(?:\bline:? |\.[a-z]{2,5}:)(\d{1,4})\b")
_PATH_OF_A_FILE = re.compile(r"/\w+\.\w")


@dataclass(frozen=True)
class Group:
    """Edits since one record that go back together."""

    suspects: list[Suspect]
    is_implicated: bool
    """A log, an event, a broken reference or the kind of failure points to them."""
    harm: Harm


def groups_to_revert(failure: Failure, edits: Sequence[Suspect]) -> list[Group]:
    """What to try, in order: the likeliest groups alone, and then every suspect since the first group's record."""
    suspects = [each for each in edits if _can_be_the_cause(failure, each)]
    groups = list(_likeliest_first(failure, suspects))
    if failure.context.evidence.own_work.is_repairing(failure.ref):
        # The repair that is in place has left the edits that look harmless, and they are no second fault.
        groups = [each for each in groups if each.is_implicated or each.harm is Harm.OFTEN]
    if not groups:
        return []
    record = groups[0].suspects[0].record
    everything = [suspect for group in groups for suspect in group.suspects if suspect.record is record]
    chosen: list[Group] = []
    for group in [*groups[:MOST_GROUPS], replace(groups[0], suspects=everything)]:
        complete = _with_the_edits_they_need(failure, group.suspects, suspects)
        if complete and all(complete != each.suspects for each in chosen):
            chosen.append(replace(group, suspects=complete))
    return chosen


def _can_be_the_cause(failure: Failure, suspect: Suspect) -> bool:
    context, obj, period = failure.context, failure.obj, suspect.period
    if any(_must_stay(failure, each) for each in suspect.differences) or _fails_without(failure, suspect):
        return False
    if period and _came_after_the_onset(failure, period):
        # It may be someone's fix, so it counts only if it broke a reference.
        return _has_had_time_to_work(failure, period) and _broke_a_reference(failure, suspect)
    behind = context.view.workloads_behind(obj) if obj["kind"] == "Service" else []
    if behind and all(map(context.is_unready, behind)):
        return _broke_a_reference(failure, suspect)  # A Service cannot break its pods.
    if suspect.record.worked and (failure.failing or period is None):
        return True
    first = suspect.differences[0]
    # A replica count drifts from its manifest all the time.
    is_by_hand = suspect.record.key == MANIFEST and not (first.path == REPLICAS and first.new)
    if is_by_hand and failure.has_crashes:
        return True
    if period is None:
        return is_by_hand and bool(failure.failing)
    if first.path[-1] == "image" and any(each.reason in IMAGE_REASONS for each in failure.warnings):
        return True
    # An old enough revision differs in almost anything, so a value that was never seen to work has to fit the time.
    return not was_long_before_the_onset(context, period.latest) or _pods_turned_unready_in(failure, period)


def _fails_without(failure: Failure, suspect: Suspect) -> bool:
    """Whether a StatefulSet's unready pods all run the values that a revert would bring back. It waits for them."""
    if failure.ref.group_kind != "StatefulSet" or any(each.path[:2] != TEMPLATE for each in suspect.differences):
        return False
    revisions = revisions_of(failure.context.view, failure.obj)
    failing = [{"spec": {"template": each.template}} for each in revisions if not all(map(is_ready, each.pods))]
    reverted, paths = without(failure.obj, suspect.differences), [each.path for each in suspect.differences]
    return bool(failing) and all(read(each, path) == read(reverted, path) for each in failing for path in paths)


def _must_stay(failure: Failure, difference: Difference) -> bool:
    """Whether the field is a controller's, or taking it back would lift a restriction or hide the symptom."""
    context, view, obj, ref, path = failure.context, failure.context.view, failure.obj, failure.ref, difference.path
    consumers = context.evidence.dependencies.consumers_of(ref.name) if ref.kind == "ConfigMap" else []
    if all(map(context.only_measures, [view.objects[each.workload] for each in consumers] or [obj])):
        return True
    if path == REPLICAS:  # An autoscaler does nothing while its target is at zero.
        controller = view.autoscaler_of(obj) if difference.new else taken_over_by(view, obj)
        return bool(controller) or not difference.old
    if ref.group_kind == "Service" and path[:2] == ("spec", "selector"):
        return difference.new is not None and path[-1] in labels_of_controllers(view)
    if path[:4] == (*TEMPLATE, "metadata", "labels"):
        selectors = [dig(each, "spec", "podSelector", default={}) for each in view.all("NetworkPolicy")]
        before, now = pod_labels_of(without(obj, [difference])), pod_labels_of(obj)
        return any(selects(each, now) and not selects(each, before) for each in selectors)
    return False


def _came_after_the_onset(failure: Failure, period: Period) -> bool:
    """For a CronJob, the onset is the start of its latest run."""
    view = failure.context.view
    jobs = view.owned_by(failure.obj, "Job") if failure.ref.group_kind == "CronJob" else []
    if jobs:
        return period.earliest > max(map(created_at, jobs))
    return failure.context.came_after_onset(period.earliest, [view.objects[ref] for ref in failure.failing])


def _has_had_time_to_work(failure: Failure, period: Period) -> bool:
    """An edit of a Service has, if its callers still log failures a while later. Any other edit shows at once."""
    callers_fail = bool(failure.context.evidence.dependencies.errors_logged_about(failure.ref))
    is_settled = failure.context.view.taken_at - period.latest > SETTLING
    return failure.obj["kind"] != "Service" or (callers_fail and is_settled)


def _pods_turned_unready_in(failure: Failure, period: Period) -> bool:
    """Whether pods have been unready ever since an edit, however long ago that was."""
    view = failure.context.view
    pods = [pod for ref in failure.failing for pod in view.pods_of(view.objects[ref]) if not is_ready(pod)]
    times = filter(None, (condition_of(pod, "Ready").get("lastTransitionTime") for pod in pods))
    return any(period.earliest <= epoch_seconds(at) <= period.latest + SETTLING for at in times)


def _likeliest_first(failure: Failure, suspects: Sequence[Suspect]) -> Iterator[Group]:
    """Sorts by whether the old value worked, whether evidence points to the edit, its harm, and last its time."""
    by_likelihood: dict[tuple[bool, bool, Harm], list[Suspect]] = {}
    for suspect in suspects:
        harm = max(harm_of(failure, each) for each in suspect.differences)
        if harm is not Harm.NEVER:
            is_implicated = _is_implicated(failure, suspect, harm)
            by_likelihood.setdefault((suspect.record.worked, is_implicated, harm), []).append(suspect)
    for likelihood in sorted(by_likelihood, reverse=True):
        _, is_implicated, harm = likelihood
        at_the_onset = _released_at_the_onset(failure, by_likelihood[likelihood])
        others = [each for each in by_likelihood[likelihood] if each not in at_the_onset]
        for part in (at_the_onset, others):
            for record in dict.fromkeys(each.record for each in part):
                yield Group([each for each in part if each.record is record], is_implicated, harm)


def _released_at_the_onset(failure: Failure, suspects: list[Suspect]) -> list[Suspect]:
    """The edits of the release with which the failure began, and those of unknown time.

    While old pods serve, that is the first release after theirs. Otherwise it is the last one before the onset.
    """
    evidence, periods = failure.context.evidence, [each.period for each in suspects if each.period]
    if any(each.record.serves for each in suspects):
        released = min((each.latest for each in periods), default=0)
    else:
        onset = min(filter(None, (evidence.onset, evidence.logs.onset)), default=0)
        released = max((each.earliest for each in periods if each.earliest <= onset + 1), default=0)
    return [each for each in suspects if not released or not each.period or each.period.includes(released)]


def _is_implicated(failure: Failure, suspect: Suspect, harm: Harm) -> bool:
    warnings = " ".join(each.message for each in failure.warnings).lower()
    fields = failure.fields_at_fault or {field for words, field in FIELD_BY_WARNING.items() if words in warnings}
    if harm is Harm.OFTEN and any(fields & each.field_names for each in suspect.differences):
        return True
    if failure.obj["kind"] == "Service":
        behind = failure.context.view.workloads_behind
        if behind(failure.obj) != behind(without(failure.obj, suspect.differences)):
            return True
    is_named = any(_is_named(each, failure.messages) for each in suspect.differences)
    return is_named or _broke_a_reference(failure, suspect)


def _broke_a_reference(failure: Failure, suspect: Suspect) -> bool:
    """Whether the edit broke a reference that leads to the object, or one that the object makes."""
    words = {word for each in suspect.differences for word in (*each.changed_words, holder_of(each.path))}
    for reference in failure.broken_references_to_it:
        if words & {reference.wanted, reference.target.name, *WORD.findall(reference.wanted)}:
            return True
    if not failure.broken:
        return False
    return bool(failure.broken - broken_in(failure.context, without(failure.obj, suspect.differences)))


def _is_named(difference: Difference, messages: Sequence[str]) -> bool:
    """Whether a message names the setting, its line in the file, or a word that came or went."""
    names = _setting_names(difference)[:20]
    words = [word for word in difference.changed_words if len(word) > 2][:50]
    if difference.is_an_addition:  # A plain word or number may stand in any message.
        names, words = list(filter(_is_distinctive, names)), list(filter(_is_distinctive, words))
    is_raised = raised_by(difference) > 1
    for message in messages:
        has_a_name = any(mentions(message, name) for name in names)
        has_a_word = any(quotes(message, word) for word in words)
        # A message about a timeout or a limit is no evidence against a higher one, unless it has the number too.
        if has_a_name and has_a_word:
            return True
        if not is_raised and (has_a_name or has_a_word or _gives_its_line_number(message, difference)):
            return True
    return False


def _is_distinctive(word: str) -> bool:
    return word.isupper() or not word.isalnum()


def _setting_names(difference: Difference) -> list[str]:
    """What a program calls the setting: the first word of a line, a variable's name, or a key."""
    path = difference.path
    if difference.positions is not None:
        return [word for line in texts_in([difference.old, difference.new]) for word in WORD.findall(line)[:1]]
    return [holder_of(path)] if path[0] == "data" or "env" in path[-3:-1] else []


def _gives_its_line_number(message: str, difference: Difference) -> bool:
    """A number does not count in a message about another file, such as a stack trace."""
    if difference.positions is None or (difference.path[-1] not in message and _PATH_OF_A_FILE.search(message)):
        return False
    positions = difference.positions or (difference.index,)
    return any(int(number) - 1 in positions for number in _LINE_NUMBER.findall(message))


def _with_the_edits_they_need(failure: Failure, chosen: list[Suspect], suspects: Sequence[Suspect]) -> list[Suspect]:
    """Adds the fewest edits that keep the revert of `chosen` from breaking a reference. Empty if none can."""
    record = chosen[0].record
    # What a version that worked refers to may have been deleted since, and the repair then creates it again.
    tolerated = failure.broken | (broken_in(failure.context, record.obj) if record.worked else set())

    def breaks_nothing(edits: list[Suspect]) -> bool:
        return broken_in(failure.context, without(failure.obj, differences_in(edits))) <= tolerated

    if breaks_nothing(chosen):
        return chosen
    needed = [each for each in suspects if each.record is record]
    if not breaks_nothing(needed):
        return []
    for extra in [each for each in needed if each not in chosen]:
        fewer = [each for each in needed if each is not extra]
        if breaks_nothing(fewer):
            needed = fewer
    return needed
