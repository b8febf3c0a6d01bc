from pydantic import Field

from pawl.actions.rollouts import ContainerAction, container_paths
from pawl.domain.objects import Json

REFERENCE = r"^[a-zA-Z0-9][-a-zA-Z0-9_./:@]*$"


class ImageSet(ContainerAction):
    """Set a container's image."""

    action = "k8s.image_set"
    paths = container_paths("image")

    image: str = Field(pattern=REFERENCE, max_length=512)

    def edit_container(self, container: Json) -> None:
        container["image"] = self.image
