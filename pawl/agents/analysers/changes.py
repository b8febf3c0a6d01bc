"""Compares a pod template or a setting with its earlier versions, and builds causes whose repairs revert the change."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import zip_longest

from pawl.actions.k8s.configmaps import ConfigMapFlagSet
from pawl.actions.k8s.pod_template import CommandSet, EnvSet
from pawl.actions.k8s.workloads import RolloutUndo, TemplateRestore
from pawl.agents.analysers.file_reverts import reversions
from pawl.agents.analysers.matching import mentions, quotes
from pawl.agents.context import DiagnosisContext, Repair, cause
from pawl.domain.diff import Change
from pawl.domain.objects import Json, Ref, dig
from pawl.domain.plans import ActionCall, Cause
from pawl.domain.redaction import redact, redact_change
from pawl.evidence.changes import (
    SNAPSHOT,
    EarlierTemplate,
    changes_between,
    dangling_in,
    differ_only_in_release_labels,
    earlier_templates,
    restored,
)
from pawl.evidence.container_settings import Argument, Setting
from pawl.evidence.history import author_of, edited_at
from pawl.evidence.workloads import revisions_of

MAX_RECORDS = 2
Concern = Callable[[Change], bool]
"""A filter that selects the changed fields which an analyser cares about."""
Correction = tuple[str, str]
"""The one value that a mistaken one could mean, and why."""


def about(*fields: str, container: str = "") -> Concern:
    """Selects changes with one of these fields in their path, optionally in one container only."""
    return lambda change: bool({*fields} & {*change.path}) and (not container or f"[name={container}]" in change.path)


def about_variable(name: str, also: str = "") -> Concern:
    """Selects changes to a variable, or to `env` as a whole, which is how a repeated name or a new order shows."""
    return lambda change: f"[name={name}]" in change.path[5:] or change.path[-1] in ("env", also)


def naming(name: str) -> Concern:
    """Selects the changes that introduced the name, and the mounts that belong to a new volume."""
    return lambda change: repr(name) in repr(change.new) or ("volumeMounts" in change.path and change.old is None)


@dataclass(frozen=True)
class Difference:
    """How a workload's pod template differs from one earlier version. False if it does not."""

    workload: Json
    record: EarlierTemplate
    changes: list[Change]

    def __bool__(self) -> bool:
        return bool(self.changes)

    def only(self, concern: Concern) -> "Difference":
        return replace(self, changes=list(filter(concern, self.changes)))

    @property
    def only_adds(self) -> bool:
        return all(change.old is None for change in self.changes)

    def named_in(self, lines: Iterable[object]) -> "Difference":
        """The changes whose variable or new value one of these lines repeats."""
        texts = [str(line) for line in lines if line]
        return self.only(lambda change: any(_is_named(change, text) for text in texts))

    def parts(self) -> list["Difference"]:
        """Splits it into the parts that can each be reverted alone."""
        return [self.only(partial(_is_part_of, part)) for part in dict.fromkeys(map(_part_of, self.changes))]

    @property
    def named(self) -> str:
        names = list(dict.fromkeys(map(_in_words, self.changes)))
        return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")

    @property
    def fields(self) -> list[str]:
        return [change.field for change in self.changes]

    def undone(self) -> Json:
        """The template with these changes reverted."""
        return restored(self.workload, self.record.template, self.fields)

    def told(self) -> list[str]:
        """Lines of evidence: each field's old and new value, and who changed it."""
        source, shown = self.record.source, map(redact_change, self.changes[:4])
        lines = [f"{_short(c)}: {_shown(c.old)} in {source}, and {_shown(c.new)} now" for c in shown]
        authors = [author_of(self.workload, change.path) for change in self.changes if change.new is not None]
        return [*lines, *(f"it {author}" for author in authors[:1] if author)]

    def restoring(self) -> Repair:
        """The repair that reverts these changes."""
        ref, whole = Ref.of(self.workload), self._with_what_depends_on_it()
        call = TemplateRestore(source=self.record.key, fields=whole.fields).on(ref)
        if self.record.serves and differ_only_in_release_labels(whole.undone(), self.record.template):
            call = RolloutUndo(revision=self.record.key).on(ref)  # A partial revert would replace the pods that serve.
        return f"return {whole.named} of {ref} to {self.record.source}", call

    def _with_what_depends_on_it(self) -> "Difference":
        """Adds the changes that have to be reverted with these, for the template to stay valid.

        A probe may name a port, a mount a volume, and an argument a variable.
        """
        present = self.workload["spec"]["template"]
        everything, already = (
            changes_between(self.record.template, present),
            dangling_in(present) | dangling_in(self.record.template),
        )

        def is_sound(changes: list[Change]) -> bool:
            return dangling_in(replace(self, changes=changes).undone()) <= already

        if is_sound(self.changes):
            return self
        needed = everything
        for change in (change for change in everything if change not in self.changes):
            if is_sound(fewer := [other for other in needed if other != change]):
                needed = fewer
        return replace(self, changes=needed)


