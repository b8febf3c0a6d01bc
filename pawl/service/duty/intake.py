"""Stores alerts, and nothing more, so that the sender has its answer at once."""

from collections.abc import Sequence

from pawl.domain.alerts import Alert
from pawl.service.duty.station import Station


def take_alerts(station: Station, alerts: Sequence[Alert], sender: str) -> int:
    """Stores alerts for triage, and returns how many were new.

    It does nothing more, so the sender gets its answer at once. Once it has returned, no crash can lose them.
    """
    return station.front.alerts.store(station.cluster, alerts, sender, station.settings.max_backlog)
