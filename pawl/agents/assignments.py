"""Turns `field=value` into the action that sets it on an object."""

import re

from pawl.actions.registry import action_for
from pawl.domain.objects import WORKLOAD_KINDS, Json, Ref, containers_of, pod_spec_of
from pawl.domain.plans import Call

_VARIABLE = re.compile(r"[A-Z][A-Z0-9_]*")
_RESOURCE = re.compile(r"(?:^|\.)(?:(limit|request)s\.)?(cpu|memory)(?:_(limit|request))?$")

_Setter = tuple[str, Json]
"""An action's name, and its parameters."""


def call_that_sets(obj: Json, field: str, value: str, may_add: bool) -> Call | None:
    """The action that sets a field of `obj`, or None if it has no such field.

    `field` is a name or a path. With `may_add`, it can be a variable or key that `obj` does not have yet.
    Raises UsageError if the field exists and the value is invalid for it.
    """
    if obj["kind"] in WORKLOAD_KINDS:
        setter = _on_workload(obj, field, value, may_add)
    elif obj["kind"] == "Service":
        setter = _on_service(obj, field, value)
    else:
        key = field.removeprefix("data.")
        known = obj["kind"] == "ConfigMap" and (may_add or key in obj.get("data", {}))
        setter = ("k8s.configmap_flag_set", {"key": key, "value": value}) if known else None
    if setter is None:
        return None
    return action_for(Call(action=setter[0], target=Ref.of(obj), params=setter[1])).on(Ref.of(obj))


def _on_workload(workload: Json, field: str, value: str, may_add: bool) -> _Setter | None:
    spec, leaf, variable = pod_spec_of(workload), field.rpartition(".")[2], field.rpartition("env.")[2]
    holders = [c["name"] for c in containers_of(spec) if any(each["name"] == variable for each in c.get("env", []))]
    several = len(containers_of(spec)) > 1
    container = {"container": next(iter(holders), spec["containers"][0]["name"])} if several else {}
    if holders or (may_add and (variable != field or _VARIABLE.fullmatch(field))):
        return "k8s.env_set", {"name": variable, "value": value, **container}
    if resource := _RESOURCE.search(field):
        return "k8s.resources_set", {f"{resource[2]}_{resource[1] or resource[3] or 'limit'}": value, **container}
    setters: dict[str, _Setter] = {
        "replicas": ("k8s.scale", {"replicas": value}),
        "image": ("k8s.image_set", {"image": value, **container}),
        "dnsPolicy": ("k8s.dns_set", {"policy": value}),
        "revision": ("k8s.rollout_undo", {"revision": value}),
    }
    return setters.get(leaf)


def _on_service(service: Json, field: str, value: str) -> _Setter | None:
    selector, leaf = service["spec"].get("selector", {}), field.rpartition(".")[2]
    label, number = field.rpartition("selector.")[2], int(value) if value.isdecimal() and len(value) < 6 else value
    if label != field or label in selector:
        return "k8s.service_selector_set", {"selector": {**selector, label: value}}
    if leaf in ("targetPort", "target_port"):
        return "k8s.service_port_set", {"target_port": number}
    return ("k8s.service_port_set", {"new_port": number}) if leaf == "port" else None
