"""The routes for status, snoozes, the red button, breakers, autonomy and drills."""

from typing import Annotated

from fastapi import APIRouter, Body, Query

from pawl.domain.errors import RefusedError
from pawl.interfaces.api.access import Admin, Approver, Here, Viewer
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
from pawl.ledger.drills import Calibration
from pawl.ledger.snoozes import Scope, Snooze
from pawl.service import drilling, governing, handing_over, overview, teaching
from pawl.service.drilling import DrillView
from pawl.service.duty.station import Station
from pawl.service.governing import BreakerView, TrackRecordView
from pawl.service.teaching import CalibrationView
from pawl.service.views import (
    Paginated,
    ResumeView,
    StatusView,
    all_redacted,
)

router = APIRouter(tags=["controls"])
MaybeWhy = Annotated[Why | None, Body()]
MaybeCluster = Annotated[
    str | None, Query(max_length=253, description="By default this service's own. `*` is every cluster.")
]
MaybeSnoozing = Annotated[Snoozing | None, Body()]


def _cluster_meant(station: Station, cluster: str | None) -> str:
    return handing_over.known_cluster(station.front, cluster) if cluster else station.cluster


@router.get("/status")
def status(station: Here, _: Viewer) -> StatusView:
    """What needs a person, as `pawl status` has it."""
    return StatusView.of(overview.status(station.front))


@router.get("/audit")
def audit(station: Here, _: Viewer, limit: Limit = 100) -> Paginated[AuditEvent]:
    """The latest events that belong to no incident, oldest first: halts, snoozes, grants and resets."""
    return Paginated(items=all_redacted(station.front.audit.beyond_incidents(limit)))


@router.get("/calibration")
def calibration(station: Here, _: Viewer) -> CalibrationView:
    """Reliability and Brier score, drills apart."""
    return teaching.calibration(station.front)


@router.post("/incidents/{incident}/snooze")
def take_over(station: Here, actor: Approver, incident: Id, how: MaybeSnoozing = None) -> Snooze:
    """Stops proposals and writes for this incident. Needs `approver`."""
    return _snooze(station, handing_over.incident_scope(station.front, incident), how, actor)


@router.delete("/incidents/{incident}/snooze")
def hand_back(station: Here, actor: Approver, incident: Id) -> Snooze:
    scope = handing_over.incident_scope(station.front, incident)
    return handing_over.hand_back(station.front, scope, actor)


@router.post("/namespaces/{namespace}/snooze")
def snooze_namespace(
    station: Here, actor: Approver, namespace: NamespaceInPath, how: MaybeSnoozing = None, cluster: MaybeCluster = None
) -> Snooze:
    """Stops proposals and writes in this namespace. Needs `approver`."""
    return _snooze(station, handing_over.namespace_scope(_cluster_meant(station, cluster), namespace), how, actor)


@router.delete("/namespaces/{namespace}/snooze")
def wake_namespace(station: Here, actor: Approver, namespace: NamespaceInPath, cluster: MaybeCluster = None) -> Snooze:
    scope = handing_over.namespace_scope(_cluster_meant(station, cluster), namespace)
    return handing_over.hand_back(station.front, scope, actor)


@router.post("/stop")
def stop(station: Here, actor: Approver, why: MaybeWhy = None) -> HaltList:
    """The red button. Needs `approver`."""
    halts = handing_over.halt(station.front, actor, (why and why.reason) or "the red button")
    return HaltList(halts=all_redacted(halts))


@router.post("/resume")
def resume(station: Here, actor: Admin, cluster: MaybeCluster = None) -> ResumeView:
    """Lifts the red button, and one cluster's halts. Needs `admin`."""
    lifted = handing_over.resume(station.front, _cluster_meant(station, cluster), actor)
    return ResumeView.of(lifted, station.front.halts.all())


@router.get("/breakers")
def list_breakers(station: Here, _: Viewer) -> Paginated[BreakerView]:
    """The open ones, with their history."""
    return Paginated(items=governing.open_breakers(station.front).items)


@router.post("/breakers/{breaker}/reset")
def reset_breaker(station: Here, actor: Admin, breaker: Id, why: MaybeWhy = None) -> BreakerView:
    """Needs `admin`."""
    return governing.reset_breaker(station.front, breaker, actor, why.reason if why else "")


@router.get("/autonomy")
def autonomy(station: Here, _: Viewer) -> AutonomyList:
    """Each action's level and track record, by namespace."""
    return AutonomyList(**dict(governing.autonomy(station.front, station.config.autonomy)))


@router.post("/autonomy/{namespace}/{action}/grant")
def grant(station: Here, actor: Admin, namespace: NamespaceInPath, action: ActionName, why: Grant) -> TrackRecordView:
    """Gives `auto` without a track record. Needs `admin`."""
    remit = governing.remit_of(station.cluster, namespace, action)
    return governing.grant(station.front, station.config.autonomy, remit, actor, why.reason)


@router.post("/autonomy/{namespace}/{action}/revoke")
def revoke(
    station: Here, actor: Admin, namespace: NamespaceInPath, action: ActionName, why: MaybeWhy = None
) -> TrackRecordView:
    """Takes away what was granted or earned. Needs `admin`."""
    remit = governing.remit_of(station.cluster, namespace, action)
    return governing.revoke(station.front, station.config.autonomy, remit, actor, why.reason if why else "")


@router.post("/drills", status_code=201)
def begin_drill(station: Here, actor: Admin, drill: NewDrill) -> DrillView:
    """Register a drill before injecting its fault. Needs `admin`."""
    if drill.cluster not in (None, station.cluster) or not station.settings.covers(drill.namespace):
        raise RefusedError("this service does not watch that cluster and namespace")
    place = station.cluster, drill.namespace
    return drilling.begin(station.front, *place, drill.seconds, drill.learn, drill.stands_for, actor)


@router.post("/drills/{drill}/end")
def end_drill(station: Here, actor: Admin, drill: Id, how: Annotated[DrillEnd | None, Body()] = None) -> DrillView:
    """Needs `admin`."""
    ruling = Calibration(agent="pawl", **dict(how.ruling)) if how and how.ruling else None
    return drilling.end(station.front, drill, actor, how.problem if how else None, ruling)


def _snooze(station: Station, scope: Scope, how: Snoozing | None, actor: str) -> Snooze:
    how = how or Snoozing()
    seconds = how.seconds or station.settings.take_over_for
    return handing_over.snooze(station.front, scope, seconds, actor, how.reason)
