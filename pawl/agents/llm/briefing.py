"""The evidence that a model is given before its first step: enough to know where to look, and little more."""

import json
from collections.abc import Iterable, Iterator

from pawl.agents.llm.session import ModelSession
from pawl.domain.conversation import EvidenceItem, EvidenceKind
from pawl.domain.diff import Change
from pawl.domain.objects import Json, Ref, containers_of, pod_spec_of
from pawl.domain.plans import Cause, Plan
from pawl.domain.redaction import masked_call, redact_change, redact_parameters
from pawl.evidence.changes import Happened, TimelineEntry, changes_between, earlier_templates, timeline
from pawl.evidence.coverage import coverage_of
from pawl.evidence.history import format_time
from pawl.evidence.networking import serving_behind
from pawl.evidence.workloads import status_of, wanted_replicas

LINES_PER_WORKLOAD = 3
NEWEST = 4


def overview(session: ModelSession) -> list[EvidenceItem]:
    """The symptoms, workloads, Services and pods. Troubled workloads come first, so that they are cut last."""
    context, evidence, exhibit = session.context, session.context.evidence, session.redactor.exhibit
    view, members = context.view, session.scope.members
    workloads = sorted(view.workloads, key=lambda workload: Ref.of(workload) not in members)
    ailing = sorted(workloads, key=lambda workload: not context.pod_warnings(workload))
    services = sorted(view.all("Service"), key=lambda service: Ref.of(service) not in members)
    coverage = coverage_of(evidence)
    symptoms = [
        *(symptom.summary for symptom in context.symptoms),
        *(
            [f"they began at {format_time(evidence.onset)}, and it is now {format_time(view.taken_at)}"]
            if evidence.onset
            else []
        ),
        *(f"not seen: {note}" for note in filter(None, [coverage.why_unknown, *evidence.notes])),
        *filter(None, [coverage.summary]),
    ]
    empty = [f"{Ref.of(service)} has no serving pod" for service in services if not serving_behind(view, service)]
    return [
        exhibit("symptoms", EvidenceKind.STATE, "Pawl's measurements", symptoms),
        exhibit("workloads", EvidenceKind.RECORD, "their specs", map(_workload, workloads)),
        exhibit("services", EvidenceKind.RECORD, "their specs", map(_service, services)),
        exhibit(
            "pods", EvidenceKind.STATE, "statuses and events", [*(s for w in ailing for s in _pods(session, w)), *empty]
        ),
    ]


def clues(session: ModelSession) -> list[EvidenceItem]:
    """The dependencies, newest objects, error rates, traces and logged failures."""
    evidence, exhibit = session.context.evidence, session.redactor.exhibit
    dependencies, workloads = evidence.dependencies, list(map(Ref.of, session.scope.workloads))
    uses = [(ref, sorted(map(str, dependencies.direct(ref)))) for ref in workloads]
    logged = [dependencies.errors_logged_by(ref)[:LINES_PER_WORKLOAD] for ref in workloads]
    last_lines = [
        f"{ref}, container {name}, last logged: {line}" for (ref, name), line in evidence.logs.last_lines.items()
    ]
    log_patterns = [own[rank] for rank in range(LINES_PER_WORKLOAD) for own in logged if rank < len(own)]
    log_patterns += evidence.logs.new_patterns[:LINES_PER_WORKLOAD]
    made = [edit for edit in reversed(timeline(evidence)) if edit.what is Happened.CREATED][:NEWEST]
    loads = evidence.view.node_loads.items()
    optional = [
        exhibit(
            "calls", EvidenceKind.STATE, "specs, logs and traces", [f"{r} uses {', '.join(u)}" for r, u in uses if u]
        ),
        exhibit("newest objects", EvidenceKind.STATE, "their metadata", map(_edit, made)),
        exhibit(
            "error rates", EvidenceKind.STATE, "Prometheus", [rate for rate in evidence.error_rates if rate.has_risen]
        ),
        exhibit("nodes", EvidenceKind.STATE, "their pods and metrics", [f"node/{n} has {load}" for n, load in loads]),
        exhibit("traces", EvidenceKind.STATE, "Jaeger", [call for call in evidence.calls if call.failed]),
    ]
    source = f"recent failures, the {LINES_PER_WORKLOAD} commonest kinds for each workload"
    return [
        *(e for e in optional if e.lines),
        exhibit("logs", EvidenceKind.HEARSAY, source, [*last_lines, *log_patterns]),
    ]


def history(session: ModelSession) -> list[EvidenceItem]:
    """What changed, what the analysers found, and which plans have been tried."""
    exhibit, edits = session.redactor.exhibit, timeline(session.context.evidence)
    changed = changes(edit for edit in edits if edit.what is not Happened.CREATED)
    tried = [f"{plan.summary} {_calls(plan)}: {result}" for plan, result in session.spent]
    return [
        exhibit("changes", EvidenceKind.RECORD, "revisions, manifests and snapshots, newest first", changed),
        exhibit(
            "findings", EvidenceKind.HEARSAY, "Pawl's rules, which may be wrong", map(_finding, session.findings[:4])
        ),
        *([exhibit("attempts", EvidenceKind.STATE, "the journal", tried)] if tried else []),
    ]


def action_inputs(session: ModelSession, causes: list[Cause]) -> list[EvidenceItem]:
    """Earlier pod templates and runbooks, which some actions take as parameters and no tool would show."""
    evidence, exhibit = session.context.evidence, session.redactor.exhibit
    blamed = [w for w in evidence.view.workloads if Ref.of(w) in [cause.ref for cause in causes]]
    records = [
        f"{Ref.of(workload)} source={record.key} ({record.source}) {_change(change)}"
        for workload in blamed
        for record in earlier_templates(evidence, workload)[:3]
        for change in changes_between(record.template, workload["spec"]["template"])
    ]
    runbooks = [f"{runbook.workload} name={runbook.name}: {runbook.summary}" for runbook in evidence.runbooks]
    found = [
        exhibit("records", EvidenceKind.RECORD, "earlier pod templates, against the present one", records),
        exhibit("runbooks", EvidenceKind.RECORD, "the configuration", runbooks),
    ]
    return [each for each in found if each.lines]


def changes(edits: Iterable[TimelineEntry]) -> Iterator[str]:
    """One line for each changed field, newest first. Each stands alone, so that it can be quoted."""
    for edit in reversed(list(edits)):
        yield from [f"{_edit(edit)}: {_change(change)}" for change in edit.changes] or [_edit(edit)]


def _edit(edit: TimelineEntry) -> str:
    when, author = f" at {format_time(edit.at)}" if edit.at else "", f" by {edit.author}" if edit.author else ""
    when = f" between {' and '.join(map(format_time, edit.between))}" if edit.between else when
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


def _pods(session: ModelSession, workload: Json) -> list[str]:
    status, pod_warnings = status_of(session.context.view, workload), session.context.pod_warnings(workload)
    distinct = {pod_warning.reason: pod_warning for pod_warning in reversed(pod_warnings)}
    return [f"{Ref.of(workload)}: {status.serving} of {status.wanted} serve", *map(str, distinct.values())]


def _finding(cause: Cause) -> str:
    repair = f"; repair: {_calls(cause.repairs[0])}" if cause.repairs else f"; {cause.next_step}"
    return f"{cause.ref} ({cause.confidence}): {' '.join(cause.summary.split())[:240]}{repair}"


def _calls(plan: Plan) -> str:
    calls = [masked_call(call, plan.credential_variables) for call in plan.calls]
    shown = [{"action": c.action, "target": str(c.target), "params": redact_parameters(c.params)} for c in calls]
    return json.dumps(shown)
