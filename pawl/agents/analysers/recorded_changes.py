"""The analyser of recorded changes to objects of any kind: edits, scalings, creations and deletions.

Other analysers have a workload's pod template, the keys that a workload reads, and where a Service leads.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pawl.agents.analysers.matching import quotes
from pawl.agents.analysers.reverts import NEVER_PATCHED, Suspect, fields_of, recreating, reverting, suspects_in, without
from pawl.agents.context import CLOCK_SLACK, CONVINCING, WELL_FOUNDED, WORTH_NAMING, DiagnosisContext, Repair, cause
from pawl.agents.ranking import Features, confidence_of
from pawl.domain.diff import is_file
from pawl.domain.objects import WORKLOAD_KINDS, Json, Ref, controller_of, dig, labels_of, selects
from pawl.domain.plans import Basis, Cause
from pawl.domain.redaction import masked_change, redact_change
from pawl.evidence.changes import REPLICAS, Happened, TimelineEntry
from pawl.evidence.health import health_of
from pawl.evidence.history import format_time
from pawl.evidence.references import pod_spec_in, references_of
from pawl.evidence.runs import RUN_KINDS


def analyse_recorded_changes(context: DiagnosisContext, found: Sequence[Cause]) -> Iterator[Cause]:
    """Finds the changes on the failing path, in objects for which the causes in `found` have no repair."""
    plans = [plan for known in found for plan in known.repairs]
    repaired = {ref for plan in plans for ref in (*plan.causes, *(call.target for call in plan.calls))}
    cronjobs = map(Ref.of, context.view.all("CronJob"))
    for ref in dict.fromkeys([*context.recorded_changes, *cronjobs]):
        obj, entries = context.view.objects.get(ref), context.recorded_changes.get(ref, [])
        if (
            ref in repaired
            or not ref.namespace
            or (obj and ref.group_kind in NEVER_PATCHED)
            or (obj and controller_of(obj))
        ):
            continue
        causes = [*_edited(context, obj, found), *_created(context, obj, entries, found)] if obj else []
        if entries and entries[-1].what is Happened.DELETED and not obj:
            causes += _deleted(context, entries[-1], found)
        yield from (each for each in causes[:1] if each.confidence >= WORTH_NAMING)


def _edited(context: DiagnosisContext, obj: Json, found: Sequence[Cause]) -> Iterator[Cause]:
    ref = Ref.of(obj)
    if not (suspects := [each for each in suspects_in(context, obj) if _is_ours(context, obj, each)]):
        return
    versions = [obj, without(obj, suspects) or obj]
    if not _is_on_the_failing_path(context, versions):
        return
    failing = _failing_users(context, versions)
    said = [line for each in failing for line in context.said_about(context.view.objects[each])]
    suspects = [each for each in suspects if _fits(context, each.entry) or (failing and each.worked_before)]
    # Only an Ingress is configured by its annotations, and no label of an object changes what it does.
    telling = [s for s in suspects if s.path[0] != "metadata" or (ref.kind == "Ingress" and "annotations" in s.path)]
    telling = [each for each in telling if not each.is_cosmetic]
    quoted = [each for each in suspects if each.path[0] != "metadata" and each.is_named_in(said)]
    if not (chosen := quoted or telling):
        return
    features = Features(
        # A workload's failing pods say nothing of the fields outside its template.
        at_the_failure=ref.group_kind not in WORKLOAD_KINDS and (bool(quoted) or _is_used_directly(ref, failing)),
        fits_the_onset=any(_fits(context, each.entry) for each in chosen),
        worked_before=any(each.worked_before for each in chosen),
        quoted=bool(quoted),
    )
    repairs = reverting(context, obj, chosen, said)
    if quoted and (rest := [each for each in telling if each not in quoted]):
        repairs += reverting(context, obj, [*quoted, *rest], said)
    summary = f"{fields_of(chosen)} of {ref} {'was' if len(chosen) == len(chosen[0].changes) == 1 else 'were'} changed"
    if [each.path for each in chosen] == [REPLICAS]:
        summary = f"{ref} was scaled from {chosen[0].changes[0].old} to {chosen[0].changes[0].new}"
    evidence = [
        *(line for each in chosen[:4] for line in _values_of(context, ref, each)),
        *(_told(each.entry) for each in chosen[:2]),
        len(chosen) > 1 and "no evidence tells these changes apart, so some of them may be innocent",
    ]
    yield _cause(context, ref, summary, features, evidence, repairs, f"take the change of {ref} back", failing, found)


def _created(
    context: DiagnosisContext, obj: Json, entries: Sequence[TimelineEntry], found: Sequence[Cause]
) -> Iterator[Cause]:
    """An object that is new since all was well. Pawl deletes nothing, so it is only named."""
    ref, history = Ref.of(obj), context.evidence.history
    new = [each for each in entries if each.what is Happened.CREATED and not each.by_pawl and _fits(context, each)]
    was_there = any(version.healthy_at or version.good_at for version in history.versions.get(ref, ()))
    if not (new and history.good_objects) or was_there or any(known.ref == ref for known in found):
        return
    shared = context.evidence.dependencies.needs(ref)
    if any(map(context.could_explain, shared)) and not health_of(context.view, obj).is_degraded:
        summary, step = f"{ref} was created as the trouble began", f"ask whoever made {ref} whether it can be removed"
        evidence = [_told(new[0]), f"it uses or governs {', '.join(sorted(map(str, shared))[:3])}"]
        yield _cause(context, ref, summary, Features(fits_the_onset=True), evidence, [], step, set(), found)


def _deleted(context: DiagnosisContext, entry: TimelineEntry, found: Sequence[Cause]) -> Iterator[Cause]:
    ref, before = entry.target, entry.before
    if entry.by_pawl or not (before and entry.seen_healthy and context.evidence.history.last_good(ref)):
        return
    fronts = [each for each in context.view.all("Service") if _selected_only(context, each, before)]
    # Nothing but a Service depends on a workload, and a Job is meant to go.
    if (pod_spec_in(before)[1] and not fronts) or not _is_on_the_failing_path(context, [before, *fronts]):
        return
    failing = _failing_users(context, [before, *fronts])
    if failing or _fits(context, entry):
        said = [line for each in failing for line in context.said_about(context.view.objects[each])]
        names = [ref.name, *(each.target.name for each in references_of(before, context.view) if each.reverse)]
        quoted = any(quotes(line, name) for line in said for name in names)
        features = Features(
            bool(fronts and failing) or quoted or _is_used_directly(ref, failing),
            fits_the_onset=_fits(context, entry),
            worked_before=True,
            quoted=quoted,
        )
        repairs, step = recreating(context, ref), f"restore {ref} from its source, with any data that it had"
        evidence = [_told(entry), "a known-good version of it is on record"]
        yield _cause(context, ref, f"{ref} was deleted", features, evidence, repairs, step, failing, found)


def _cause(
    context: DiagnosisContext,
    ref: Ref,
    summary: str,
    features: Features,
    evidence: Sequence[object],
    repairs: list[Repair],
    next_step: str,
    failing: set[Ref],
    found: Sequence[Cause],
) -> Cause:
    reach = context.evidence.dependencies.affected_by(failing) | context.evidence.dependencies.needed_by(failing)
    # A cause that only names one of the failing objects is no rival to the change that made it fail.
    others = [
        known
        for known in found
        if known.ref != ref and (known.repairs or known.ref not in failing or known.confidence >= CONVINCING)
    ]
    rivals = [known for known in others if not failing or reach & {known.ref, *known.explains}]
    behind = context.evidence.dependencies.direct(ref) & context.view.objects.keys() if ref.kind == "Service" else ()
    has_failing_pods = any(health_of(context.view, context.view.objects[each]).is_degraded for each in behind)
    features = replace(
        features,
        at_the_failure=features.at_the_failure and not has_failing_pods,
        partial=any(known.repairs for known in rivals),
        explained_elsewhere=has_failing_pods or any(known.confidence >= WELL_FOUNDED for known in rivals),
    )
    explains = sorted(failing, key=str)
    return cause(ref, summary, confidence_of(features), evidence, repairs, next_step, explains, Basis.CHANGE)


def _is_used_directly(ref: Ref, failing: set[Ref]) -> bool:
    """Whether the object fails, or what fails reads or calls it. Most failures owe nothing to a right or a policy."""
    return ref in failing or (bool(failing) and ref.group_kind in ("ConfigMap", "Service"))


def _is_ours(context: DiagnosisContext, obj: Json, suspect: Suspect) -> bool:
    """Whether the change is none that another analyser judges, and none that a controller keeps making."""
    kind, path = Ref.of(obj).group_kind, suspect.path
    if path == REPLICAS:
        return bool(suspect.changes[0].old and suspect.changes[0].new) and not context.view.autoscaler_of(obj)
    if kind == "ConfigMap":
        return not any(each.reads(path[-1]) for each in context.evidence.dependencies.consumers_of(Ref.of(obj).name))
    if kind == "Service":
        return path[1:2] != ("selector",) and path[-1] not in ("targetPort", "nodePort") and "clusterIP" not in path[-1]
    return kind not in WORKLOAD_KINDS or path[:2] != ("spec", "template")


def _fits(context: DiagnosisContext, entry: TimelineEntry) -> bool:
    """Whether the change can have been made just before the symptoms began."""
    if entry.at or not entry.between:
        return bool(entry.at) and not context.is_untimely(entry.at or 0)
    earliest, latest = entry.between
    onset = context.evidence.onset or context.view.taken_at
    return earliest <= onset + CLOCK_SLACK and not context.is_untimely(min(latest, onset))


def _is_on_the_failing_path(context: DiagnosisContext, versions: Sequence[Json]) -> bool:
    """Whether a symptom depends on the object, or on what one of its versions routes to or governs."""
    ref, graph = Ref.of(versions[0]), context.evidence.dependencies
    ends = {each.target for obj in versions if not pod_spec_in(obj)[1] for each in references_of(obj, context.view)}
    is_connected = graph.callers_of(ref) or pod_spec_in(versions[0])[1] or (ends and ref.kind != "ConfigMap")
    if ref.group_kind in RUN_KINDS or not is_connected:
        return any(symptom.subject == ref for symptom in context.symptoms)
    return any(map(context.could_explain, {*map(Ref.of, versions), *ends}))


def _failing_users(context: DiagnosisContext, versions: Sequence[Json]) -> set[Ref]:
    """What fails among the object and its users, up to the nearest pods. A call counts if its failure is logged."""
    view, graph = context.view, context.evidence.dependencies
    governed = (each.target for obj in versions for each in references_of(obj, view) if each.reverse)
    reached, failing = list(dict.fromkeys([*map(Ref.of, versions), *governed])), set[Ref]()
    for ref in reached:
        obj = view.objects.get(ref)
        runs_pods = bool(obj and (pod_spec_in(obj)[1] or view.pods_of(obj)))
        if obj and (health_of(view, obj).is_degraded or (runs_pods and graph.errors_logged_by(ref))):
            failing.add(ref)
        if ref.group_kind == "Service":
            failing |= {each.workload for each in graph.errors_logged_about(ref)} & view.objects.keys()
        elif not runs_pods:
            reached += graph.callers_of(ref) - {*reached}
    return failing


def _selected_only(context: DiagnosisContext, service: Json, workload: Json) -> bool:
    selector, labels = dig(service, "spec", "selector"), labels_of(dig(workload, "spec", "template", default={}))
    return bool(selector) and selects({"matchLabels": selector}, labels) and not context.view.pods_behind(service)


def _values_of(context: DiagnosisContext, ref: Ref, suspect: Suspect) -> Iterator[str]:
    for change in (each for each in suspect.changes[:2] if each.path[0] != "binaryData"):
        shown = redact_change(masked_change(change, ref, context.evidence.credential_variables))
        old, new = ("absent" if each is None else json.dumps(each)[:160] for each in (shown.old, shown.new))
        yield f"{change.field} had {old}, and has {new}" if is_file(change.new) else f"{change.field}: {old}, now {new}"


def _told(entry: TimelineEntry) -> str:
    who, when = entry.author and f" by {entry.author}", entry.at and f" at {format_time(entry.at)}"
    return f"{entry.target} {entry.what}{who or ''}{when or ''} ({entry.source})"
