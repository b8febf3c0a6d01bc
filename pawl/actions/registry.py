"""The list of every action that Pawl knows, and look-up by name."""

from functools import cache

from pydantic import ValidationError

from pawl.actions.action import Action
from pawl.actions.k8s.command_set import CommandSet
from pawl.actions.k8s.configmap_edit import ConfigMapEdit
from pawl.actions.k8s.configmap_flag_set import ConfigMapFlagSet
from pawl.actions.k8s.dns_set import DnsSet
from pawl.actions.k8s.drop_privileges import DropPrivileges
from pawl.actions.k8s.env_set import EnvSet
from pawl.actions.k8s.evict import Evict
from pawl.actions.k8s.expose import Expose
from pawl.actions.k8s.image_set import ImageSet
from pawl.actions.k8s.injection_set import InjectionSet
from pawl.actions.k8s.probe_set import ProbeSet
from pawl.actions.k8s.recreate import Recreate
from pawl.actions.k8s.resources_set import ResourcesSet
from pawl.actions.k8s.restart import Restart
from pawl.actions.k8s.rollout_undo import RolloutUndo
from pawl.actions.k8s.runbook import Runbook
from pawl.actions.k8s.scale import Scale
from pawl.actions.k8s.scheduling_set import SchedulingSet
from pawl.actions.k8s.service_port_set import ServicePortSet
from pawl.actions.k8s.service_selector_set import ServiceSelectorSet
from pawl.actions.k8s.source_set import SourceSet
from pawl.actions.k8s.template_restore import TemplateRestore
from pawl.actions.k8s.uncordon import Uncordon
from pawl.actions.k8s.volume_release import VolumeRelease
from pawl.config import explain
from pawl.domain.errors import UsageError
from pawl.domain.plans import Call

ACTIONS: tuple[type[Action], ...] = (
    CommandSet,
    ConfigMapEdit,
    ConfigMapFlagSet,
    DnsSet,
    DropPrivileges,
    EnvSet,
    Evict,
    Expose,
    ImageSet,
    InjectionSet,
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
def registry() -> dict[str, type[Action]]:
    return {cls.action: cls for cls in ACTIONS}


def action_for(call: Call) -> Action:
    """The action that a call describes, after checking its name, target and parameters."""
    if call.action not in registry():
        raise UsageError(f"there is no action {call.action[:80]!r}: `pawl actions` lists them")
    cls = registry()[call.action]
    if call.target.kind not in cls.kinds:
        raise UsageError(f"{call.action} works on {', '.join(cls.kinds)}, not on {call.target.kind}")
    try:
        return cls.model_validate(call.params)
    except ValidationError as error:
        takes = ", ".join(cls.model_fields) or "no parameters"
        raise UsageError(f"{call.action}: {explain(error)} (it takes {takes})") from error
