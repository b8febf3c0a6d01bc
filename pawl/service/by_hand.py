"""Parses an action that a person typed."""

import json

from pawl.actions.registry import action_for
from pawl.domain.errors import RefusedError, UsageError
from pawl.domain.objects import Json, Ref
from pawl.domain.plans import Call, Plan
from pawl.domain.redaction import MASK, redact
from pawl.tools.resources import checked_name, is_namespaced, kind_named


def ref_by_hand(target: str, namespace: str) -> Ref:
    """Parses KIND/NAME."""
    word, slash, name = target.partition("/")
    if not slash:
        raise UsageError(f"give the target as KIND/NAME, such as deployment/web, not {target[:80]!r}")
    kind = kind_named(word)
    return Ref(kind=kind, namespace=namespace if is_namespaced(kind) else "", name=checked_name(name))


def plan_by_hand(action: str, target: str, namespace: str, params: Json) -> Plan:
    """A plan of one action, with a summary that holds no credential."""
    if MASK in json.dumps(params):
        raise RefusedError(f"a value holds {MASK}, and would overwrite a credential: change only the part at fault")
    ref = ref_by_hand(target, namespace)
    call = action_for(Call(action=action, target=ref, params=params)).on(ref)
    # Only the cluster can say whether a ConfigMap's value is a credential, so it is left to the diff.
    left_out = ("value", "old", "new") if ref.kind == "ConfigMap" else ()
    settings = "".join(f" {key}={value}" for key, value in redact(call.params).items() if key not in left_out)
    return Plan(calls=[call], summary=f"{action} {ref}{settings}"[:200])


def parameters_by_hand(settings: list[str]) -> dict[str, str]:
    """Parses KEY=VALUE arguments."""
    parameters: dict[str, str] = {}
    for setting in settings:
        key, equals, value = setting.partition("=")
        if not equals:
            raise UsageError(f"a parameter is KEY=VALUE, not {setting[:80]!r}")
        if key in parameters:
            raise UsageError(f"the parameter {key} is given twice")
        parameters[key] = value
    return parameters
