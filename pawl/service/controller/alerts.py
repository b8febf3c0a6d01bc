"""Stores incoming alerts, and triages them: which workload each is about, and whether it calls for an investigation."""

from collections.abc import Sequence
from datetime import datetime

from pawl.config import Config
from pawl.domain.alerts import Alert, AlertState, is_actionable
from pawl.domain.errors import ClusterError
from pawl.domain.objects import Ref
from pawl.evidence.alert_attribution import subject_of
from pawl.evidence.cluster_state import HEALTH_KINDS, ClusterState, is_gone, read_cluster_state
from pawl.evidence.workloads import status_of
from pawl.ledger.alerts import StoredAlert
from pawl.service.controller.context import ControllerContext
from pawl.service.controller.loop import log_failure
from pawl.service.controller.storms import detect_storm, stranded_in


def store_alerts(controller: ControllerContext, alerts: Sequence[Alert], sender: str) -> int:
    """Stores alerts for triage, and returns how many were new.

    It does nothing more, so the sender gets its answer at once. Once it has returned, no crash can lose them.
    """
    return controller.request_ledger.alerts.store(controller.cluster, alerts, sender, controller.settings.max_backlog)


TRIAGE_BATCH = 1_000
BATCH_PAUSE = 0.75
"""Seconds to wait after a partial batch, because each batch reads its namespaces however few alerts it has."""


def triage(controller: ControllerContext) -> bool:
    """Triages a batch of stored alerts, and returns True if more may be waiting."""
    ledger, cluster = controller.ledger, controller.cluster
    alerts = ledger.alerts.untriaged(cluster, TRIAGE_BATCH)
    if not alerts:
        return False
    triaged: list[StoredAlert] = []
    by_namespace: dict[str, list[StoredAlert]] = {}
    for alert in alerts:
        if why := _why_ignored(controller, alert):
            triaged.append(_ignored(alert, why))
        else:
            by_namespace.setdefault(alert.namespace, []).append(alert)
    for namespace, firing in by_namespace.items():
        if controller.stopping.is_set():
            return False
        triaged += _triage_namespace(controller, namespace, firing)
    # Before any investigation is queued, so that none of a storm's alerts leads to a write.
    if by_namespace or any("node" in alert.labels for alert in alerts):
        detect_storm(controller)
    ledger.alerts.store_triage(cluster, triaged)
    if len(alerts) < TRIAGE_BATCH:
        controller.stopping.wait(BATCH_PAUSE)
    return len(alerts) == TRIAGE_BATCH


def _why_ignored(controller: ControllerContext, alert: StoredAlert) -> str | None:
    if alert.status != "firing":
        return "it is resolved, which Pawl measures for itself"
    if not is_actionable(alert.name, alert.labels):
        return "it reports no incident"
    if _is_from_elsewhere(controller.config, alert):
        return "it is from another cluster"
    if not alert.namespace:
        return "it names no namespace"
    return None if controller.settings.covers(alert.namespace) else "its namespace is not in service.namespaces"


def _is_from_elsewhere(config: Config, alert: StoredAlert) -> bool:
    if config.prometheus and not config.prometheus.is_this_cluster(alert.labels):
        return True
    ours = config.service.cluster_label
    return bool(ours) and alert.labels.get("cluster", ours) not in (ours, "")


def _triage_namespace(controller: ControllerContext, namespace: str, alerts: list[StoredAlert]) -> list[StoredAlert]:
    """Ties one namespace's alerts to workloads, and records which of those count toward a storm."""
    if is_gone(controller.kube, namespace):
        return [_ignored(alert, "there is no such namespace") for alert in alerts]
    try:
        view = read_cluster_state(controller.kube, namespace, (*HEALTH_KINDS, "HorizontalPodAutoscaler"))
    except Exception as error:  # noqa: BLE001 - The investigation meets it again, and reports it if it lasts.
        if isinstance(error, ClusterError) and error.status == 403:
            return [_ignored(alert, f"Pawl may not read its namespace: {error}") for alert in alerts]
        # The API server has just answered, so only this namespace fails. That must not delay other alerts.
        log_failure("reading alerts", error, namespace=namespace)
        return [alert.model_copy(update={"state": AlertState.QUEUED}) for alert in alerts]
    repeats = controller.ledger.alerts.in_cooldown(controller.cluster, alerts)
    read = [_with_workload(view, alert, repeats.get(alert.cooldown_key)) for alert in alerts]
    if not controller.ledger.drills.open_in(controller.cluster, namespace):
        controller.ledger.storms.note_failing(
            controller.cluster, namespace, _failing(controller, view, read), no_others=False
        )
    return read


def _with_workload(view: ClusterState, alert: StoredAlert, incident: str | None) -> StoredAlert:
    subject = subject_of(alert.labels, view)
    state = AlertState.DUPLICATE if incident else AlertState.QUEUED
    return alert.model_copy(update={"state": state, "workload": subject and str(subject), "incident": incident})


def _failing(controller: ControllerContext, view: ClusterState, alerts: list[StoredAlert]) -> dict[str, datetime]:
    """Each workload that counts toward a storm, with the start of its oldest alert."""
    statuses = {str(Ref.of(workload)): status_of(view, workload) for workload in view.workloads}
    stranded = stranded_in(controller.kube, controller.settings.storm, view)
    failing: dict[str, datetime] = {}
    for alert in sorted(alerts, key=lambda alert: alert.starts_at):
        if alert.workload and alert.workload in statuses and alert.workload not in stranded and not alert.drill:
            status = statuses[alert.workload]
            if status.problems or status.serving < status.wanted or _counts_even_if_healthy(controller.config, alert):
                failing.setdefault(alert.workload, alert.starts_at)
    return failing


def _counts_even_if_healthy(config: Config, alert: StoredAlert) -> bool:
    """Whether an alert counts toward a storm even though its workload looks healthy.

    A warning does not, nor does an alert that may be another cluster's.
    """
    knows_its_label = config.service.cluster_label or (config.prometheus and "cluster" in config.prometheus.labels)
    return not alert.is_a_warning and bool(knows_its_label or not alert.labels.get("cluster"))


def _ignored(alert: StoredAlert, why: str) -> StoredAlert:
    return alert.model_copy(update={"state": AlertState.IGNORED, "note": why})
