"""Lists every action, and separately whether this deployment may write."""

from pawl.actions.registry import registry
from pawl.domain.objects import Value
from pawl.service.options import Options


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
