"""The suite's problems, the faulty ones first."""

from pawl.drills.kinds import batch, custom_resources, nodes, references, routing, running_pods, settings

_MODULES = (running_pods, batch, custom_resources, routing, references, settings, nodes)
KINDS = tuple(sorted((p for module in _MODULES for p in module.PROBLEMS), key=lambda p: not p.group.faulty))
