"""The routes for status, snoozes, the red button, breakers, autonomy and drills."""

from typing import Annotated

from fastapi import APIRouter, Body, Query

from pawl.domain.errors import RefusedError
from pawl.interfaces.api.dependencies import Admin, Approver, Controller, Viewer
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


def _cluster_meant(controller: ControllerContext, cluster: str | None) -> str:
    return oncall.known_cluster(controller.front, cluster) if cluster else controller.cluster


@router.get("/status")
def status(controller: Controller, _: Viewer) -> StatusView:
    """What needs a person, as `pawl status` has it."""
    return StatusView.of(queries.status(controller.front))


@router.get("/audit")
def audit(controller: Controller, _: Viewer, limit: Limit = 100) -> Paginated[AuditEvent]:
    """The latest events that belong to no incident, oldest first: halts, snoozes, grants and resets."""
    return Paginated(items=all_redacted(controller.front.audit.without_an_incident(limit)))


@router.get("/calibration")
def calibration(controller: Controller, _: Viewer) -> CalibrationView:
    """Reliability and Brier score, drills apart."""
    return governance.calibration(controller.front)


@router.post("/incidents/{incident}/snooze")
def take_over(controller: Controller, actor: Approver, incident: Id, how: MaybeSnoozing = None) -> Snooze:
    """Stops proposals and writes for this incident. Needs `approver`."""
    return _snooze(controller, oncall.incident_scope(controller.front, incident), how, actor)


@router.delete("/incidents/{incident}/snooze")
def hand_back(controller: Controller, actor: Approver, incident: Id) -> Snooze:
    scope = oncall.incident_scope(controller.front, incident)
    return oncall.end_snooze(controller.front, scope, actor)


@router.post("/namespaces/{namespace}/snooze")
def snooze_namespace(
    controller: Controller,
    actor: Approver,
    namespace: NamespaceInPath,
    how: MaybeSnoozing = None,
    cluster: MaybeCluster = None,
) -> Snooze:
    """Stops proposals and writes in this namespace. Needs `approver`."""
    scope = oncall.namespace_scope(_cluster_meant(controller, cluster), namespace)
    oncall.check_namespace(controller.front, scope, lambda: (controller.cluster, controller.kube))
    return _snooze(controller, scope, how, actor)


@router.delete("/namespaces/{namespace}/snooze")
def wake_namespace(
    controller: Controller, actor: Approver, namespace: NamespaceInPath, cluster: MaybeCluster = None
) -> Snooze:
    scope = oncall.namespace_scope(_cluster_meant(controller, cluster), namespace)
    return oncall.end_snooze(controller.front, scope, actor)


@router.post("/stop")
def stop(controller: Controller, actor: Approver, why: MaybeWhy = None) -> HaltList:
    """The red button. Needs `approver`."""
    earlier = oncall.halt(controller.front, actor, (why and why.reason) or "no reason given")
    return HaltList(halts=all_redacted(controller.front.halts.all()), already_stopped=earlier is not None)


@router.post("/resume")
def resume(controller: Controller, actor: Admin, cluster: MaybeCluster = None) -> ResumeView:
    """Lifts the red button, and one cluster's halts. Needs `admin`."""
    lifted = oncall.resume(controller.front, _cluster_meant(controller, cluster), actor)
    return ResumeView.of(lifted, controller.front.halts.all())


@router.get("/breakers")
def list_breakers(controller: Controller, _: Viewer) -> Paginated[BreakerView]:
    """The open ones, with their history."""
    return Paginated(items=governance.open_breakers(controller.front).items)


@router.post("/breakers/{breaker}/reset")
def reset_breaker(controller: Controller, actor: Admin, breaker: Id, why: MaybeWhy = None) -> BreakerView:
    """Needs `admin`."""
    return governance.reset_breaker(controller.front, breaker, actor, why.reason if why else "")


@router.get("/autonomy")
def autonomy(controller: Controller, _: Viewer) -> AutonomyList:
    """Each action's level and track record, by namespace."""
    return AutonomyList(**dict(governance.autonomy(controller.front, controller.config.autonomy)))


@router.post("/autonomy/{namespace}/{action}/grant")
def grant(
    controller: Controller, actor: Admin, namespace: NamespaceInPath, action: ActionName, why: Grant
) -> TrackRecordView:
    """Gives `auto` without a track record. Needs `admin`."""
    scope = governance.autonomy_scope(controller.cluster, namespace, action)
    return governance.grant(
        controller.front, controller.config.autonomy, scope, actor, why.reason, lambda: controller.kube
    )


@router.post("/autonomy/{namespace}/{action}/revoke")
def revoke(
    controller: Controller, actor: Admin, namespace: NamespaceInPath, action: ActionName, why: MaybeWhy = None
) -> TrackRecordView:
    """Takes away what was granted or earned. Needs `admin`."""
    scope = governance.autonomy_scope(controller.cluster, namespace, action)
    return governance.revoke(controller.front, controller.config.autonomy, scope, actor, why.reason if why else "")


@router.post("/drills", status_code=201)
def begin_drill(controller: Controller, actor: Admin, drill: NewDrill) -> DrillView:
    """Register a drill before injecting its fault. Needs `admin`."""
    if drill.cluster not in (None, controller.cluster) or not controller.settings.covers(drill.namespace):
        raise RefusedError("this service does not watch that cluster and namespace")
    place = controller.cluster, drill.namespace
    return drills.begin(controller.front, *place, drill.seconds, drill.learn, drill.stands_for, actor)


@router.post("/drills/{drill}/end")
def end_drill(
    controller: Controller, actor: Admin, drill: Id, how: Annotated[DrillEnd | None, Body()] = None
) -> DrillView:
    """Needs `admin`."""
    ruling = DrillGrade(agent="pawl", **dict(how.ruling)) if how and how.ruling else None
    return drills.end(controller.front, drill, actor, how.problem if how else None, ruling)


def _snooze(controller: ControllerContext, scope: SnoozeScope, how: Snoozing | None, actor: str) -> Snooze:
    how = how or Snoozing()
    seconds = how.seconds or controller.settings.take_over_for
    return oncall.snooze(controller.front, scope, seconds, actor, how.reason)
