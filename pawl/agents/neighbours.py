"""Names the cause of a namespace's symptoms where that lies in another namespace.

A run writes only in its own namespace, so such a cause has no repair there. A run in the cause's namespace takes on
the callers' symptoms, and repairs it.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

from pawl.actions.k8s.workloads import only_replaces_pods
from pawl.agents.ranking import CONVINCING, WELL_FOUNDED, WORTH_TRYING, reweighed
from pawl.domain.objects import Ref
from pawl.domain.plans import Basis, Cause
from pawl.domain.redaction import redact_text
from pawl.domain.signals import Reading, SignalKind
from pawl.evidence.evidence import Evidence, OutwardReference

Analyse = Callable[[Evidence, Collection[Ref], list[Reading]], list[Cause]]
"""Gives the causes of the symptoms that these objects show, and of the further ones given."""
A_GUESS, NOT_TRIED = round(WELL_FOUNDED - 0.05, 2), round(WORTH_TRYING - 0.05, 2)


def with_causes_elsewhere(
    evidence: Evidence, symptoms: list[Reading], causes: list[Cause], analyse: Analyse
) -> list[Cause]:
    """Adds the causes in other namespaces, and drops or marks down the ones here that those account for."""
    if not evidence.neighbours:
        return causes
    home = evidence.view.namespace
    own = {cause.ref for cause in causes if cause.namespace not in evidence.neighbours}
    causes = _followed(evidence, causes, evidence.outward, evidence.neighbours, analyse)
    named = {cause.ref for cause in causes if cause.basis is Basis.CHANGE}
    causes += [cause for cause in _shown_only_by_callers(evidence, symptoms, analyse) if cause.ref not in named]
    # Only the object's own namespace has its history, so what is found there says best what to do about it.
    repairable = {cause.ref for cause in causes if cause.repairs} - own
    causes = [cause for cause in causes if cause.repairs or cause.ref not in repairable]
    # A cluster-wide cause of a neighbour's trouble is not this namespace's to repair either.
    advised = (cause if cause.ref in own else _as_advice(cause, home) for cause in causes)
    return sorted(advised, key=lambda cause: -cause.confidence)


def symptoms_passed_on(caller: Evidence, symptoms: list[Reading], causes: list[Cause], to: Evidence) -> list[Reading]:
    """A caller's symptoms that its causes in the namespace `to` could explain, as those of what it calls there."""
    here = to.view.namespace
    blamed = [cause for cause in causes if cause.namespace == here]
    if not blamed:
        return []
    targets = [each.target for each in caller.references_into(here)]
    target = next((each for each in targets if blamed[0].ref in to.dependencies.needed_by([each])), targets[0])
    affected = {ref for cause in blamed for ref in cause.explains}
    return [_at(target, caller, each) for each in symptoms if _may_come_through(each, affected)]


def _may_come_through(symptom: Reading, affected: Collection[Ref]) -> bool:
    """No reference leads from a client through an ingress controller, so failing requests may come through anything."""
    return symptom.subject is None or symptom.counts_requests or symptom.subject in affected


def _at(target: Ref, caller: Evidence, symptom: Reading) -> Reading:
    kind = SignalKind.CALLS if symptom.kind is SignalKind.CAPACITY else symptom.kind
    return symptom.in_namespace(caller.view.namespace).model_copy(update={"subject": target, "kind": kind, "alert": ""})


def _shown_only_by_callers(evidence: Evidence, symptoms: list[Reading], analyse: Analyse) -> list[Cause]:
    """The changes behind a dependency that shows no symptom of its own. They rule out no cause in this namespace."""
    found: dict[Ref, Cause] = {}
    for reference in (each for each in evidence.outward if each.target.namespace in evidence.neighbours):
        target, affected = reference.target, evidence.dependencies.affected_by([reference.source])
        there = replace(evidence.neighbours[target.namespace], onset=evidence.onset)
        passed_on = [_at(target, evidence, each) for each in symptoms if _may_come_through(each, affected)]
        for cause in analyse(there, (), passed_on):
            if cause.basis is Basis.CHANGE and not all(map(only_replaces_pods, cause.repairs)):
                seen = _seen_through(reference, cause).model_copy(update={"explains": sorted(affected, key=str)})
                found.setdefault(cause.ref, seen)
    return list(found.values())


