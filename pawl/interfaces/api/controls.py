"""Handing over, the red button, breakers, autonomy and drills."""

from typing import Annotated

from fastapi import APIRouter, Body, Query

from pawl.domain.errors import RefusedError
from pawl.domain.objects import Json
from pawl.interfaces.api.access import Admin, Approver, Here, Viewer
from pawl.interfaces.api.schemas import (
    ActionName,
    Answer,
    DrillEnd,
    Grant,
    Id,
    Limit,
    NamespaceInPath,
    NewDrill,
    Page,
    Snoozing,
    Why,
)
from pawl.ledger.drills import Calibration
from pawl.ledger.snoozes import Scope
from pawl.service import drilling, governing, handing_over, overview, teaching
from pawl.service.duty.station import Station
from pawl.service.ledger_documents import plain_documents, status_document

router = APIRouter(tags=["controls"])
MaybeWhy = Annotated[Why | None, Body()]
MaybeCluster = Annotated[
    str | None, Query(max_length=253, description="By default this service's own. `*` is every cluster.")
]
MaybeSnoozing = Annotated[Snoozing | None, Body()]


def _cluster_meant(station: Station, cluster: str | None) -> str:
    return handing_over.known_cluster(station.front, cluster) if cluster else station.cluster


@router.get("/status", response_model=Answer)
def status(station: Here, _: Viewer) -> Json:
    """What needs a person, as `pawl status` has it."""
    return status_document(overview.status(station.front))


@router.get("/audit", response_model=Page[Answer])
def audit(station: Here, _: Viewer, limit: Limit = 100) -> Json:
    """The latest events that belong to no incident, oldest first: halts, snoozes, grants and resets."""
    return {"items": plain_documents(station.front.audit.beyond_incidents(limit))}


@router.get("/calibration", response_model=Answer)
def calibration(station: Here, _: Viewer) -> Json:
    """Reliability and Brier score, drills apart."""
    return teaching.calibration(station.front)


@router.post("/incidents/{incident}/snooze", response_model=Answer)
def take_over(station: Here, actor: Approver, incident: Id, how: MaybeSnoozing = None) -> Json:
    """Stops proposals and writes for this incident. Needs `approver`."""
    return _snooze(station, handing_over.incident_scope(station.front, incident), how, actor)


@router.delete("/incidents/{incident}/snooze", response_model=Answer)
def hand_back(station: Here, actor: Approver, incident: Id) -> Json:
    scope = handing_over.incident_scope(station.front, incident)
    return handing_over.hand_back(station.front, scope, actor).model_dump(mode="json")


@router.post("/namespaces/{namespace}/snooze", response_model=Answer)
def snooze_namespace(
    station: Here, actor: Approver, namespace: NamespaceInPath, how: MaybeSnoozing = None, cluster: MaybeCluster = None
) -> Json:
    """Stops proposals and writes in this namespace. Needs `approver`."""
    return _snooze(station, handing_over.namespace_scope(_cluster_meant(station, cluster), namespace), how, actor)


@router.delete("/namespaces/{namespace}/snooze", response_model=Answer)
def wake_namespace(station: Here, actor: Approver, namespace: NamespaceInPath, cluster: MaybeCluster = None) -> Json:
    scope = handing_over.namespace_scope(_cluster_meant(station, cluster), namespace)
    return handing_over.hand_back(station.front, scope, actor).model_dump(mode="json")


@router.post("/stop", response_model=Answer)
def stop(station: Here, actor: Approver, why: MaybeWhy = None) -> Json:
    """The red button. Needs `approver`."""
    return {"halts": plain_documents(handing_over.halt(station.front, actor, (why and why.reason) or "the red button"))}


@router.post("/resume", response_model=Answer)
def resume(station: Here, actor: Admin, cluster: MaybeCluster = None) -> Json:
    """Lifts the red button, and one cluster's halts. Needs `admin`."""
    lifted = handing_over.resume(station.front, _cluster_meant(station, cluster), actor)
    return {"lifted": plain_documents(lifted), "remaining": plain_documents(station.front.halts.all())}


@router.get("/breakers", response_model=Page[Answer])
def list_breakers(station: Here, _: Viewer) -> Json:
    """The open ones, with their history."""
    return governing.open_breakers(station.front)


@router.post("/breakers/{breaker}/reset", response_model=Answer)
def reset_breaker(station: Here, actor: Admin, breaker: Id, why: MaybeWhy = None) -> Json:
    """Needs `admin`."""
    return governing.reset_breaker(station.front, breaker, actor, why.reason if why else "")


@router.get("/autonomy", response_model=Page[Answer])
def autonomy(station: Here, _: Viewer) -> Json:
    """Each action's level and track record, by namespace."""
    return governing.autonomy(station.front, station.config.autonomy)


@router.post("/autonomy/{namespace}/{action}/grant", response_model=Answer)
def grant(station: Here, actor: Admin, namespace: NamespaceInPath, action: ActionName, why: Grant) -> Json:
    """Gives `auto` without a track record. Needs `admin`."""
    remit = governing.remit_of(station.cluster, namespace, action)
    return governing.grant(station.front, station.config.autonomy, remit, actor, why.reason)


@router.post("/autonomy/{namespace}/{action}/revoke", response_model=Answer)
def revoke(station: Here, actor: Admin, namespace: NamespaceInPath, action: ActionName, why: MaybeWhy = None) -> Json:
    """Takes away what was granted or earned. Needs `admin`."""
    remit = governing.remit_of(station.cluster, namespace, action)
    return governing.revoke(station.front, station.config.autonomy, remit, actor, why.reason if why else "")


@router.post("/drills", status_code=201, response_model=Answer)
def begin_drill(station: Here, actor: Admin, drill: NewDrill) -> Json:
    """Register a drill before injecting its fault. Needs `admin`."""
    if drill.cluster not in (None, station.cluster) or not station.settings.covers(drill.namespace):
        raise RefusedError("this service does not watch that cluster and namespace")
    place = station.cluster, drill.namespace
    return drilling.begin(station.front, *place, drill.seconds, drill.learn, drill.stands_for, actor)


@router.post("/drills/{drill}/end", response_model=Answer)
def end_drill(station: Here, actor: Admin, drill: Id, how: Annotated[DrillEnd | None, Body()] = None) -> Json:
    """Needs `admin`."""
    ruling = Calibration(agent="pawl", **dict(how.ruling)) if how and how.ruling else None
    return drilling.end(station.front, drill, actor, how.problem if how else None, ruling)


def _snooze(station: Station, scope: Scope, how: Snoozing | None, actor: str) -> Json:
    how = how or Snoozing()
    seconds = how.seconds or station.settings.take_over_for
    return handing_over.snooze(station.front, scope, seconds, actor, how.reason).model_dump(mode="json")
