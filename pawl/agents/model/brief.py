"""The evidence that a model is given before its first step: enough to know where to look, and little more."""

import json
from collections.abc import Iterable, Iterator

from pawl.agents.model.sitting import Sitting
from pawl.domain.exhibits import Exhibit, Nature
from pawl.domain.fields import Change
from pawl.domain.objects import Json, Ref, containers_of, pod_spec_of
from pawl.domain.plans import Cause, Plan
from pawl.domain.redaction import masked_call, redact_change, redact_parameters
from pawl.sensing.capacity import serving_behind
from pawl.sensing.history import clock
from pawl.sensing.templates import changes_between, earlier_templates
from pawl.sensing.timeline import Edit, timeline
from pawl.sensing.workloads import status_of, wanted_replicas

LINES_PER_WORKLOAD = 3
NEWEST = 4


def overview(sitting: Sitting) -> list[Exhibit]:
    """The symptoms, workloads, Services and pods. Troubled workloads come first, so that they are cut last."""
    case, evidence, exhibit = sitting.case, sitting.case.evidence, sitting.clerk.exhibit
    view, members = case.view, sitting.scope.members
    workloads = sorted(view.workloads, key=lambda workload: Ref.of(workload) not in members)
    ailing = sorted(workloads, key=lambda workload: not case.ailments(workload))
    services = sorted(view.all("Service"), key=lambda service: Ref.of(service) not in members)
    symptoms = [
        *(symptom.summary for symptom in case.symptoms),
        *([f"they began at {clock(evidence.onset)}, and it is now {clock(view.taken_at)}"] if evidence.onset else []),
        *(f"not seen: {note}" for note in evidence.notes),
    ]
    empty = [f"{Ref.of(service)} has no serving pod" for service in services if not serving_behind(view, service)]
    return [
        exhibit("symptoms", Nature.STATE, "Pawl's measurements", symptoms),
        exhibit("workloads", Nature.RECORD, "their specs", map(_workload, workloads)),
        exhibit("services", Nature.RECORD, "their specs", map(_service, services)),
        exhibit("pods", Nature.STATE, "statuses and events", [*(s for w in ailing for s in _pods(sitting, w)), *empty]),
    ]


def clues(sitting: Sitting) -> list[Exhibit]:
    """The dependencies, newest objects, error rates, traces and logged failures."""
    evidence, exhibit = sitting.case.evidence, sitting.clerk.exhibit
    dependencies, workloads = evidence.dependencies, list(map(Ref.of, sitting.scope.workloads))
    uses = [(ref, sorted(map(str, dependencies.direct(ref)))) for ref in workloads]
    logged = [dependencies.complaints_by(ref)[:LINES_PER_WORKLOAD] for ref in workloads]
    last_words = [
        f"{ref}, container {name}, last logged: {line}" for (ref, name), line in evidence.logs.last_words.items()
    ]
    complaints = [own[rank] for rank in range(LINES_PER_WORKLOAD) for own in logged if rank < len(own)]
    made = [edit for edit in reversed(timeline(evidence)) if edit.what == "was created"][:NEWEST]
    optional = [
        exhibit("calls", Nature.STATE, "specs, logs and traces", [f"{r} uses {', '.join(u)}" for r, u in uses if u]),
        exhibit("newest objects", Nature.STATE, "their metadata", map(_edit, made)),
        exhibit("error rates", Nature.STATE, "Prometheus", [rate for rate in evidence.error_rates if rate.has_risen]),
        exhibit("traces", Nature.STATE, "Jaeger", [call for call in evidence.calls if call.failed]),
    ]
    source = f"recent failures, the {LINES_PER_WORKLOAD} commonest kinds for each workload"
    return [*(e for e in optional if e.lines), exhibit("logs", Nature.HEARSAY, source, [*last_words, *complaints])]


