"""What can be done, kept apart from whether this deployment may do it."""

from pawl.actions.registry import registry
from pawl.domain.objects import Json
from pawl.service.options import Options


def list_actions(options: Options) -> Json:
    writes = options.load_config().writes
    actions = [
        {
            "name": name,
            "summary": " ".join((action.__doc__ or "").split()),
            "kinds": list(action.kinds),
            "parameters": list(action.model_fields),
            "reversible": action.reversible,
            "requires_approval": action.requires_approval,
            "executable": action.executable,
            "has_dry_run": action.has_dry_run,
        }
        for name, action in registry().items()
    ]
    return {"actions": actions, "writes_allowed": writes.enabled, "writable_namespaces": writes.namespaces}
