"""The list of every action that Pawl knows, and look-up by name."""

from functools import cache

from pydantic import ValidationError

from pawl.actions.action import ANY_KIND, BaseAction
from pawl.actions.k8s.cluster_objects import Uncordon, VolumeRelease
from pawl.actions.k8s.configmaps import ConfigMapEdit, ConfigMapFlagSet
from pawl.actions.k8s.jobs import JobRerun
from pawl.actions.k8s.missing_objects import Create, Expose, Recreate
from pawl.actions.k8s.patch import Patch
from pawl.actions.k8s.pod_template import (
    CommandSet,
    DnsSet,
    DropPrivileges,
    EnvSet,
    ImageSet,
    InjectionSet,
    ProbeSet,
    ResourcesSet,
    SchedulingSet,
    SourceSet,
)
from pawl.actions.k8s.runbook import Runbook
from pawl.actions.k8s.services import ServicePortSet, ServiceSelectorSet
from pawl.actions.k8s.workloads import Evict, Restart, RolloutUndo, Scale, TemplateRestore
from pawl.config import explain
from pawl.domain.diff import Change
from pawl.domain.errors import RefusedError, UsageError
from pawl.domain.field_paths import parse_path
from pawl.domain.plans import ActionCall

ACTIONS: tuple[type[BaseAction], ...] = (
    CommandSet,
    ConfigMapEdit,
    ConfigMapFlagSet,
    Create,
    DnsSet,
    DropPrivileges,
    EnvSet,
    Evict,
    Expose,
    ImageSet,
    InjectionSet,
    JobRerun,
    Patch,
    ProbeSet,
    Recreate,
    ResourcesSet,
    Restart,
    RolloutUndo,
    Runbook,
    Scale,
    SchedulingSet,
    ServicePortSet,
    ServiceSelectorSet,
    SourceSet,
    TemplateRestore,
    Uncordon,
    VolumeRelease,
)
"""Sorted by action name. The model's prompts list them in this order, and a fork's receipt hashes it."""


@cache
def registry() -> dict[str, type[BaseAction]]:
    return {cls.action: cls for cls in ACTIONS}


def action_named(name: str) -> type[BaseAction]:
    if name not in registry():
        raise UsageError(f"there is no action {name[:80]!r}: `pawl actions` lists them")
    return registry()[name]


def action_for(call: ActionCall) -> BaseAction:
    """The action that a call describes, after checking its name, target and parameters."""
    cls = action_named(call.action)
    if call.target.group_kind == "Secret":
        raise RefusedError(f"this change is forbidden: {call.target} holds credentials")
    if not {ANY_KIND, call.target.group_kind} & {*cls.kinds}:
        raise UsageError(f"{call.action} works on {', '.join(cls.kinds)}, not on {call.target.group_kind}")
    try:
        return cls.model_validate(call.params)
    except ValidationError as error:
        takes = ", ".join(cls.model_fields) or "no parameters"
        raise UsageError(f"{call.action}: {explain(error)} (it takes {takes})") from error


def presets_for(call: ActionCall) -> list[str]:
    """The named actions whose work a `k8s.patch` or a `k8s.create` would do, wholly or in part."""
    on_its_kind = [cls for cls in ACTIONS if call.target.group_kind in cls.kinds]
    if call.action == Create.action:
        return [cls.action for cls in on_its_kind if cls in (Expose, Recreate)]
    if call.action != Patch.action:
        return []
    fields = [Change(path=parse_path(edit["path"])) for edit in call.params["edits"]]
    on_its_kind += [Scale] if call.target.group_kind == "HorizontalPodAutoscaler" else []
    return [cls.action for cls in on_its_kind if any(each.overlaps(cls.paths or ()) for each in fields)]
