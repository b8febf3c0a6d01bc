"""The interface of a provider, which runs the lab's node: kind, or native processes."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from pawl.domain.objects import Json

Progress = Callable[[str], None]

CONFIG = Path(__file__).parent / "config"


class Ports(NamedTuple):
    api: int
    prometheus: int
    alertmanager: int


NODE_PORTS = Ports(api=6443, prometheus=9090, alertmanager=9093)


class Provider(ABC):
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        # Resources outside the directory are named after it, so labs of different Pawl homes never collide.
        self.lab_name = "pawl-" + hashlib.sha256(bytes(directory.resolve())).hexdigest()[:8]

    @abstractmethod
    def obstacle(self) -> str | None:
        """Why this provider cannot run here, if it cannot."""

    @abstractmethod
    def downloads(self) -> list[Callable[[], object]]:
        """Independent jobs that fill the cache with what `start` needs."""

    @abstractmethod
    def start(self, images: Sequence[Path], kubelet: Json) -> tuple[str, Ports]:
        """Start a node holding `images`. Return an administrator's kubeconfig, and NODE_PORTS' ports on loopback."""

    @abstractmethod
    def load(self, archive: Path) -> None:
        """Add the images in `archive`, which lies in the cache, to the running node."""

    @abstractmethod
    def alive(self) -> bool: ...

    @abstractmethod
    def stop(self, progress: Progress) -> None:
        """Remove all that `start` made outside the directory, however far it got."""

    @abstractmethod
    def pause_commands(self) -> tuple[list[str], list[str]]:
        """The commands that take all CPU from the node's processes, and that give it back."""

    @abstractmethod
    def audit_log(self) -> str: ...