def differences(context: DiagnosisContext, workload: Json, concern: Concern) -> list[Difference]:
    """One `Difference` for each earlier version in which these fields differed, most trusted first, without repeats."""
    ref, present = Ref.of(workload), workload["spec"]["template"]
    records = earlier_templates(context.evidence, workload)
    known_good = [changes_between(record.template, present) for record in records if record.key == SNAPSHOT]

    later = _changes_after_onset(context, workload)

    def is_suspect(record: EarlierTemplate, change: Change) -> bool:
        # The field had its present value in the known-good version too.
        vouched_for = any(not any(_overlap(change, other) for other in since) for since in known_good)
        # A change that came after the onset stays, unless it broke pods and they are known to run without it.
        may_be_a_fix = any(_overlap(change, other) for other in later) and not (
            context.is_unready(workload) and (record.healthy or change not in later)
        )
        return concern(change) and not (vouched_for or may_be_a_fix or context.evidence.own_work.holds(ref, change))

    found: list[Difference] = []
    for record in records:
        changes = changes_between(record.template, present)
        difference = Difference(workload, record, changes).only(partial(is_suspect, record))
        if difference and difference.changes not in [known.changes for known in found]:
            found.append(difference)
    return found[:MAX_RECORDS]


def _changes_after_onset(context: DiagnosisContext, workload: Json) -> list[Change]:
    """The changes from the revision that was live when the trouble began to the present one."""
    if not context.came_after_onset(edited_at(workload)):
        return []
    before = [
        revision
        for revision in revisions_of(context.view, workload)
        if not context.came_after_onset(revision.created_at)
    ]
    # A revision that is rolled out again keeps its creation time, so the numbers do not say which was live.
    live = max(before, key=lambda revision: revision.created_at, default=None)
    changes = changes_between(live.template, workload["spec"]["template"]) if live else []
    return [change for change in changes if context.came_after_onset(edited_at(workload, change.path))]


def lately_changed(context: DiagnosisContext, workload: Json, concern: Concern) -> bool:
    """Whether these fields changed recently enough to have begun the trouble, or since a healthy version.

    A difference alone shows little, since an old enough revision differs in almost anything.
    """
    fresh = not context.is_untimely(context.changed_at(workload))
    last = earlier_templates(context.evidence, workload)[:1]
    records = [each.record for each in differences(context, workload, concern)]
    return any(r.healthy or (fresh and (r in last or not context.is_untimely(r.replaced_at))) for r in records)


def template_cause(
    context: DiagnosisContext,
    workload: Json,
    summary: str,
    confidence: float,
    evidence: Iterable[object],
    concern: Concern,
    derived: Iterable[Repair] = (),
    next_step: str = "",
    is_a_guard: bool = False,
) -> Cause:
    """Builds a cause in a pod template, with repairs that revert the fields which `concern` selects.

    A recorded value is tried before one that is `derived`, unless nothing says that it ever worked. `is_a_guard` marks
    a new probe or constraint that someone wanted: it is corrected, if it can be, before it is removed.
    """
    ref, found, evidence = Ref.of(workload), differences(context, workload, concern), list(evidence)
    if not lately_changed(context, workload, concern):
        # A probe, an init container or a limit that has long been there is wanted, though an old revision lacks it.
        found = [each for each in found if not each.only_adds]
    history = found[0].told() if found else []
    named = [each.named_in([summary, *evidence]) for each in found[:1]]
    trusted = [each for each in (*named, *found[:1], *(each for each in found if each.record.healthy)) if each]
    first = [each for each in trusted if not (is_a_guard and each.only_adds)]
    repairs = [*(each.restoring() for each in first), *derived, *(each.restoring() for each in (*trusted, *found))]
    return cause(ref, summary, confidence, [*evidence, *history], repairs, next_step, [ref])


