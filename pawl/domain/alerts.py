"""Alerts as Alertmanager and Grafana send them."""

from datetime import datetime
from enum import StrEnum

from pawl.domain.objects import Value

DRILL_LABEL = "drill"
META_ALERTS = frozenset(
    {"Watchdog", "DeadMansSwitch", "InfoInhibitor", "TestAlert", "DatasourceNoData", "DatasourceError"}
)
"""Alerts about the monitoring itself. They open no incident."""
INFORMATIONAL = frozenset({"none", "info", "information", "informational"})
OWN_NAMESPACE_LABELS = ("exported_namespace", "k8s_namespace_name", "namespace", "kubernetes_namespace")
"""In order of trust. Beside either of the first two, `namespace` is the exporter's."""
DESTINATION_NAMESPACE_LABELS = (
    "destination_workload_namespace",
    "destination_service_namespace",
    "destination_namespace",
    "dst_namespace",
)
"""Where a service mesh says that a request went."""
NAMESPACE_LABELS = (*DESTINATION_NAMESPACE_LABELS, *OWN_NAMESPACE_LABELS, "k8s.namespace.name")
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
    def has_drill_label(self) -> bool:
        return self.labels.get(DRILL_LABEL) == "true"


def fingerprint_of(labels: dict[str, str]) -> str:
    """Alertmanager's fingerprint, computed without the drill label, so that a drill's equals the real alert's."""
    value = _FNV_OFFSET
    for name, text in sorted(labels.items()):
        if (name, text) != (DRILL_LABEL, "true"):
            for byte in b"%s\xff%s\xff" % (name.encode(), text.encode()):
                value = (value ^ byte) * _FNV_PRIME & 0xFFFFFFFFFFFFFFFF
    return f"{value:016x}"


def is_actionable(name: str, labels: dict[str, str]) -> bool:
    """False for informational alerts, and for those about the monitoring itself."""
    return name not in META_ALERTS and labels.get("severity", "").lower() not in INFORMATIONAL
