"""The pages and forms for stopping writes, breakers, autonomy and calibration."""

from fastapi import APIRouter, Response

from pawl.actions.registry import registry
from pawl.interfaces.console.auth import Admin, Approver, PageVisit, Viewer
from pawl.ledger.outcomes import AutonomyScope
from pawl.service import governance, oncall
from pawl.service.views import all_redacted

LATEST_EVENTS = 30

router = APIRouter()


@router.get("/controls")
def controls_page(visit: Viewer) -> Response:
    ledger, rules = visit.ledger, visit.controller.config.autonomy
    return visit.page(
        "controls.html",
        breakers=governance.open_breakers(ledger).items,
        autonomy=governance.autonomy(ledger, rules),
        rules=rules,
        actions=[name for name, action in registry().items() if action.reversible],
        snoozes=all_redacted(ledger.snoozes.all()),
        events=all_redacted(reversed(ledger.audit.without_an_incident(LATEST_EVENTS))),
    )


@router.get("/calibration")
def calibration_page(visit: Viewer) -> Response:
    return visit.page("calibration.html", calibration=governance.calibration(visit.ledger))


@router.get("/stop")
def stop_page(visit: Approver) -> Response:
    return visit.page("stop.html")


@router.post("/stop")
def stop_form(visit: Approver) -> Response:
    earlier = oncall.halt(visit.ledger, visit.actor, visit.field("reason") or "no reason given")
    return visit.done(oncall.already_stopped(earlier) if earlier else "You stopped all writes.", "/controls")


@router.post("/resume")
def allow_writes_form(visit: Admin) -> Response:
    lifted = oncall.resume(visit.ledger, _cluster(visit), visit.actor)
    here = " here, and they stay stopped in another cluster" if visit.ledger.halts.all() else ""
    return visit.done(f"You allowed writes again{here}." if lifted else f"Writes were not stopped{here}.", "/controls")


@router.post("/breakers/{breaker}/reset")
def reset_form(visit: Admin, breaker: str) -> Response:
    reset = governance.reset_breaker(visit.ledger, breaker, visit.actor, visit.field("reason"))
    return visit.done(f"You reset the breaker on {reset.target}.", "/controls")


@router.post("/namespaces/{namespace}/hand-back")
def wake_form(visit: Approver, namespace: str) -> Response:
    oncall.end_snooze(visit.ledger, oncall.namespace_scope(_cluster(visit), namespace), visit.actor)
    return visit.done(f"You handed {namespace} back to Pawl.", "/controls")


@router.post("/autonomy/grant")
def grant_form(visit: Admin) -> Response:
    scope, rules = _autonomy_scope(visit), visit.controller.config.autonomy
    governance.grant(visit.ledger, rules, scope, visit.actor, visit.field("reason"), lambda: visit.controller.kube)
    return visit.done(f"You granted auto to {scope.action} in {scope.namespace}.", "/controls")


@router.post("/autonomy/revoke")
def revoke_form(visit: Admin) -> Response:
    scope = _autonomy_scope(visit)
    governance.revoke(visit.ledger, visit.controller.config.autonomy, scope, visit.actor, visit.field("reason"))
    return visit.done(f"You revoked auto from {scope.action} in {scope.namespace}.", "/controls")


def _cluster(visit: PageVisit) -> str:
    return visit.controller.cluster_meant(visit.request.query_params.get("cluster"))


def _autonomy_scope(visit: PageVisit) -> AutonomyScope:
    return governance.autonomy_scope(visit.controller.cluster, visit.field("namespace"), visit.field("action"))
