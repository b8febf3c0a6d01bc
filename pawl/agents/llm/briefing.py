"""The evidence that a model is given unasked: enough to know where to look, and little more."""

import json
from collections.abc import Iterable, Iterator, Sequence

from pawl.agents.llm.scope import ChangeScope
from pawl.agents.llm.session import ModelSession
from pawl.domain.conversation import EvidenceItem, EvidenceKind
from pawl.domain.diff import Change
from pawl.domain.objects import Json, Ref, containers_of, name_of
from pawl.domain.plans import Cause, Plan, Write
from pawl.domain.redaction import masked_write, redact_change, redacted_calls
from pawl.evidence.changes import Happened, TimelineEntry, timeline
from pawl.evidence.coverage import coverage_of
from pawl.evidence.health import health_of
from pawl.evidence.history import format_time
from pawl.evidence.networking import serving_behind
from pawl.evidence.references import pod_spec_in, pod_subjects
from pawl.evidence.workloads import status_of

LINES_PER_WORKLOAD = 3
NEWEST = 4
NEW_FOR = 86_400
FINDINGS = 4
ALWAYS_REPEATED = ("symptoms", "workloads", "findings")
UNLISTED_KINDS = ("ControllerRevision", "EndpointSlice", "Event", "Job", "Pod", "ReplicaSet", "Service")
RECORD, STATE, HEARSAY = EvidenceKind


def brief(session: ModelSession) -> list[EvidenceItem]:
    """All the opening evidence. What is connected with the trouble comes first, so that it is cut last."""
    context, evidence, exhibit = session.context, session.context.evidence, session.redactor.exhibit
    view, graph, members = context.view, evidence.dependencies, ChangeScope(session).members

    def troubled_first(objects: Iterable[Json]) -> list[Json]:
        return sorted(objects, key=lambda obj: (not health_of(view, obj).is_degraded, Ref.of(obj) not in members))

    owners = troubled_first({Ref.of(obj): obj for obj in (*pod_subjects(view), *view.pod_owners)}.values())
    connected = [ref for ref in map(Ref.of, owners) if ref in members]
    uses = {ref: ", ".join(sorted(map(str, graph.direct(ref)))) for ref in connected}
    edits = timeline(evidence)
    made = (edit for edit in edits if edit.what is Happened.CREATED)
    newest = [edit for edit in made if (edit.at or 0) > view.taken_at - NEW_FOR][-NEWEST:]
    observed = [
        *(warning for ref in connected for warning in _warnings(session, view.objects[ref])),
        *(each for ref in sorted(members, key=str) for each in graph.references_of(ref) if each.is_broken),
        *(rate for rate in evidence.error_rates if rate.has_risen),
        *(call for call in evidence.calls if call.failed),
        *(f"node/{name} has {load}" for name, load in view.node_loads.items()),
    ]
    runbooks = [f"{runbook.workload} name={runbook.name}: {runbook.summary}" for runbook in evidence.runbooks]
    optional = [
        exhibit("workloads", STATE, [_owner(session, obj, uses.get(Ref.of(obj), "")) for obj in owners], room=3_000),
        exhibit("services", STATE, [_service(session, each) for each in troubled_first(view.all("Service"))]),
        exhibit("other objects", STATE, _others(session, owners), room=1_000),
        exhibit("observations", STATE, observed),
        exhibit("logs", HEARSAY, _logged(session, connected), "the commonest failures, and what is new", room=3_000),
        exhibit("changes", RECORD, changes(e for e in edits if e.what is not Happened.CREATED), "newest first"),
        exhibit("newest objects", STATE, map(_edit, reversed(newest))),
        exhibit("runbooks", RECORD, runbooks),
        exhibit("findings", HEARSAY, [_finding(*each) for each in numbered_findings(session)], room=3_000),
        exhibit("attempts", STATE, [f"{_calls(plan)[:200]}\n  {result}" for plan, result in session.attempts[::-1]]),
    ]
    return [exhibit("symptoms", STATE, _symptoms(session)), *(each for each in optional if each.lines)]


def news(session: ModelSession, shown: Sequence[EvidenceItem]) -> list[EvidenceItem]:
    """A fresh brief, without the lines that the model has seen."""
    seen = {line for exhibit in shown if exhibit.id not in ALWAYS_REPEATED for line in exhibit.lines}
    fresh = [
        exhibit.model_copy(update={"lines": lines, "cut": ""})
        for exhibit in brief(session)
        if (lines := [line for line in exhibit.lines if line not in seen])
    ]
    return sorted(fresh, key=lambda exhibit: exhibit.id != "attempts")


def during_an_attempt(session: ModelSession, shown: Sequence[EvidenceItem]) -> list[EvidenceItem]:
    """What is new while a change is in place. It goes with the undo, and may be a fault that the first one hid."""
    fresh = (each for each in news(session, shown) if each.id in ("workloads", "observations", "logs"))
    return [each.model_copy(update={"id": f"{each.id}, before the last attempt was undone"}) for each in fresh]


