"""The suite's problems, the faulty ones first."""

from pawl.drills.kinds import batch, custom_resources, references, routing, running_pods

_MODULES = (running_pods, batch, custom_resources, routing, references)
KINDS = tuple(sorted((p for module in _MODULES for p in module.PROBLEMS), key=lambda p: not p.group.faulty))
