"""What a run tells whoever is watching it."""

from collections.abc import Callable
from dataclasses import dataclass

from pawl.domain.plans import Cause, Preview


@dataclass(frozen=True)
class Event:
    stage: str
    text: str
    cause: Cause | None = None
    preview: Preview | None = None
    routine: bool = False
    """One of a series of measurements. A display may show only the latest."""


Listener = Callable[[Event], None]


def unheard(event: Event) -> None:
    """The listener of a run that nobody watches."""
