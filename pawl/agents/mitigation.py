"""The planner, which chooses the repair to try next."""

from collections.abc import Collection, Iterator

from pawl.actions.k8s.workloads import only_replaces_pods
from pawl.agents.ranking import WELL_FOUNDED, WORTH_TRYING
from pawl.domain.objects import Ref
from pawl.domain.plans import Basis, Cause, Plan


def next_plan(causes: list[Cause], tried: Collection[str], refused: Collection[str]) -> Plan | None:
    """The first untried repair of the likeliest cause that has one. A restart that is only a guess goes last.

    It does not wait for another repair of the same pods, which might replace them and take the credit.
    `causes` are likeliest first. `tried` and `refused` hold the digests of plans.
    """
    untried = list(_untried(causes, tried, refused))
    if not untried:
        return None
    cause, first = untried[0]
    if not only_replaces_pods(first) or first.confidence >= WELL_FOUNDED:
        return first
    elsewhere = (plan for other, plan in untried if cause.ref not in (other.ref, *other.explains))
    return next((plan for plan in elsewhere if not only_replaces_pods(plan)), first)


def _untried(causes: list[Cause], tried: Collection[str], refused: Collection[str]) -> Iterator[tuple[Cause, Plan]]:
    is_known, out_of_reach = False, set[Ref]()
    for cause in causes:
        if cause.ref in out_of_reach or (is_known and cause.explanation_confidence < WELL_FOUNDED):
            continue
        possible = [plan for plan in cause.repairs if plan.confidence >= WORTH_TRYING and plan.digest not in refused]
        yield from ((cause, plan) for plan in possible if plan.digest not in tried)
        if not possible and cause.explanation_confidence >= WELL_FOUNDED:
            # The likely cause is known, and Pawl cannot repair it. Guessing elsewhere would only disturb what works.
            is_known = True
            out_of_reach.add(cause.ref)


def further_plan(
    applied: list[Plan],
    causes: list[Cause],
    excluded: Collection[str] = (),
    alternatives: Collection[Cause] = (),
) -> Plan | None:
    """The repair of a second fault, to add to well-founded ones that are in place and have shown no gain.

    `causes` are those that remain. Nothing is added that may be the whole cure by itself, since the change before it
    would then be kept needlessly. That is a restart, or a repair of one of the `alternatives`, which have yet to be
    tried alone.
    """
    treated = {ref for plan in applied for ref in plan.causes}
    remaining = [cause for cause in causes if cause.confidence >= WORTH_TRYING]
    # A repaired object may hold a second bad edit. Any other finding about it means that its repair was wrong.
    was_wrong = any(cause.ref in treated and cause.basis is not Basis.CHANGE for cause in remaining)
    if was_wrong or applied[-1].confidence < WELL_FOUNDED:
        return None
    plan = next_plan(remaining, excluded, ())
    if plan is None or only_replaces_pods(plan) or any(cause.ref in plan.causes for cause in alternatives):
        return None
    return plan


def untried_alternatives(applied: list[Plan], causes: list[Cause], tried: Collection[Plan]) -> list[Cause]:
    """The `causes` that explained the same failure before the applied plans, and that no earlier attempt treated.

    A treated object is among them, since another of its edits may be the only bad one. No other object is, if the
    failure named each change that was taken back: those were faults, whatever else is wrong.
    """
    treated = {ref for plan in applied for ref in plan.causes}
    digests = {plan.digest for plan in applied}
    named = [cause for cause in causes if cause.is_a_named_change and cause.repairs]
    faults = {cause.ref for cause in named if cause.repairs[0].digest in digests}
    failing = {ref for cause in causes if cause.ref in treated - faults for ref in cause.explains}
    alternatives = [cause for cause in causes if cause.ref in treated or not failing.isdisjoint(cause.explains)]
    return [cause for cause in alternatives if cause.repairs and not any(cause.ref in plan.causes for plan in tried)]


def join_plans(plans: list[Plan]) -> Plan:
    """Joins plans into one, to be applied and judged as a whole."""
    return Plan(
        calls=[call for plan in plans for call in plan.calls],
        summary=", and ".join(plan.summary for plan in plans),
        confidence=min(plan.confidence for plan in plans),
        causes=[ref for plan in plans for ref in plan.causes],
        by_model=any(plan.by_model for plan in plans),
        needs_a_person=[why for plan in plans for why in plan.needs_a_person],
        checks=[check for plan in plans for check in plan.checks],
    )