def history(sitting: Sitting) -> list[Exhibit]:
    """What changed, what the analysers found, and which plans have been tried."""
    exhibit, edits = sitting.clerk.exhibit, timeline(sitting.case.evidence)
    changed = changes(edit for edit in edits if edit.what != "was created")
    tried = [f"{plan.summary} {_calls(plan)}: {result}" for plan, result in sitting.spent]
    return [
        exhibit("changes", Nature.RECORD, "revisions, manifests and snapshots, newest first", changed),
        exhibit("findings", Nature.HEARSAY, "Pawl's rules, which may be wrong", map(_finding, sitting.findings[:4])),
        *([exhibit("attempts", Nature.STATE, "the journal", tried)] if tried else []),
    ]


def means(sitting: Sitting, causes: list[Cause]) -> list[Exhibit]:
    """Earlier pod templates and runbooks, which some actions take as parameters and no tool would show."""
    evidence, exhibit = sitting.case.evidence, sitting.clerk.exhibit
    blamed = [w for w in evidence.view.workloads if Ref.of(w) in [cause.ref for cause in causes]]
    records = [
        f"{Ref.of(workload)} source={record.key} ({record.source}) {_change(change)}"
        for workload in blamed
        for record in earlier_templates(evidence, workload)[:3]
        for change in changes_between(record.template, workload["spec"]["template"])
    ]
    runbooks = [f"{runbook.workload} name={runbook.name}: {runbook.summary}" for runbook in evidence.runbooks]
    found = [
        exhibit("records", Nature.RECORD, "earlier pod templates, against the present one", records),
        exhibit("runbooks", Nature.RECORD, "the configuration", runbooks),
    ]
    return [each for each in found if each.lines]


def changes(edits: Iterable[Edit]) -> Iterator[str]:
    """One line for each changed field, newest first. Each stands alone, so that it can be quoted."""
    for edit in reversed(list(edits)):
        yield from [f"{_edit(edit)}: {_change(change)}" for change in edit.changes] or [_edit(edit)]


def _edit(edit: Edit) -> str:
    when, author = f" at {clock(edit.at)}" if edit.at else "", f" by {edit.author}" if edit.author else ""
    return f"{edit.target} {edit.what}{when}{author} ({edit.source})"


def _change(change: Change) -> str:
    shown = redact_change(change)
    part = ", in the lines that differ," if shown.lines else ""
    return f"{shown.field}{part} was {json.dumps(shown.old)}, is {json.dumps(shown.new)}"


def _workload(workload: Json) -> str:
    containers = [
        f"{c['name']} ({c['image']}{''.join(f', port {_port(port)}' for port in c.get('ports', []))})"
        for c in containers_of(pod_spec_of(workload))
    ]
    return f"{Ref.of(workload)}: replicas {wanted_replicas(workload)}; {', '.join(containers)}"


def _port(port: Json) -> str:
    return f"{port['containerPort']} {port.get('name', '')}".strip()


def _service(service: Json) -> str:
    spec = service["spec"]
    ports = ", ".join(f"{port['port']}->{port.get('targetPort')}" for port in spec.get("ports", []))
    selector = ",".join(f"{key}={value}" for key, value in spec.get("selector", {}).items())
    return f"{Ref.of(service)}: {ports}; selects {selector or spec.get('externalName', 'nothing')}"


def _pods(sitting: Sitting, workload: Json) -> list[str]:
    status, ailments = status_of(sitting.case.view, workload), sitting.case.ailments(workload)
    distinct = {ailment.reason: ailment for ailment in reversed(ailments)}
    return [f"{Ref.of(workload)}: {status.serving} of {status.wanted} serve", *map(str, distinct.values())]


def _finding(cause: Cause) -> str:
    repair = f"; repair: {_calls(cause.repairs[0])}" if cause.repairs else f"; {cause.next_step}"
    return f"{cause.ref} ({cause.confidence}): {' '.join(cause.summary.split())[:240]}{repair}"


def _calls(plan: Plan) -> str:
    calls = [masked_call(call, plan.credential_variables) for call in plan.calls]
    shown = [{"action": c.action, "target": str(c.target), "params": redact_parameters(c.params)} for c in calls]
    return json.dumps(shown)