def numbered_findings(session: ModelSession) -> list[tuple[int, Cause]]:
    """The analysers' likeliest causes, with the repairs that are still untried."""
    return [
        (number, cause.model_copy(update={"repairs": [p for p in cause.repairs if p.digest not in session.spent]}))
        for number, cause in enumerate(session.findings[:FINDINGS], start=1)
    ]


def changes(edits: Iterable[TimelineEntry]) -> Iterator[str]:
    """One line for each changed field, newest first."""
    for edit in reversed(list(edits)):
        yield from [f"{_edit(edit)}: {_change(change)}" for change in edit.changes] or [_edit(edit)]


def write_lines(session: ModelSession, write: Write) -> list[str]:
    write = masked_write(write, session.context.evidence.credential_variables)
    return [f"{write.target} {_change(change)}" for change in write.changes] or [f"{write.verb} {write.target}"]


def _symptoms(session: ModelSession) -> Iterator[str]:
    evidence = session.context.evidence
    onset = f", and the symptoms began at {format_time(evidence.onset)}" if evidence.onset else ""
    yield f"in the namespace {session.namespace}, it is {format_time(evidence.view.taken_at)}{onset}"
    yield from [symptom.summary for symptom in session.context.symptoms] or ["no symptom is measured"]
    yield from (f"not seen: {note}" for note in (coverage_of(evidence).why_unknown, *evidence.notes) if note)
    for slo in session.collector.config.slos:
        if slo.namespace == session.namespace:
            yield f"the SLO {slo.name} is {' '.join(slo.query.split())}"


def _owner(session: ModelSession, obj: Json, uses: str) -> str:
    view = session.context.view
    images = ", ".join(f"{c['name']}={c.get('image')}" for c in containers_of(pod_spec_in(obj)[1]))
    status = status_of(view, obj) if obj in view.workloads else None
    state = f"{status.serving} of {status.wanted} serve" if status else health_of(view, obj).reason or "no trouble"
    return "; ".join(filter(None, [f"{Ref.of(obj)}: {state}", images, uses and f"uses {uses}"]))


def _service(session: ModelSession, service: Json) -> str:
    spec = service["spec"]
    ports = ", ".join(f"{port['port']}->{port.get('targetPort')}" for port in spec.get("ports", []))
    selector = ",".join(f"{key}={value}" for key, value in spec.get("selector", {}).items())
    empty = "" if serving_behind(session.context.view, service) else "; no serving pod"
    headless = ", headless" if spec.get("clusterIP") == "None" else ""
    return f"{Ref.of(service)}{headless}: {ports}; selects {selector or spec.get('externalName', 'nothing')}{empty}"


def _others(session: ModelSession, listed: list[Json]) -> Iterator[str]:
    view, known = session.context.view, set(map(Ref.of, listed))
    for kind in sorted(kind for kind in view.kinds if kind not in UNLISTED_KINDS):
        if names := [name_of(obj) for obj in view.all(kind) if Ref.of(obj) not in known]:
            yield f"{kind}: {', '.join(names)}"


def _warnings(session: ModelSession, owner: Json) -> Iterable[object]:
    return {warning.reason: warning for warning in reversed(session.context.pod_warnings(owner))}.values()


def _logged(session: ModelSession, owners: list[Ref]) -> Iterator[object]:
    evidence = session.context.evidence
    for (ref, container), line in evidence.logs.last_lines.items():
        yield f"{ref}, container {container}, last logged: {line}"
    logged = [evidence.dependencies.errors_logged_by(ref) for ref in owners]
    yield from (own[rank] for rank in range(LINES_PER_WORKLOAD) for own in logged if rank < len(own))
    yield from evidence.logs.new_patterns[:LINES_PER_WORKLOAD]


def _edit(edit: TimelineEntry) -> str:
    when, author = f" at {format_time(edit.at)}" if edit.at else "", f" by {edit.author}" if edit.author else ""
    when = f" between {' and '.join(map(format_time, edit.between))}" if edit.between else when
    return f"{edit.target} {edit.what}{when}{author} ({edit.source})"


def _change(change: Change) -> str:
    shown = redact_change(change)
    part = ", in the lines that differ," if shown.lines else ""
    return f"{shown.field}{part} was {json.dumps(shown.old)}, is {json.dumps(shown.new)}"


def _finding(number: int, cause: Cause) -> str:
    ending = f"repair, with `finding`: {cause.repairs[0].summary}" if cause.repairs else cause.next_step
    where = f"{cause.ref} ({cause.confidence})"
    return f"{number}. {where}: {' '.join(cause.summary.split())}" + (f"\n  {ending}" if ending else "")


def _calls(plan: Plan) -> str:
    return "; ".join(f"{call.action} {call.target} {json.dumps(call.params)}" for call in redacted_calls(plan))
