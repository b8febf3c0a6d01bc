"""Finds the named action that makes a change. Grants and `action:` rules go by those names."""

from typing import Any

from pawl.actions.action import BaseAction
from pawl.actions.k8s.configmaps import ConfigMapFlagSet
from pawl.actions.k8s.pod_template import (
    INJECTION_FIELDS,
    CommandSet,
    DnsSet,
    EnvSet,
    ImageSet,
    InjectionSet,
    ProbeSet,
    ResourcesSet,
    SchedulingSet,
)
from pawl.actions.k8s.services import ServicePortSet, ServiceSelectorSet
from pawl.domain.diff import Change, Path, is_file, read
from pawl.domain.objects import WORKLOAD_KINDS, Json, Ref
from pawl.evidence.networking import PROBES


def preset_for(after: Json, change: Change) -> BaseAction | None:
    """`after` is the object with the change made."""
    kind, path, new = Ref.of(after).group_kind, change.path, change.new
    match ("workload" if kind in WORKLOAD_KINDS else kind, *path):
        case ("ConfigMap", "data", key) if not is_file(new):
            return ConfigMapFlagSet(key=key, value=new)
        case ("Service", "spec", "selector", *_) if after["spec"].get("selector"):
            return ServiceSelectorSet(selector=after["spec"]["selector"])
        case ("Service", *_, "port"):
            return ServicePortSet(port=change.old, new_port=new)
        case ("Service", *_, "targetPort"):
            port = read(after, path[:-1])
            return ServicePortSet(port=port.get("name") or port["port"], target_port=new or port["port"])
        case ("workload", "spec", "template", "spec", "containers" | "initContainers", _, *_):
            return _container_preset(read(after, path[:5]), path[5:], new)
        case ("workload", "spec", "template", "spec", field) if field in _POD_PRESETS:
            action, parameter = _POD_PRESETS[field]
            return action.model_validate({parameter: new})
    return None


_POD_PRESETS: dict[str, tuple[type[BaseAction], str]] = {
    "nodeSelector": (SchedulingSet, "node_selector"),
    "affinity": (SchedulingSet, "affinity"),
    "dnsPolicy": (DnsSet, "policy"),
    **{field: (InjectionSet, parameter) for parameter, field in INJECTION_FIELDS.items()},
}


def _container_preset(container: Json, path: Path, new: Any) -> BaseAction | None:
    named = {"container": container["name"]}
    match path:
        case ("image",):
            return ImageSet(**named, image=new)
        case ("env", variable, "value"):
            return EnvSet(**named, name=variable.removeprefix("[name=").removesuffix("]"), value=new)
        case ("command" | "args" as field, *_):
            return CommandSet.model_validate({**named, field: container[field]})
        case ("resources", bound, resource):
            return ResourcesSet.model_validate({**named, f"{resource}_{bound.removesuffix('s')}": new})
        case (probe, *_) if probe in PROBES:
            return ProbeSet.model_validate({**named, "probe": probe.removesuffix("Probe"), "spec": container[probe]})
    return None
