"""Evidence for an external agent. None of it needs a database."""

from pawl.actions.k8s.configmaps import ConfigMapEdit, ConfigMapFlagSet
from pawl.actions.registry import registry
from pawl.agents.llm.session import ModelSession
from pawl.agents.llm.tools import Look
from pawl.config import Config
from pawl.domain.conversation import EvidenceItem
from pawl.domain.diff import changed_passage, is_file
from pawl.domain.objects import Json, Ref, dig
from pawl.domain.plans import ActionCall, Cause, Plan
from pawl.domain.redaction import MASK, masked_call, printable, redact
from pawl.evidence.reconcilers import reconciler_of
from pawl.service import manual_actions
from pawl.service.diagnosis import collector_for, diagnose
from pawl.service.external_agents.results import (
    ActionsResult,
    CauseWithRepairs,
    ChangesResult,
    DiagnoseResult,
    KnownAction,
    KnownRunbook,
    SuggestedRepair,
    redacting_errors,
)
from pawl.service.options import Options
from pawl.service.selection import Targets
from pawl.service.timeline import changes
from pawl.service.views import CauseView, GitLocationView, ReportView
from pawl.tools.kube.client import KubeReader


class WithoutModel(Options):
    """Options that turn Pawl's model off. The caller is a model itself: it needs no key, and cannot run up a bill."""

    def model_in(self, config: Config) -> None:
        return None


def look_up(options: Options, look: Look) -> EvidenceItem:
    """Runs one of the read-only tools that Pawl's own model has."""
    session = ModelSession.for_reading(collector_for(options), look.namespace or "default")
    with redacting_errors(session.redactor):
        return look.exhibit(session)


def timeline(options: Options, namespace: str, seconds: float, name: str | None) -> ChangesResult:
    """The namespace's changes, newest first, so that shortening drops the oldest."""
    [found] = changes(options, Targets([namespace]), seconds)
    wanted = [change for change in reversed(found.changes) if name in (None, change.name)]
    result = ChangesResult(**dict(found) | {"changes": wanted})
    return result.disclosed([ModelSession.for_reading(collector_for(options), namespace).redactor])


def diagnosis(options: Options, namespace: str | None, ask: str | None = None) -> DiagnoseResult:
    targets = Targets([] if namespace is None else [namespace])
    report, collector = diagnose(options, targets, ask), collector_for(options)
    places = {namespace or "", *(cause.namespace for cause in report.causes)} - {""}
    sessions = [ModelSession.for_reading(collector, place) for place in sorted(places)]
    live = {ref: obj for session in sessions for ref, obj in session.context.view.objects.items()}
    shown = ReportView.of(report)
    return DiagnoseResult(
        namespace=shown.namespace or None,
        outcome=shown.outcome,
        reason=shown.reason,
        severity=shown.severity,
        symptoms=shown.symptoms,
        causes=[_with_repairs(collector.kube, cause, live) for cause in report.causes],
        notes=shown.notes,
        examined=shown.coverage.summary,
        not_examined=list(map(str, shown.coverage.gaps)),
    ).disclosed([session.redactor for session in sessions])


def actions(options: Options) -> ActionsResult:
    listed, runbooks = manual_actions.list_actions(options), options.load_config().runbooks
    return ActionsResult(
        actions=[
            KnownAction(**dict(action) | {"parameters": registry()[action.name].model_json_schema()})
            for action in listed.actions
        ],
        runbooks=[KnownRunbook(name=r.name, namespace=r.namespace, target=str(r.workload)) for r in runbooks],
        writes_allowed=listed.writes_allowed,
        writable_namespaces=listed.writable_namespaces,
    )


def _with_repairs(kube: KubeReader, cause: Cause, live: dict[Ref, Json]) -> CauseWithRepairs:
    repairs = [SuggestedRepair(summary=plan.summary, actions=_orders(plan, live)) for plan in cause.repairs]
    reconciler = reconciler_of(kube, live[cause.ref]) if cause.ref in live else None
    git = GitLocationView.of(reconciler.location) if reconciler and reconciler.location else None
    return CauseWithRepairs(**CauseView.of(cause).model_dump(), repairs=repairs, git=git)


def _orders(plan: Plan, live: dict[Ref, Json]) -> list[Json]:
    return [proposable_action(masked_call(call, plan.credential_variables), live) for call in plan.calls]


def proposable_action(call: ActionCall, live: dict[Ref, Json]) -> Json:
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
