"""Reads the alerts that were stored: whom each is about, and whether it calls for a look."""

from datetime import datetime

from pawl.config import Config
from pawl.domain.alerts import AlertState, calls_for_action
from pawl.domain.errors import ClusterError
from pawl.domain.objects import Ref
from pawl.ledger.alerts import StoredAlert
from pawl.sensing.subjects import subject_of
from pawl.sensing.view import HEALTH_KINDS, View, is_gone, look
from pawl.sensing.workloads import status_of
from pawl.service.duty.chores import log_failure
from pawl.service.duty.station import Station
from pawl.service.duty.weather import check_weather, stranded_in

BATCH = 1_000
BATCH_PAUSE = 0.75
"""Seconds to wait after a partial batch, because each batch reads its namespaces however few alerts it has."""


def triage(station: Station) -> bool:
    """Triages a batch of stored alerts, and returns True if more may be waiting."""
    ledger, cluster = station.ledger, station.cluster
    alerts = ledger.alerts.unread(cluster, BATCH)
    if not alerts:
        return False
    filed: list[StoredAlert] = []
    by_namespace: dict[str, list[StoredAlert]] = {}
    for alert in alerts:
        if why := _why_ignored(station, alert):
            filed.append(_ignored(alert, why))
        else:
            by_namespace.setdefault(alert.namespace, []).append(alert)
    for namespace, firing in by_namespace.items():
        if station.stopping.is_set():
            return False
        filed += _triage_namespace(station, namespace, firing)
    # Before any investigation is queued, so that none of a storm's alerts leads to a write.
    if by_namespace or any("node" in alert.labels for alert in alerts):
        check_weather(station)
    ledger.alerts.file(cluster, filed)
    if len(alerts) < BATCH:
        station.stopping.wait(BATCH_PAUSE)
    return len(alerts) == BATCH


def _why_ignored(station: Station, alert: StoredAlert) -> str | None:
    if alert.status != "firing":
        return "it is resolved, which Pawl measures for itself"
    if not calls_for_action(alert.name, alert.labels):
        return "it reports no incident"
    if _is_from_elsewhere(station.config, alert):
        return "it is from another cluster"
    if not alert.namespace:
        return "it names no namespace"
    return None if station.settings.covers(alert.namespace) else "its namespace is not in service.namespaces"


def _is_from_elsewhere(config: Config, alert: StoredAlert) -> bool:
    if config.prometheus and not config.prometheus.is_this_cluster(alert.labels):
        return True
    ours = config.service.cluster_label
    return bool(ours) and alert.labels.get("cluster", ours) not in (ours, "")


def _triage_namespace(station: Station, namespace: str, alerts: list[StoredAlert]) -> list[StoredAlert]:
    """Ties one namespace's alerts to workloads, and records which of those count toward a storm."""
    if is_gone(station.kube, namespace):
        return [_ignored(alert, "there is no such namespace") for alert in alerts]
    try:
        view = look(station.kube, namespace, (*HEALTH_KINDS, "HorizontalPodAutoscaler"))
    except Exception as error:  # noqa: BLE001 - The investigation meets it again, and reports it if it lasts.
        if isinstance(error, ClusterError) and error.status == 403:
            return [_ignored(alert, f"Pawl may not read its namespace: {error}") for alert in alerts]
        # The API server has just answered, so the trouble is this namespace's, and must hold up no other's alerts.
        log_failure("reading alerts", error, namespace=namespace)
        return [alert.model_copy(update={"state": AlertState.QUEUED}) for alert in alerts]
    cooling = station.ledger.alerts.cooling(station.cluster, alerts)
    read = [_with_workload(view, alert, cooling.get(alert.cooldown_key)) for alert in alerts]
    if not station.ledger.drills.open_in(station.cluster, namespace):
        station.ledger.storms.note_failing(station.cluster, namespace, _failing(station, view, read), no_others=False)
    return read


def _with_workload(view: View, alert: StoredAlert, incident: str | None) -> StoredAlert:
    subject = subject_of(alert.labels, view)
    state = AlertState.DUPLICATE if incident else AlertState.QUEUED
    return alert.model_copy(update={"state": state, "workload": subject and str(subject), "incident": incident})


def _failing(station: Station, view: View, alerts: list[StoredAlert]) -> dict[str, datetime]:
    """Each workload that counts toward a storm, with the start of its oldest alert."""
    statuses = {str(Ref.of(workload)): status_of(view, workload) for workload in view.workloads}
    stranded = stranded_in(station.kube, station.settings.storm, view)
    failing: dict[str, datetime] = {}
    for alert in sorted(alerts, key=lambda alert: alert.starts_at):
        if alert.workload and alert.workload in statuses and alert.workload not in stranded and not alert.drill:
            status = statuses[alert.workload]
            if status.troubles or status.serving < status.wanted or _needs_no_confirming(station.config, alert):
                failing.setdefault(alert.workload, alert.starts_at)
    return failing


def _needs_no_confirming(config: Config, alert: StoredAlert) -> bool:
    """Whether an alert counts toward a storm even though its workload looks healthy.

    A warning does not, nor does an alert that may be another cluster's.
    """
    knows_its_label = config.service.cluster_label or (config.prometheus and "cluster" in config.prometheus.labels)
    return not alert.is_a_warning and bool(knows_its_label or not alert.labels.get("cluster"))


def _ignored(alert: StoredAlert, why: str) -> StoredAlert:
    return alert.model_copy(update={"state": AlertState.IGNORED, "note": why})
