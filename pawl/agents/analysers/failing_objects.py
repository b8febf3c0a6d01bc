"""Analyser that follows references from each symptom to the deepest failing object, and quotes its program."""

from collections.abc import Iterator

from pawl.agents.candidates import Candidate, Finding
from pawl.agents.context import DiagnosisContext
from pawl.domain.objects import WORKLOAD_KINDS, Json, Ref, dig
from pawl.domain.redaction import redact_text
from pawl.domain.signals import Reading, SignalKind
from pawl.evidence.expectations import why_service_is_needed
from pawl.evidence.health import health_of
from pawl.evidence.pod_warnings import CRASH
from pawl.evidence.reference_fields import subject_for

QUOTED = 240


def analyse_failing_objects(context: DiagnosisContext) -> Iterator[Candidate]:
    symptoms, trails = _failures_shown(context), dict[Ref, set[Ref]]()
    for subject in reversed(symptoms):
        for root in _deepest(context, subject, {subject}):
            trails.setdefault(root, set()).add(subject)
    for root, trail in trails.items():
        if not health_of(context.view, context.view.objects[root]).broken:  # A broken reference says more.
            yield _failure(context, root, symptoms.get(root), trail)
    for workload in filter(context.fails_by_itself, context.workloads):
        if (ref := Ref.of(workload)) not in trails and context.could_explain(ref):
            logged = context.own_errors(workload)
            words = "".join(f": {redact_text(each.text)[:QUOTED]}" for each in logged[:1])
            summary = f"the failures seem to begin at {ref}{words}"
            yield Candidate(ref, summary, Finding.FAILURE, logged[:3] or [summary], (), _look_at(ref), [ref])


def _failures_shown(context: DiagnosisContext) -> dict[Ref, Reading]:
    """The subjects that are themselves seen to fail. An SLO's subject is only where requests are counted."""
    shown = (each for each in reversed(context.symptoms) if each.kind in (SignalKind.CAPACITY, SignalKind.CALLS))
    return {each.subject: each for each in shown if each.subject and each.subject in context.view.objects}


def _deepest(context: DiagnosisContext, ref: Ref, seen: set[Ref]) -> list[Ref]:
    """The failing objects that this one's failure leads to, and beyond which it leads no further."""
    deeper = [each for each in _failing_dependencies(context, ref) if each not in seen]
    seen.update(deeper)
    return [root for each in deeper for root in _deepest(context, each, seen)] or [ref]


def _failing_dependencies(context: DiagnosisContext, ref: Ref) -> Iterator[Ref]:
    """What the object needs that fails too. Pods may do without a Service, so a call counts only if a log shows it."""
    view, graph, obj = context.view, context.evidence.dependencies, context.view.objects[ref]
    if health_of(view, obj).broken:
        return
    for needed in sorted(graph.direct(ref) & view.objects.keys(), key=str):
        other = view.objects[needed]
        is_a_call = needed.group_kind == "Service" and context.runs_pods(obj)
        if is_a_call and not any(log_pattern.workload == ref for log_pattern in graph.errors_logged_about(needed)):
            continue
        if _is_failing(context, other) or (ref.group_kind == "Service" and dig(other, "spec", "replicas") == 0):
            yield Ref.of(subject_for(view, other))


def _is_failing(context: DiagnosisContext, obj: Json) -> bool:
    ref, subjects = Ref.of(obj), _failures_shown(context).keys()
    behind = context.evidence.dependencies.direct(ref) if ref.group_kind == "Service" else set()
    return health_of(context.view, obj).is_degraded or not subjects.isdisjoint({ref, *behind})


def _failure(context: DiagnosisContext, ref: Ref, symptom: Reading | None, trail: set[Ref]) -> Candidate:
    view, graph, obj = context.view, context.evidence.dependencies, context.view.objects[ref]
    health, last_words = health_of(view, obj), context.own_words(obj)
    summary = f"{ref} {health.reason}" if health.is_degraded else symptom.summary if symptom else f"{ref} is failing"
    warnings = sorted(context.pod_warnings(obj), key=lambda warning: warning.reason != CRASH)
    events = [event for event in view.events_of(obj) if event.get("type") == "Warning"]
    logged = [e for e in (*graph.errors_logged_by(ref), *graph.errors_logged_about(ref)) if e.text != last_words]
    evidence = [
        summary,
        *(why_service_is_needed(context.evidence, obj)[:2] if ref.group_kind == "Service" else ()),
        *warnings[:2],
        *(f"{ref}: {event.get('reason')}: {event.get('message', '')[:QUOTED]}" for event in events[-1:]),
        last_words and f"{ref} logged: {last_words}",
        *logged[:2],
    ]
    if dig(obj, "spec", "replicas") == 0 and ref.group_kind not in WORKLOAD_KINDS:
        summary = f"{ref} is scaled to zero, and is needed"
    elif last_words:
        summary += f"; it logged: {redact_text(last_words)[:QUOTED]}"
    return Candidate(ref, summary, Finding.FAILURE, evidence, (), _look_at(ref), sorted({ref, *trail}, key=str))


def _look_at(ref: Ref) -> str:
    return f"Pawl knows no repair for this: start with `kubectl -n {ref.namespace} describe {ref}`"
