"""Turns a field's new value into a repair."""

from collections.abc import Sequence
from typing import Any

from pawl.agents.analysers.presets import preset_for
from pawl.agents.analysers.reverts import editing
from pawl.agents.candidates import Repair
from pawl.agents.context import DiagnosisContext
from pawl.domain.diff import Change, Path, apply, read
from pawl.domain.objects import Json, Ref
from pawl.domain.plans import ActionCall
from pawl.evidence.container_settings import Setting
from pawl.evidence.history import is_a_repair
from pawl.evidence.reference_fields import CONTAINERS, values_at
from pawl.evidence.references import pod_spec_in


def containers_in(obj: Json) -> list[tuple[Path, Json]]:
    """The containers of an object of any kind, each with its path."""
    path, spec = pod_spec_in(obj)
    return values_at(spec, CONTAINERS, path)


def rewriting(context: DiagnosisContext, held: Setting, value: str, summary: str) -> list[Repair]:
    """The repair that gives a variable or a file another text, wherever it is kept."""
    if held.holder != held.workload:
        return setting(context, held.holder, ("data", held.key), value, summary)
    paths = {container["name"]: path for path, container in containers_in(context.view.objects[held.holder])}
    if held.container not in paths:  # It was injected.
        return []
    return setting(context, held.holder, (*paths[held.container], "env", f"[name={held.key}]", "value"), value, summary)


def adding_variable(context: DiagnosisContext, ref: Ref, container: Path, name: str, value: str) -> list[Repair]:
    """The repair that gives the container at that path a further variable."""
    variables = [*(read(context.view.objects[ref], (*container, "env")) or []), {"name": name, "value": value}]
    return setting(context, ref, (*container, "env"), variables, f"set {name} to {value} in {ref}")


def setting(context: DiagnosisContext, ref: Ref, path: Path, value: Any, summary: str) -> list[Repair]:
    """The repair that gives one field a value, or removes it if that is None."""
    old = read(context.view.objects.get(ref, {}), path)
    return changing(context, ref, [Change(path=path, old=old, new=value)], summary) if old != value else []


def renaming(context: DiagnosisContext, ref: Ref, path: Path, key: str, summary: str) -> list[Repair]:
    """The repair that moves the value at `path` to another key of the same map."""
    value = read(context.view.objects[ref], path)
    return changing(context, ref, [Change(path=path, old=value), Change(path=(*path[:-1], key), new=value)], summary)


def changing(context: DiagnosisContext, ref: Ref, changes: Sequence[Change], summary: str) -> list[Repair]:
    """The repair that makes these changes. There is none for a field that Pawl itself has set, or a pod alone has."""
    obj = context.view.objects.get(ref)
    if obj is None or any(is_a_repair(obj, change.path) for change in changes):
        return []
    try:
        after = apply(obj, changes)
    except LookupError:
        return []
    preset = preset_for(after, changes[0]) if len(changes) == 1 else None
    # A program reads its settings when it starts.
    has_readers = ref.group_kind == "ConfigMap" and context.evidence.dependencies.consumers_of(ref.name)
    for repair in editing(context, obj, changes, summary):
        call, *reruns = repair[1:]
        first = preset.on(ref) if preset else call
        restarting = first.model_copy(update={"params": {**first.params, "restart": True}})
        calls: list[ActionCall] = [restarting if has_readers else first, *reruns]
        return [(repair[0], *calls)]
    return []
