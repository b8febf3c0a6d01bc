"""What should be tried next?"""

from collections.abc import Collection

from pawl.actions.registry import action_for
from pawl.agents.case import WELL_FOUNDED, WORTH_TRYING
from pawl.domain.objects import Ref
from pawl.domain.plans import Cause, Plan


def next_plan(causes: list[Cause], tried: Collection[str], refused: Collection[str]) -> Plan | None:
    """`tried` and `refused` hold the digests of plans. `causes` are likeliest first."""
    threshold, out_of_reach = WORTH_TRYING, set[Ref]()
    for cause in causes:
        if cause.confidence < threshold:
            break
        if cause.ref in out_of_reach:
            continue
        possible = [plan for plan in cause.repairs if plan.digest not in refused]
        if untried := [plan for plan in possible if plan.digest not in tried]:
            return untried[0]
        if not possible and cause.confidence >= WELL_FOUNDED:
            # The likely cause is known and out of reach. Guessing elsewhere would only disturb what works.
            threshold = WELL_FOUNDED
            out_of_reach.add(cause.ref)
    return None


def chosen(own: Plan | None, advised: list[Cause], spent: Collection[str]) -> Plan | None:
    """The model was asked because its plan is wanted. One that cannot be undone is still the last resort."""
    plan = next_plan(advised, spent, ())
    if plan is None or own is None:
        return plan or own
    return plan if plan.digest == own.digest or all(action_for(call).reversible for call in plan.calls) else own


def further_plan(applied: list[Plan], causes: list[Cause], excluded: Collection[str]) -> Plan | None:
    """Where one fault hides another: the last step cured its own finding without a gain, and a cause remains."""
    treated = {ref for plan in applied for ref in plan.causes}
    remaining = [cause for cause in causes if cause.confidence >= WORTH_TRYING]
    cured = applied[-1].confidence >= WELL_FOUNDED and not any(cause.ref in treated for cause in remaining)
    return next_plan(remaining, excluded, ()) if cured else None


def together(plans: list[Plan]) -> Plan:
    return Plan(
        calls=[call for plan in plans for call in plan.calls],
        summary=", and ".join(plan.summary for plan in plans),
        confidence=min(plan.confidence for plan in plans),
        causes=[ref for plan in plans for ref in plan.causes],
        by_model=any(plan.by_model for plan in plans),
    )
