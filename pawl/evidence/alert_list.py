"""The active alerts, from whichever route a Prometheus-like server offers, and from further rulers such as Grafana."""

from collections.abc import Callable
from dataclasses import dataclass, field

from pawl.domain.errors import TelemetryError
from pawl.domain.objects import Json
from pawl.tools.prometheus import Prometheus
from pawl.tools.telemetry_client import TelemetryStatusError

NOT_SERVED = frozenset({400, 401, 403, 404, 405, 501})
"""How a server, or a gateway before it, says that it has no such route. Any other failure is an outage."""
FIRING = ("firing", "Alerting")
"""Prometheus's word and Grafana's. Grafana's `Alerting (NoData)` and `Alerting (Error)` measure nothing."""
ENDED = ("inactive", "Normal")


@dataclass(frozen=True)
class ActiveAlerts:
    alerts: list[Json] = field(default_factory=list)
    """The firing alerts and the pending ones."""
    notes: list[str] = field(default_factory=list)
    unanswered: dict[str, str] = field(default_factory=dict)
    """Why each further ruler that could not be read was not, by its address."""


def is_firing(alert: Json) -> bool:
    return alert.get("state", "firing") in FIRING


class AlertList:
    def __init__(self, prometheus: Prometheus) -> None:
        self._prometheus = prometheus
        self._served: set[str] = set()

    def rule_groups(self) -> list[Json]:
        return self._if_served("rules", self._prometheus.rule_groups) or []

    def read(self, has_rules: bool) -> ActiveAlerts:
        """`has_rules` is whether the server lists any alerting rule."""
        alerts, notes, unanswered = self._if_served("alerts", self._prometheus.alerts), [], {}
        if alerts is None and has_rules:
            alerts = _alerts_in(self.rule_groups())
        elif not (alerts or has_rules):
            if alerts is None:
                notes.append(
                    f"Prometheus at {self._prometheus.address} does not serve /api/v1/alerts, so the only alerts "
                    "that Pawl sees there are those recorded in the series ALERTS"
                )
            # A store whose rules are evaluated elsewhere may also answer with two empty lists.
            alerts = [_as_an_alert(series.labels) for series in self._prometheus.query("ALERTS")]
        found = list(alerts or [])
        for ruler in self._prometheus.rulers:
            try:
                found += ruler.alerts()
            except TelemetryError as error:
                unanswered[ruler.address] = str(error)
        active = [a for a in found if "alertname" in a["labels"] and not a.get("state", "").startswith(ENDED)]
        return ActiveAlerts(active, notes, unanswered)

    def _if_served(self, route: str, read: Callable[[], list[Json]]) -> list[Json] | None:
        """None if the server has no such route. One that has answered before is having an outage, and that raises."""
        try:
            answer = read()
        except TelemetryStatusError as error:
            if error.status not in NOT_SERVED or route in self._served:
                raise
            return None
        self._served.add(route)
        return answer


def _alerts_in(rule_groups: list[Json]) -> list[Json]:
    return [alert for group in rule_groups for rule in group["rules"] for alert in rule.get("alerts") or []]


def _as_an_alert(series: dict[str, str]) -> Json:
    labels = {name: value for name, value in series.items() if name not in ("__name__", "alertstate")}
    return {"labels": labels, "state": series.get("alertstate", "firing")}
