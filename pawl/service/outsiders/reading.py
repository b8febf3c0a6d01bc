"""Evidence for an external agent. None of it needs a database."""

from pawl.actions.k8s.configmap_edit import ConfigMapEdit
from pawl.actions.k8s.configmap_flag_set import ConfigMapFlagSet
from pawl.actions.registry import registry
from pawl.agents.case import Case
from pawl.agents.model.answers import Look
from pawl.agents.model.lookups import ROOM, TOOLS
from pawl.agents.model.sitting import Sitting
from pawl.config import Config
from pawl.domain.changed_lines import changed_passage, is_file
from pawl.domain.exhibits import Exhibit
from pawl.domain.objects import Json, Ref, dig
from pawl.domain.plans import Call, Cause, Plan
from pawl.domain.redaction import MASK, masked_call, printable, redact
from pawl.sensing.evidence import Evidence
from pawl.sensing.senses import Senses
from pawl.sensing.view import look, namespace_uid
from pawl.service import catalog, changes, diagnosing
from pawl.service.options import Options
from pawl.service.outsiders.disclosure import errors_through
from pawl.service.outsiders.results import (
    ActionsResult,
    CauseWithRepairs,
    ChangesResult,
    DiagnoseResult,
    KnownAction,
    KnownRunbook,
    SuggestedRepair,
)
from pawl.service.views import CauseView, ReportView


class WithoutModel(Options):
    """Options that turn Pawl's model off. The caller is a model itself: it needs no key, and cannot run up a bill."""

    def model_in(self, config: Config) -> None:
        return None


def look_up(options: Options, namespace: str, asked: Look) -> Exhibit:
    """Runs one of the read-only tools that Pawl's own model has."""
    sitting = _sitting(diagnosing.senses_for(options), namespace)
    with errors_through(sitting.clerk):
        nature, source, lines = TOOLS[asked.tool](sitting, asked)
    return sitting.clerk.exhibit(f"{asked.tool} {asked.target}", nature, source, lines, ROOM, asked.skip or 0)


def timeline(options: Options, namespace: str, seconds: float, name: str | None) -> ChangesResult:
    """The namespace's changes, newest first, so that shortening drops the oldest."""
    found = changes.changes(options, namespace, seconds)
    wanted = [change for change in reversed(found.changes) if name in (None, change.name)]
    result = ChangesResult(**dict(found) | {"changes": wanted})
    return result.disclosed([_sitting(diagnosing.senses_for(options), namespace).clerk])


def diagnosis(options: Options, namespace: str | None) -> DiagnoseResult:
    report, senses = diagnosing.diagnose(options, namespace), diagnosing.senses_for(options)
    places = {namespace} if namespace else {cause.namespace for cause in report.causes} - {""}
    sittings = [_sitting(senses, place) for place in sorted(places)]
    live = {ref: obj for sitting in sittings for ref, obj in sitting.case.view.objects.items()}
    shown = ReportView.of(report)
    return DiagnoseResult(
        namespace=shown.namespace or None,
        outcome=shown.outcome,
        reason=shown.reason,
        severity=shown.severity,
        symptoms=shown.symptoms,
        causes=[_with_repairs(cause, live) for cause in report.causes],
        notes=shown.notes,
    ).disclosed([sitting.clerk for sitting in sittings])


def actions(options: Options) -> ActionsResult:
    listed, runbooks = catalog.list_actions(options), options.load_config().runbooks
    return ActionsResult(
        actions=[
            KnownAction(**dict(action) | {"parameters": registry()[action.name].model_json_schema()})
            for action in listed.actions
        ],
        runbooks=[KnownRunbook(name=r.name, namespace=r.namespace, target=str(r.workload)) for r in runbooks],
        writes_allowed=listed.writes_allowed,
        writable_namespaces=listed.writable_namespaces,
    )


def _with_repairs(cause: Cause, live: dict[Ref, Json]) -> CauseWithRepairs:
    repairs = [SuggestedRepair(summary=plan.summary, actions=_orders(plan, live)) for plan in cause.repairs]
    return CauseWithRepairs(**CauseView.of(cause).model_dump(), repairs=repairs)


def _orders(plan: Plan, live: dict[Ref, Json]) -> list[Json]:
    return [order_for(masked_call(call, plan.credential_variables), live) for call in plan.calls]


def order_for(call: Call, live: dict[Ref, Json]) -> Json:
    """An action as the `propose` tool takes it. A whole file becomes an edit, so that its other lines stay unseen."""
    action, params = call.action, dict(call.params)
    if action == ConfigMapFlagSet.action and is_file(params.get("value")):
        present = dig(live.get(call.target), "data", params["key"])
        if present and present != params["value"]:
            action, sides = ConfigMapEdit.action, (present, params.pop("value"))
            for name, passage, file in zip(("old", "new"), changed_passage(*sides), sides, strict=True):
                # Alone, a line may not show that it holds a credential.
                is_clean = redact(file, params["key"]).count(printable(passage)) == file.count(passage)
                params[name] = passage if is_clean or not passage else MASK
    return {"action": action, "target": str(call.target), "params": redact(params)}


def _sitting(senses: Senses, namespace: str) -> Sitting:
    """A session whose redactor knows the credentials in the namespace's specs.

    It skips Prometheus, which may be down.
    """
    namespace_uid(senses.kube, namespace)
    return Sitting(None, senses, Case(Evidence(look(senses.kube, namespace)), []))
