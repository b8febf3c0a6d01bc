"""The result of one check."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

MOST_NAMED = 5


class Status(StrEnum):
    OK = "ok"
    WARNING = "warning"
    """Pawl works, with less than it could."""
    FAILED = "failed"
    UNCHECKED = "unchecked"
    """It may or may not work."""
    OFF = "off"
    """It is optional, and not configured."""


@dataclass(frozen=True)
class Check:
    """The result of one of the doctor's checks."""

    name: str
    status: Status
    detail: str
    fix: str = ""
    commands: tuple[str, ...] = ()
    """Shell commands that carry the fix out. Pawl never runs them."""


def count_by_status(checks: Sequence[Check]) -> dict[Status, int]:
    return {status: sum(check.status is status for check in checks) for status in Status}


def some_of(names: Sequence[str]) -> str:
    return ", ".join(names[:MOST_NAMED]) + (f" and {len(names) - MOST_NAMED} more" if names[MOST_NAMED:] else "")
