"""Lists the actions, with where this deployment may write, and parses one that a person typed."""

import json

from pawl.actions.registry import action_for, registry
from pawl.domain.errors import RefusedError, UsageError
from pawl.domain.objects import Json, Ref, Value
from pawl.domain.plans import ActionCall, Plan
from pawl.domain.redaction import MASK, redact
from pawl.service.options import Options
from pawl.tools.kube.resources import checked_name, is_namespaced, kind_named


class ActionView(Value):
    """One action of the registry."""

    name: str
    summary: str
    kinds: list[str]
    parameters: list[str]
    reversible: bool
    requires_approval: bool
    executable: bool
    has_dry_run: bool


class CatalogView(Value):
    """Every action, and where this deployment may write."""

    actions: list[ActionView]
    writes_allowed: bool
    writable_namespaces: list[str] | None


def list_actions(options: Options) -> CatalogView:
    writes = options.load_config().writes
    actions = [
        ActionView(
            name=name,
            summary=" ".join((action.__doc__ or "").split()),
            kinds=list(action.kinds),
            parameters=list(action.model_fields),
            reversible=action.reversible,
            requires_approval=action.requires_approval,
            executable=action.executable,
            has_dry_run=action.has_dry_run,
        )
        for name, action in registry().items()
    ]
    return CatalogView(actions=actions, writes_allowed=writes.enabled, writable_namespaces=writes.namespaces)


def parse_ref(target: str, namespace: str) -> Ref:
    """Parses KIND/NAME."""
    word, slash, name = target.partition("/")
    if not slash:
        raise UsageError(f"give the target as KIND/NAME, such as deployment/web, not {target[:80]!r}")
    kind = kind_named(word)
    return Ref(kind=kind, namespace=namespace if is_namespaced(kind) else "", name=checked_name(name))


def manual_plan(action: str, target: str, namespace: str, params: Json) -> Plan:
    """A plan of one action, with a summary that holds no credential."""
    if MASK in json.dumps(params):
        raise RefusedError(f"a value holds {MASK}, and would overwrite a credential: change only the part at fault")
    ref = parse_ref(target, namespace)
    call = action_for(ActionCall(action=action, target=ref, params=params)).on(ref)
    # Only the cluster can say whether a ConfigMap's value is a credential, so it is left to the diff.
    left_out = ("value", "old", "new") if ref.kind == "ConfigMap" else ()
    settings = "".join(f" {key}={value}" for key, value in redact(call.params).items() if key not in left_out)
    return Plan(calls=[call], summary=f"{action} {ref}{settings}"[:200])


def parse_parameters(settings: list[str]) -> dict[str, str]:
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
