"""Alerts as Alertmanager and Grafana send them."""

from datetime import datetime
from enum import StrEnum

from pawl.domain.objects import Value

DRILL_LABEL = "drill"
NO_INCIDENTS = frozenset(
    {"Watchdog", "DeadMansSwitch", "InfoInhibitor", "TestAlert", "DatasourceNoData", "DatasourceError"}
)
"""These tell of the monitoring itself."""
INFORMATIONAL = frozenset({"none", "info", "information", "informational"})
_FNV_OFFSET, _FNV_PRIME = 0xCBF29CE484222325, 0x100000001B3


class AlertState(StrEnum):
    RECEIVED = "received"
    QUEUED = "queued"
    ATTACHED = "attached"
    DUPLICATE = "duplicate"
    UNCONFIRMED = "unconfirmed"
    IGNORED = "ignored"


class Alert(Value):
    status: str
    labels: dict[str, str]
    annotations: dict[str, str] = {}
    starts_at: datetime

    @property
    def name(self) -> str:
        return self.labels.get("alertname", "an alert with no name")

    @property
    def claims_a_drill(self) -> bool:
        return self.labels.get(DRILL_LABEL) == "true"


def fingerprint_of(labels: dict[str, str]) -> str:
    """As Alertmanager computes it, but without a drill's label, so that a drill has the real alert's fingerprint."""
    value = _FNV_OFFSET
    for name, text in sorted(labels.items()):
        if (name, text) != (DRILL_LABEL, "true"):
            for byte in b"%s\xff%s\xff" % (name.encode(), text.encode()):
                value = (value ^ byte) * _FNV_PRIME & 0xFFFFFFFFFFFFFFFF
    return f"{value:016x}"


def calls_for_action(name: str, labels: dict[str, str]) -> bool:
    return name not in NO_INCIDENTS and labels.get("severity", "").lower() not in INFORMATIONAL
