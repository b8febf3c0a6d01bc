"""The analyser for objects of any kind. It follows references from each symptom to the deepest failing object.

It names that object, the field at fault, what Kubernetes says and the program's last words. A reference that
leads nowhere gets its repair.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from pawl.agents.analysers.matching import quotes
from pawl.agents.analysers.reference_repairs import repairs_of
from pawl.agents.context import WELL_FOUNDED, WORTH_NAMING, DiagnosisContext, Repair, cause
from pawl.agents.ranking import Features, confidence_of
from pawl.domain.objects import WORKLOAD_KINDS, Json, Ref, dig
from pawl.domain.plans import Cause
from pawl.domain.redaction import redact_text
from pawl.domain.reports import a_few_of
from pawl.domain.signals import Reading, SignalKind
from pawl.evidence.expectations import needed_addresses, why_service_is_needed
from pawl.evidence.health import health_of
from pawl.evidence.pod_warnings import CRASH
from pawl.evidence.reference_fields import Reference, Resolution, subject_for
from pawl.evidence.references import pod_spec_in, pod_subjects

QUOTED = 240


def analyse_broken_references(context: DiagnosisContext) -> Iterator[Cause]:
    """Finds a reference that keeps pods from starting, in the words of the kubelet or of admission."""
    for obj in pod_subjects(context.view):
        ref = Ref.of(obj)
        is_failing = ref.group_kind in WORKLOAD_KINDS or health_of(context.view, obj).is_degraded
        if is_failing and (broken := _said_to_be_missing(context, obj)):
            features = Features(at_the_failure=True, broken_reference=True, quoted=True)
            yield _cause(context, ref, broken, confidence_of(features), None, set())


def _said_to_be_missing(context: DiagnosisContext, obj: Json) -> list[Reference]:
    """The references that Kubernetes says lead nowhere. It also knows of the objects that Pawl may not read."""
    said = " ".join(each.message for each in context.pod_warnings(obj) if each.reason not in (CRASH, "Unhealthy"))
    found = []
    for each in context.evidence.dependencies.references_of(Ref.of(obj)) if said else ():
        # Addresses and claims have analysers of their own, and a Secret may have been made since the message.
        is_back = each.target.kind == "Secret" and each.wanted in (context.evidence.secret_times or {})
        if each.optional or is_back or each.target.group_kind in ("Service", "PersistentVolumeClaim"):
            continue
        is_not_found = f'{each.target.kind.lower()} "{each.wanted}" not found' in said.lower()
        if (each.is_broken and quotes(said, each.wanted)) or (each.resolution is Resolution.UNKNOWN and is_not_found):
            found.append(replace(each, resolution=Resolution.BROKEN))
    return found


def analyse_failing_objects(context: DiagnosisContext, found: Sequence[Cause]) -> Iterator[Cause]:
    """Finds where the symptoms begin that the causes in `found` leave unexplained."""
    named = {ref for known in found for ref in (known.ref, *(known.explains if known.confidence >= 0.5 else ()))}
    explained = {ref for known in found if known.confidence >= WELL_FOUNDED for ref in (known.ref, *known.explains)}
    symptoms = {s.subject: s for s in reversed(context.symptoms) if s.subject and _shows_a_failure(context, s)}
    trails: dict[Ref, set[Ref]] = {}
    for subject in reversed(symptoms):
        for root in _deepest(context, subject, {subject}):
            trails.setdefault(root, set()).add(subject)
    for root, trail in trails.items():
        broken = _broken_references(context, context.view.objects[root])
        ends = {root, *(end for each in broken for end in (each.target, each.holder))}
        # A mere guess at the object does not stand in for a reference that is seen to lead nowhere.
        if ends & ({known.ref for known in found if known.repairs} | explained if broken else named):
            continue
        needs = context.evidence.dependencies.needs(root) if _runs_pods(context, root) else set()
        is_behind = bool(needs & ((named | trails.keys()) - trail - ends))
        is_partial = is_behind or bool(trail & explained) or not _is_the_whole_story(context, root, trail)
        features = Features(
            at_the_failure=True,
            broken_reference=bool(broken),
            # A workload's failing pods are for the other analysers, or a model, to explain.
            partial=is_partial if broken else not is_behind and (is_partial or root.group_kind in WORKLOAD_KINDS),
            explained_elsewhere=is_behind and not broken,
        )
        yield _cause(context, root, broken, confidence_of(features), symptoms.get(root), trail)
    if not named and not trails:
        for workload in filter(context.fails_by_itself, context.view.workloads):
            ref, blame = Ref.of(workload), context.own_errors(workload)
            summary = f"the failures seem to begin at {ref}"
            yield cause(ref, summary, WORTH_NAMING, blame[:3], next_step=_look_at(ref), explains=[ref])


def _shows_a_failure(context: DiagnosisContext, symptom: Reading) -> bool:
    """Whether the symptom's subject is itself seen to fail. An SLO's subject is only where requests are counted."""
    return symptom.kind in (SignalKind.CAPACITY, SignalKind.CALLS) and symptom.subject in context.view.objects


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
        is_a_call = needed.group_kind == "Service" and _runs_pods(context, ref)
        if is_a_call and not any(log_pattern.workload == ref for log_pattern in graph.errors_logged_about(needed)):
            continue
        if _is_failing(context, other) or (ref.group_kind == "Service" and _is_parked(other)):
            yield Ref.of(subject_for(view, other))


def _is_failing(context: DiagnosisContext, obj: Json) -> bool:
    ref = Ref.of(obj)
    subjects = {symptom.subject for symptom in context.symptoms if _shows_a_failure(context, symptom)}
    behind = context.evidence.dependencies.direct(ref) if ref.group_kind == "Service" else set()
    return health_of(context.view, obj).is_degraded or not subjects.isdisjoint({ref, *behind})


def _is_parked(obj: Json) -> bool:
    return bool(dig(obj, "spec", "replicas") == 0)


def _runs_pods(context: DiagnosisContext, ref: Ref) -> bool:
    obj = context.view.objects[ref]
    return bool(pod_spec_in(obj)[1] or context.view.pods_of(obj))


def _is_the_whole_story(context: DiagnosisContext, root: Ref, trail: set[Ref]) -> bool:
    """Whether the root accounts for more than itself, or for all there is. A failed Job explains no failing SLO."""
    obj, reach = context.view.objects[root], context.evidence.dependencies.affected_by([root])
    serves = any(
        ref.group_kind == "Service" for ref in (*reach, *(e.target for e in health_of(context.view, obj).broken))
    )
    others = (s for s in context.symptoms if s.subject not in reach and (s.subject or s.counts_requests or not s.alert))
    return serves or bool(trail - {root}) or not any(others)


def _broken_references(context: DiagnosisContext, obj: Json) -> list[Reference]:
    """The object's references that lead nowhere and bear on its failure.

    Running pods outlive much of what they were started with, so theirs count only if an event or a log names them.
    """
    ref, health = Ref.of(obj), health_of(context.view, obj)
    broken = [each for each in context.evidence.dependencies.references_of(ref) if each.is_broken]
    if health.broken or not _runs_pods(context, ref):
        return list(health.broken or broken)
    said = " ".join(context.said_about(obj))
    quoted = [each for each in broken if quotes(said, each.wanted)]
    return quoted or ([] if health.is_degraded else needed_addresses(context.evidence, obj))


def _cause(
    context: DiagnosisContext,
    ref: Ref,
    broken: list[Reference],
    confidence: float,
    symptom: Reading | None,
    trail: set[Ref],
) -> Cause:
    view, graph, obj = context.view, context.evidence.dependencies, context.view.objects[ref]
    health, last_words = health_of(view, obj), context.own_words(obj)
    stated = f"{ref} {health.reason}" if health.is_degraded else ""
    if broken:
        summary = str(broken[0]) if broken[0].holder == ref else f"{ref} fails because {broken[0]}"
    elif _is_parked(obj):
        summary = f"{ref} is scaled to zero, and is needed"
    else:
        summary = stated or (symptom.summary if symptom else f"{ref} is failing")
        summary += f"; it logged: {redact_text(last_words)[:QUOTED]}" if last_words else ""
    warnings = sorted(context.pod_warnings(obj), key=lambda warning: warning.reason != CRASH)
    events = [event for event in view.events_of(obj) if event.get("type") == "Warning"]
    evidence = [
        "" if health.broken else stated,
        *broken[1:3],
        *(f"{each.field} could be {a_few_of(each.candidates)}" for each in broken[:1] if each.candidates),
        *(why_service_is_needed(context.evidence, obj)[:2] if ref.group_kind == "Service" else ()),
        *warnings[:2],
        *(f"{ref}: {event.get('reason')}: {event.get('message', '')[:QUOTED]}" for event in events[-1:]),
        last_words and f"{ref} logged: {last_words}",
        *[each for each in (*graph.errors_logged_by(ref), *graph.errors_logged_about(ref)) if each.text != last_words][
            :2
        ],
    ]
    next_step, at_fault, repairs = _look_at(ref), ref, list[Repair]()
    if broken:
        at_fault, repairs = repairs_of(context, broken)
        next_step = f"correct {broken[0].field} of {broken[0].holder}, or bring back what it refers to"
        if at_fault == broken[0].target and not broken[0].part:
            summary = f"{at_fault} is missing, and {ref} cannot work without it"
            evidence = [broken[0], *evidence]
    fronts = [each for each in (ref, *graph.callers_of(ref)) if each.group_kind == "Service"]
    callers = {log_pattern.workload for service in fronts for log_pattern in graph.errors_logged_about(service)}
    explains = sorted({ref, *trail, *callers}, key=str)
    evidence = evidence if any(evidence) else [summary]
    return cause(at_fault, summary, confidence, evidence, repairs, next_step, explains)


def _look_at(ref: Ref) -> str:
    return f"Pawl knows no repair for this: start with `kubectl -n {ref.namespace} describe {ref}`"
