"""The routes for status, snoozes, the red button, breakers, autonomy and drills."""

from typing import Annotated

from fastapi import APIRouter, Body, Query

from pawl.domain.errors import RefusedError
from pawl.interfaces.api.dependencies import Admin, Approver, Controller, RequestLedger, Viewer
from pawl.interfaces.api.schemas import (
    ActionName,
    AutonomyList,
    DrillEnd,
    Grant,
    HaltList,
    Id,
    Limit,
    NamespaceInPath,
    NewDrill,
    Snoozing,
    Why,
)
from pawl.ledger.audit import AuditEvent
from pawl.ledger.drills import DrillGrade
from pawl.ledger.holds import Snooze, SnoozeScope
from pawl.service import drills, governance, oncall, queries
from pawl.service.controller.context import ControllerContext
from pawl.service.drills import DrillView
from pawl.service.governance import BreakerView, CalibrationView, TrackRecordView
from pawl.service.views import Paginated, ResumeView, StatusView, all_redacted

router = APIRouter(tags=["controls"])
MaybeWhy = Annotated[Why | None, Body()]
MaybeCluster = Annotated[
    str | None, Query(max_length=253, description="By default this service's own. `*` is every cluster.")
]
MaybeSnoozing = Annotated[Snoozing | None, Body()]


@router.get("/status")
def status(ledger: RequestLedger, _: Viewer) -> StatusView:
    """What needs a person, as `pawl status` has it."""
    return StatusView.of(queries.status(ledger))


@router.get("/audit")
def audit(ledger: RequestLedger, _: Viewer, limit: Limit = 100) -> Paginated[AuditEvent]:
    """The latest events that belong to no incident, oldest first: halts, snoozes, grants and resets."""
    return Paginated(items=all_redacted(ledger.audit.without_an_incident(limit)))


@router.get("/calibration")
def calibration(ledger: RequestLedger, _: Viewer) -> CalibrationView:
    """Reliability and Brier score, drills apart."""
    return governance.calibration(ledger)


@router.post("/incidents/{incident}/snooze")
def take_over(controller: Controller, actor: Approver, incident: Id, how: MaybeSnoozing = None) -> Snooze:
    """Stops proposals and writes for this incident. Needs `approver`."""
    return _snooze(controller, oncall.incident_scope(controller.request_ledger, incident), how, actor)


@router.delete("/incidents/{incident}/snooze")
def hand_back(ledger: RequestLedger, actor: Approver, incident: Id) -> Snooze:
    scope = oncall.incident_scope(ledger, incident)
    return oncall.end_snooze(ledger, scope, actor)


@router.post("/namespaces/{namespace}/snooze")
def snooze_namespace(
    controller: Controller,
    ledger: RequestLedger,
    actor: Approver,
    namespace: NamespaceInPath,
    how: MaybeSnoozing = None,
    cluster: MaybeCluster = None,
) -> Snooze:
    """Stops proposals and writes in this namespace. Needs `approver`."""
    scope = oncall.namespace_scope(controller.cluster_meant(cluster), namespace)
    oncall.check_namespace(ledger, scope, lambda: (controller.cluster, controller.kube))
    return _snooze(controller, scope, how, actor)


@router.delete("/namespaces/{namespace}/snooze")
def wake_namespace(
    controller: Controller, actor: Approver, namespace: NamespaceInPath, cluster: MaybeCluster = None
) -> Snooze:
    scope = oncall.namespace_scope(controller.cluster_meant(cluster), namespace)
    return oncall.end_snooze(controller.request_ledger, scope, actor)


@router.post("/stop")
def stop(ledger: RequestLedger, actor: Approver, why: MaybeWhy = None) -> HaltList:
    """The red button. Needs `approver`."""
    earlier = oncall.halt(ledger, actor, (why and why.reason) or "no reason given")
    return HaltList(halts=all_redacted(ledger.halts.all()), already_stopped=earlier is not None)


@router.post("/resume")
def resume(controller: Controller, ledger: RequestLedger, actor: Admin, cluster: MaybeCluster = None) -> ResumeView:
    """Lifts the red button, and one cluster's halts. Needs `admin`."""
    lifted = oncall.resume(ledger, controller.cluster_meant(cluster), actor)
    return ResumeView.of(lifted, ledger.halts.all())


@router.get("/breakers")
def list_breakers(ledger: RequestLedger, _: Viewer) -> Paginated[BreakerView]:
    """The open ones, with their history."""
    return Paginated(items=governance.open_breakers(ledger).items)


@router.post("/breakers/{breaker}/reset")
def reset_breaker(ledger: RequestLedger, actor: Admin, breaker: Id, why: MaybeWhy = None) -> BreakerView:
    """Needs `admin`."""
    return governance.reset_breaker(ledger, breaker, actor, why.reason if why else "")


@router.get("/autonomy")
def autonomy(controller: Controller, ledger: RequestLedger, _: Viewer) -> AutonomyList:
    """Each action's level and track record, by namespace."""
    return AutonomyList(**dict(governance.autonomy(ledger, controller.config.autonomy)))


@router.post("/autonomy/{namespace}/{action}/grant")
def grant(
    controller: Controller, actor: Admin, namespace: NamespaceInPath, action: ActionName, why: Grant
) -> TrackRecordView:
    """Gives `auto` without a track record. Needs `admin`."""
    scope = governance.autonomy_scope(controller.cluster, namespace, action)
    return governance.grant(
        controller.request_ledger, controller.config.autonomy, scope, actor, why.reason, lambda: controller.kube
    )


@router.post("/autonomy/{namespace}/{action}/revoke")
def revoke(
    controller: Controller, actor: Admin, namespace: NamespaceInPath, action: ActionName, why: MaybeWhy = None
) -> TrackRecordView:
    """Takes away what was granted or earned. Needs `admin`."""
    scope = governance.autonomy_scope(controller.cluster, namespace, action)
    return governance.revoke(
        controller.request_ledger, controller.config.autonomy, scope, actor, why.reason if why else ""
    )


@router.post("/drills", status_code=201)
def begin_drill(controller: Controller, ledger: RequestLedger, actor: Admin, drill: NewDrill) -> DrillView:
    """Register a drill before injecting its fault. Needs `admin`."""
    if drill.cluster not in (None, controller.cluster) or not controller.settings.covers(drill.namespace):
        raise RefusedError("this service does not watch that cluster and namespace")
    place = controller.cluster, drill.namespace
    return drills.begin(ledger, *place, drill.seconds, drill.learn, drill.stands_for, actor)


@router.post("/drills/{drill}/end")
def end_drill(
    ledger: RequestLedger, actor: Admin, drill: Id, how: Annotated[DrillEnd | None, Body()] = None
) -> DrillView:
    """Needs `admin`."""
    ruling = DrillGrade(agent="pawl", **dict(how.ruling)) if how and how.ruling else None
    return drills.end(ledger, drill, actor, how.problem if how else None, ruling)


def _snooze(controller: ControllerContext, scope: SnoozeScope, how: Snoozing | None, actor: str) -> Snooze:
    how = how or Snoozing()
    seconds = how.seconds or controller.settings.take_over_for
    return oncall.snooze(controller.request_ledger, scope, seconds, actor, how.reason)
