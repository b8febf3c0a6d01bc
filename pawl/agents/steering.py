"""Sets a person's word beside the analysers' findings. What comes of it is proposed and judged like any plan."""

from pawl.actions.k8s.rollout_undo import RolloutUndo
from pawl.agents.case import cause
from pawl.agents.hints import Hint, read_hint
from pawl.domain.objects import WORKLOAD_KINDS, Ref
from pawl.domain.plans import Cause, Plan
from pawl.domain.redaction import redact_text
from pawl.domain.signals import Reading
from pawl.domain.steering import Steering
from pawl.sensing.evidence import Evidence
from pawl.sensing.workloads import revisions_of

NAMED_CONFIDENCE = 0.97
"""The confidence of a cause that a person has named."""
DICTATED_CONFIDENCE = 1
"""The confidence of a plan that a person wrote. The plans of analysers and of case memory never exceed 0.97."""


def steered(steering: Steering, evidence: Evidence, symptoms: list[Reading], causes: list[Cause]) -> list[Cause]:
    """Applies a fork's edit to the causes. An edited cause replaces them, and a hint or a plan is ranked first."""
    hint = hint_in(steering, evidence, symptoms, causes)
    plans = list(filter(None, [steering.plan, _plan_of(hint)]))
    named = [*filter(None, [steering.cause]), *hint.named]
    pointed_at = [found for ref in named for found in _causes_for_named(ref, evidence, causes)]
    pointed_at.sort(key=lambda found: not found.repairs)
    others = [] if steering.cause else [found for found in causes if found.ref not in named]
    return within(steering.only, [*map(_cause_for_plan, plans), *pointed_at, *others])


def within(only: list[Ref] | None, causes: list[Cause]) -> list[Cause]:
    """Drops the causes and repairs that lie outside `only`. An empty `only` is no limit."""
    if not only:
        return causes
    kept = []
    for found in causes:
        repairs = [plan for plan in found.repairs if all(call.target in only for call in plan.calls)]
        if repairs or found.ref in only:
            kept.append(found.model_copy(update={"repairs": repairs}))
    return kept


def hint_in(steering: Steering, evidence: Evidence, symptoms: list[Reading], causes: list[Cause]) -> Hint:
    """Parses the edit's hint, and sets aside whatever it says about objects outside `only`."""
    likeliest = [*(found.ref for found in causes[:1]), *(symptom.subject for symptom in symptoms if symptom.subject)]
    hint = read_hint(steering.hint or "", evidence, steering.only or likeliest)
    if outside := [ref for ref in hint.targets if steering.only and ref not in steering.only]:
        hint.named = [ref for ref in hint.named if ref not in outside]
        hint.calls = [(words, call) for words, call in hint.calls if call.target not in outside]
        hint.problems += [f"{ref} is outside the branch's task" for ref in dict.fromkeys(outside)]
    return hint


def is_dictated(plan: Plan | None, causes: list[Cause]) -> bool:
    """Whether the plan came from a fork's edit. If so, no plan of the model's is tried before it."""
    if plan is None or not any(plan in found.repairs for found in causes):
        return False
    # A fork of an external agent's request inherits that request as its plan.
    return plan.confidence == DICTATED_CONFIDENCE or plan.outsider is not None


def notes_on(hint: Hint, has_model: bool) -> list[str]:
    """Tells the author which parts of the hint had no effect."""
    notes = [f"unused in the hint: {problem}" for problem in hint.problems]
    if not has_model and (words := redact_text(" ".join(hint.unused))):
        notes.append(f"unused in the hint, since without a model only objects and field=value count: {words}")
    return notes


def _plan_of(hint: Hint) -> Plan | None:
    summary = ", and ".join(f"set {words} on {call.target}" for words, call in hint.calls)
    return Plan(calls=[call for _, call in hint.calls], summary=summary) if hint.calls else None


def _cause_for_plan(plan: Plan) -> Cause:
    """Wraps a supplied plan in a cause, because the planner takes plans only from causes."""
    target = plan.calls[0].target
    found = cause(target, f"the branch was told to try this: {plan.summary}", 1, ["the branch's edit"])
    return found.model_copy(update={"repairs": [plan.model_copy(update={"causes": [target]})]})


def _causes_for_named(ref: Ref, evidence: Evidence, causes: list[Cause]) -> list[Cause]:
    """The analysers' causes for an object that a person named, however unlikely they were.

    If none has a repair, the repair is to roll back to the previous revision.
    """
    word = f"a person points at {ref}"
    known = [
        found.model_copy(update={"confidence": NAMED_CONFIDENCE, "evidence": [*found.evidence, word]})
        for found in causes
        if found.ref == ref
    ]
    if any(found.repairs for found in known):
        return known
    obj = evidence.view.objects.get(ref)
    revised = obj and ref.kind in WORKLOAD_KINDS and len(revisions_of(evidence.view, obj)) > 1
    repairs = [(f"return {ref} to its previous revision", RolloutUndo().on(ref))] if revised else []
    advice = f"Pawl has no repair for {ref}: fork again, with a hint that gives field=value"
    return [cause(ref, word, 1, [line for found in known for line in found.evidence] or [word], repairs, advice)]
