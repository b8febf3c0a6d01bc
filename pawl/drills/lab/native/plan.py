"""What the provider tells the node."""

from pathlib import Path

from pydantic import BaseModel

from pawl.domain.objects import Json

NODE_NAME = "pawl-lab"
NODE_IP = "10.243.0.1"
POD_NETWORK = "10.244.0.0/16"
SERVICE_NETWORK = "10.96.0.0/16"


class Plan(BaseModel, frozen=True):
    """The settings that the provider passes to the node's first process, as JSON on its command line."""

    directory: Path
    cache: Path
    cni_plugins: Path
    images: list[Path]
    kubelet: Json
    hierarchies: list[str]
    listeners: dict[int, int]  # A port on the node, and the inherited socket that publishes it.

    @property
    def links(self) -> Path:
        return self.directory / "bin"

    @property
    def pki(self) -> Path:
        return self.directory / "pki"

    @property
    def started(self) -> Path:
        return self.directory / "started"

    def kubeconfig(self, identity: str) -> Path:
        return self.pki / f"{identity}.conf"

    def log(self, program: str) -> Path:
        return self.directory / "logs" / f"{program}.log"