def setting_cause(
    context: DiagnosisContext,
    setting: Setting,
    summary: str,
    confidence: float,
    evidence: Iterable[object],
    corrections: Iterable[Correction],
    next_step: str = "",
    is_sound: Callable[[str], bool] = lambda value: True,
) -> Cause:
    """Builds a cause for a variable, an argument or a ConfigMap key. Recorded values must pass `is_sound`."""
    name, holder, workload = setting.name, setting.holder, context.view.objects[setting.workload]
    derived: list[Repair] = [
        (f"set {name} in {holder} to {redact(value, name)}, {why}", call_to_set(setting, value))
        for value, why in corrections
    ]
    if isinstance(setting, Argument):
        only_it = partial(_is_only_of, setting, is_sound)
        return template_cause(context, workload, summary, confidence, evidence, only_it, derived, next_step)
    if holder.kind != "ConfigMap":

        def concern(change: Change) -> bool:
            return about_variable(name)(change) and (not isinstance(change.old, str) or is_sound(change.old))

        return template_cause(context, workload, summary, confidence, evidence, concern, derived, next_step)
    evidence = list(evidence)
    said = [summary, *map(str, evidence)]
    records = [(reversions(old, setting.value, said), source) for old, source in earlier_values(context, setting)]
    recorded: list[Repair] = [
        (revert_summary(setting.key, holder, lines, source), call_to_set(setting, text))
        for texts, source in records
        for text, lines in texts
        if text is not None and is_sound(text)
    ]
    return cause(holder, summary, confidence, evidence, [*recorded, *derived], next_step, [setting.workload])


def revert_summary(key: str, configmap: Ref, lines: str, source: str) -> str:
    """The summary of a repair that reverts these lines of a ConfigMap key, or all of it if `lines` is empty."""
    if lines:
        return f"take back {lines} of {key} in {configmap}, from {source}"
    return f"return {key} in {configmap} to its value in {source}"


def earlier_values(context: DiagnosisContext, setting: Setting) -> list[tuple[str, str]]:
    """The earlier values of a ConfigMap key, each with its source."""
    objects = context.view.objects
    earlier_versions = context.earlier_versions(
        objects[setting.holder], ("data", setting.key), [objects[setting.workload]]
    )
    values = [
        (dig(earlier_version.obj, "data", setting.key), earlier_version.source) for earlier_version in earlier_versions
    ]
    return [(value, source) for value, source in values if isinstance(value, str) and value != setting.value]


def call_to_set(setting: Setting, value: str) -> ActionCall:
    """The action call that gives a setting this value, wherever the setting is kept."""
    if isinstance(setting, Argument):
        halves = zip(("command", "args"), setting.command, setting.command_with(value), strict=True)
        changed = {half: new for half, old, new in halves if new != old}
        return CommandSet.model_validate({"container": setting.container, **changed}).on(setting.holder)
    if setting.holder.kind == "ConfigMap":
        # A program reads its addresses when it starts.
        return ConfigMapFlagSet(key=setting.key, value=value, restart=True).on(setting.holder)
    return EnvSet(container=setting.container, name=setting.name, value=value).on(setting.holder)


def _is_only_of(argument: Argument, is_sound: Callable[[str], bool], change: Change) -> bool:
    """Whether a change to a command line altered only this argument. The rest of an old one may be outdated."""
    if not (about("command", "args", container=argument.container)(change) and change.old and change.new):
        return False
    differing = [(old, new) for old, new in zip_longest(change.old, change.new, fillvalue="") if old != new]
    old, new = differing[0]
    flag = new.removesuffix(argument.value)
    return len(differing) == 1 and flag != new and old.startswith(flag) and is_sound(old.removeprefix(flag))


def _is_named(change: Change, line: str) -> bool:
    if "env" not in change.path[:-1]:
        return quotes(line, change.new)
    name = change.path[change.path.index("env") + 1].removeprefix("[name=").removesuffix("]")
    value = change.new.get("value") if isinstance(change.new, dict) else change.new
    return ("_" in name and mentions(line, name)) or (isinstance(value, str) and len(value) > 5 and value in line)


def _part_of(change: Change) -> tuple[str, ...]:
    if {"volumes", "volumeMounts"} & {*change.path}:
        return ("volumes",)  # A mount is not valid without its volume.
    if change.path[3] not in ("containers", "initContainers"):
        return change.path[:4]
    return change.path[: 7 if "env" in change.path else 6]


def _is_part_of(part: tuple[str, ...], change: Change) -> bool:
    return _part_of(change) == part


def _overlap(one: Change, other: Change) -> bool:
    shared = min(len(one.path), len(other.path))
    return one.path[:shared] == other.path[:shared]


def _in_words(change: Change) -> str:
    path = [part.removeprefix("[name=").removesuffix("]") for part in change.path[3:]]
    if path[0] not in ("containers", "initContainers") or len(path) == 1:
        return f"the {' '.join(path[:2])}"
    if len(path) == 2:
        return f"the {'init ' if path[0] == 'initContainers' else ''}container {path[1]}"
    if path[2] == "env":
        return f"the variable {path[3]}" if len(path) > 3 else "the variables"
    return (
        f"the {path[4]} {path[3].removesuffix('s')}" if path[2] == "resources" and len(path) > 4 else f"the {path[2]}"
    )


def _short(change: Change) -> str:
    return change.field.removeprefix("spec.template.").removeprefix("spec.")


def _shown(value: object) -> str:
    return "absent" if value is None else json.dumps(value)[:160]
