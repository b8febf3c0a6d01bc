"""Evidence for an outside agent. None of it needs a database."""

from pawl.actions.registry import registry
from pawl.agents.case import Case
from pawl.agents.model.answers import Look
from pawl.agents.model.lookups import ROOM, TOOLS
from pawl.agents.model.sitting import Sitting
from pawl.config import Config
from pawl.domain.exhibits import Exhibit
from pawl.domain.objects import Json
from pawl.domain.plans import Call
from pawl.domain.redaction import redact
from pawl.sensing.evidence import Evidence
from pawl.sensing.senses import Senses
from pawl.sensing.view import look, namespace_uid
from pawl.service import catalog, changes, diagnosing
from pawl.service.documents import cause_document, report_document
from pawl.service.options import Options
from pawl.service.outsiders.disclosure import disclosed, errors_through


class WithoutModel(Options):
    """The caller is a model itself. It needs no key to Pawl's, and cannot run up its bill."""

    def model_in(self, config: Config) -> None:
        return None


def look_up(options: Options, namespace: str, asked: Look) -> Exhibit:
    sitting = _sitting(diagnosing.senses_for(options), namespace)
    with errors_through(sitting.clerk):
        nature, source, lines = TOOLS[asked.tool](sitting, asked)
    return sitting.clerk.exhibit(f"{asked.tool} {asked.target}", nature, source, lines, ROOM, asked.skip or 0)


def timeline(options: Options, namespace: str, seconds: float, name: str | None) -> Json:
    """Newest first, so that it is the oldest that is cut."""
    found = changes.changes(options, namespace, seconds)
    wanted = [change for change in reversed(found["changes"]) if name in (None, change["name"])]
    return disclosed({**found, "changes": wanted}, [_sitting(diagnosing.senses_for(options), namespace).clerk])


def diagnosis(options: Options, namespace: str | None) -> Json:
    report, senses = diagnosing.diagnose(options, namespace), diagnosing.senses_for(options)
    document = report_document(report)
    causes = [
        cause_document(cause)
        | {"repairs": [{"summary": p.summary, "actions": list(map(_order, p.calls))} for p in cause.repairs]}
        for cause in report.causes
    ]
    places = {namespace} if namespace else {cause.namespace for cause in report.causes} - {""}
    kept = {key: document[key] for key in ("namespace", "outcome", "reason", "severity", "symptoms", "notes")}
    return disclosed({**kept, "causes": causes}, [_sitting(senses, place).clerk for place in sorted(places)])


def actions(options: Options) -> Json:
    listed, runbooks = catalog.list_actions(options), options.load_config().runbooks
    return {
        **listed,
        "actions": [{**a, "parameters": registry()[a["name"]].model_json_schema()} for a in listed["actions"]],
        "runbooks": [{"name": r.name, "namespace": r.namespace, "target": str(r.workload)} for r in runbooks],
    }


def _order(call: Call) -> Json:
    """In the form in which it can be proposed."""
    return {"action": call.action, "target": str(call.target), "params": redact(call.params)}


def _sitting(senses: Senses, namespace: str) -> Sitting:
    """The specs tell the clerk which credentials to look for. Prometheus is left out, since it may be down."""
    namespace_uid(senses.kube, namespace)
    return Sitting(None, senses, Case(Evidence(look(senses.kube, namespace)), []))