def _followed(
    evidence: Evidence,
    causes: list[Cause],
    references: Collection[OutwardReference],
    ahead: Mapping[str, Evidence],
    analyse: Analyse,
) -> list[Cause]:
    elsewhere: dict[tuple[Ref, str], Cause] = {}
    behind: dict[Ref, list[Cause]] = {}
    for reference in sorted(references, key=lambda each: not each.failures):
        target = reference.target
        if target.namespace not in ahead:
            continue
        if target not in behind:
            behind[target] = _causes_behind(target, ahead, analyse)
        if not behind[target]:
            continue
        affected = evidence.dependencies.affected_by([reference.source])
        causes = [kept for cause in causes if (kept := _beside(reference, affected, cause))]
        for cause in behind[target]:
            first = elsewhere.setdefault((cause.ref, cause.summary), _seen_through(reference, cause))
            explains = sorted({*first.explains, *affected}, key=str)
            elsewhere[cause.ref, cause.summary] = first.model_copy(update={"explains": explains})
    return [*elsewhere.values(), *causes]


def _causes_behind(target: Ref, neighbours: Mapping[str, Evidence], analyse: Analyse) -> list[Cause]:
    """The causes of what fails among the target and all that it depends on, in its own namespace or further on."""
    there = neighbours[target.namespace]
    path = there.dependencies.needed_by([target])
    found = (cause for cause in analyse(there, path, []) if not path.isdisjoint({cause.ref, *cause.explains}))
    own = [cause.model_copy(update={"explains": []}) for cause in found]
    further = {name: evidence for name, evidence in neighbours.items() if name != target.namespace}
    return _followed(there, own, [each for each in there.outward if each.source in path], further, analyse)


def _as_advice(cause: Cause, home: str) -> Cause:
    """The cause without its repairs in its own namespace, and with the command that makes them."""
    local = [plan for plan in cause.repairs if all(call.target.namespace == home for call in plan.calls)]
    step = cause.next_step
    if there := [plan for plan in cause.repairs if plan not in local]:
        command = f"run `pawl run -n {cause.namespace} -n {home}`, which would " if cause.namespace else ""
        step = command + there[0].summary
    summary = f"in the namespace {cause.namespace}, {cause.summary}" if cause.namespace else cause.summary
    return cause.model_copy(update={"summary": summary, "repairs": local, "next_step": step})


def _seen_through(reference: OutwardReference, cause: Cause) -> Cause:
    """Adds how the cause is reached. With no logged failure to show that it matters here, it is only a guess."""
    source, target = reference.source, reference.target
    link = f"{source} in {source.namespace} depends on {target} in {target.namespace}"
    evidence = [
        *cause.evidence,
        redact_text(f"{link}: {reference.how}") if reference.how else link,
        *reference.failures,
    ]
    confidence = cause.confidence if reference.failures else min(cause.confidence, A_GUESS)
    return cause.model_copy(update={"evidence": list(dict.fromkeys(evidence)), "confidence": confidence})


def _beside(reference: OutwardReference, affected: set[Ref], cause: Cause) -> Cause | None:
    """What is left of a cause in this namespace, given that the reference leads to something that fails."""
    if affected.isdisjoint({cause.ref, *cause.explains}):
        return cause
    if cause.basis is Basis.CHANGE and cause.repairs and not reference.failures:
        return cause  # Nothing shows that the dependency matters here.
    if cause.explanation_confidence < (CONVINCING if reference.failures else WELL_FOUNDED):
        return None
    if not reference.failures or reference.source not in (cause.ref, *cause.explains):
        return cause
    # It may be a second fault, but no repair of it could show a gain while the dependency is down.
    return reweighed(cause, lambda _: NOT_TRIED)
