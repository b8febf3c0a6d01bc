"""What an incident looked like, kept so that it can be drawn after the cluster has moved on."""

from datetime import datetime

from pawl.domain.objects import Ref, Value


class SeveritySample(Value):
    at: datetime
    severity: float | None
    """None where it could not be measured."""


class DependencyGraph(Value):
    """The objects around an incident, and their dependencies, as the console draws them."""

    nodes: list[Ref] = []
    edges: list[tuple[Ref, Ref]] = []
    """Each goes from an object to one that it depends on."""
    ailing: list[Ref] = []
    causes: list[Ref] = []
    """Likeliest first."""
    left_out: int = 0
    """How many objects were too far from the unhealthy ones to be drawn."""
