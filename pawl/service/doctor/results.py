"""The result of one check of `pawl doctor`."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum


class CheckStatus(StrEnum):
    OK = "ok"
    WARNING = "warning"
    """Pawl works, with less than it could."""
    FAILED = "failed"
    UNCHECKED = "unchecked"
    """It may or may not work."""
    OFF = "off"
    """It is optional, and not configured."""


@dataclass(frozen=True)
class DoctorCheck:
    """The result of one of the doctor's checks."""

    name: str
    status: CheckStatus
    detail: str
    fix: str = ""
    commands: tuple[str, ...] = ()
    """Shell commands that carry the fix out. Pawl never runs them."""


def count_by_status(checks: Sequence[DoctorCheck]) -> dict[CheckStatus, int]:
    return {status: sum(check.status is status for check in checks) for status in CheckStatus}
