"""What a run tells whoever is watching it."""

from collections.abc import Callable
from dataclasses import dataclass

from pawl.domain.plans import Cause, Preview


@dataclass(frozen=True)
class Event:
    """One line of a run's progress, for whoever is watching it."""

    stage: str
    text: str
    cause: Cause | None = None
    preview: Preview | None = None
    routine: bool = False
    """True for one of a series of measurements. A display may show only the latest."""


Listener = Callable[[Event], None]


def unheard(event: Event) -> None:
    """The listener for a run that nobody watches."""
