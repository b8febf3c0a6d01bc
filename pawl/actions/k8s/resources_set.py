from typing import Annotated

from pydantic import Field

from pawl.actions.action import assign
from pawl.actions.rollouts import ContainerAction, container_paths
from pawl.domain.objects import Json

Quantity = Annotated[str, Field(pattern=r"^(\d+(\.\d+)?(m|k|[MGTPE]|[KMGTPE]i|[eE]\d+)?|none)$")]


class ResourcesSet(ContainerAction):
    """Set a container's requests and limits. `none` removes one."""

    action = "k8s.resources_set"
    paths = container_paths("resources")

    cpu_request: Quantity | None = None
    cpu_limit: Quantity | None = None
    memory_request: Quantity | None = None
    memory_limit: Quantity | None = None

    def edit_container(self, container: Json) -> None:
        resources = container.setdefault("resources", {})
        for field, quantity in self.model_dump(exclude_none=True, exclude={"container"}).items():
            resource, bound = field.split("_")
            amounts = resources.get(f"{bound}s", {})
            assign(amounts, {resource: None if quantity == "none" else quantity})
            assign(resources, {f"{bound}s": amounts or None})
