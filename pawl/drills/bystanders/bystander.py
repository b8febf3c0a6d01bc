"""What every bystander is given, and what it must be able to do."""

import threading
from abc import ABC, abstractmethod
from dataclasses import dataclass
from random import Random

from pawl.drills.lab import Lab

LABEL = "pawl/bystander"
"""The label on every object and pod that a bystander makes. Its value is the bystander's name."""


@dataclass(frozen=True)
class Bystander(ABC):
    """One kind of harmless activity. The supervisor starts it, and then calls `step` after each `pause`."""

    name: str
    lab: Lab
    namespace: str
    random: Random
    stopping: threading.Event

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def pause(self) -> float:
        """The seconds until the next step."""

    @abstractmethod
    def step(self) -> None: ...

    @abstractmethod
    def stop(self) -> None:
        """Take back all that `start` and `step` did, however far they got."""
