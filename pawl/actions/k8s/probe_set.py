from typing import Literal

from pawl.actions.action import Structured, assign
from pawl.actions.rollouts import ContainerAction, container_paths
from pawl.domain.objects import Json


class ProbeSet(ContainerAction):
    """Replace one of a container's probes. null removes it."""

    action = "k8s.probe_set"
    paths = container_paths("readinessProbe", "livenessProbe", "startupProbe")

    probe: Literal["readiness", "liveness", "startup"]
    spec: Structured[Json | None]

    def edit_container(self, container: Json) -> None:
        assign(container, {f"{self.probe}Probe": self.spec or None})
