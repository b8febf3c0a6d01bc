"""Every action that Pawl knows. Adding one takes one file in `pawl.actions.k8s`."""

import importlib
import pkgutil
from functools import cache

from pydantic import ValidationError

from pawl.actions import k8s
from pawl.actions.action import Action
from pawl.config import explain
from pawl.domain.errors import UsageError
from pawl.domain.plans import Call


@cache
def registry() -> dict[str, type[Action]]:
    modules = [importlib.import_module(f"{k8s.__name__}.{found.name}") for found in pkgutil.iter_modules(k8s.__path__)]
    classes = [item for module in modules for item in vars(module).values() if isinstance(item, type)]
    actions = [cls for cls in classes if issubclass(cls, Action) and "action" in vars(cls)]
    return {cls.action: cls for cls in sorted(actions, key=lambda cls: cls.action)}


def action_for(call: Call) -> Action:
    """Checks the call's name, target and parameters."""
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
