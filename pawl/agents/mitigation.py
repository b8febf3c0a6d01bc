"""The planner, which chooses the repair to try next."""

from collections.abc import Collection, Iterator

from pawl.actions.k8s.workloads import only_replaces_pods
from pawl.agents.ranking import WELL_FOUNDED, WORTH_TRYING
from pawl.domain.objects import Ref
from pawl.domain.plans import Cause, Plan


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
        if cause.ref in out_of_reach or (is_known and cause.confidence < WELL_FOUNDED):
            continue
        possible = [plan for plan in cause.repairs if plan.confidence >= WORTH_TRYING and plan.digest not in refused]
        yield from ((cause, plan) for plan in possible if plan.digest not in tried)
        if not possible and cause.confidence >= WELL_FOUNDED:
            # The likely cause is known, and Pawl cannot repair it. Guessing elsewhere would only disturb what works.
            is_known = True
            out_of_reach.add(cause.ref)


def further_plan(applied: list[Plan], causes: list[Cause], excluded: Collection[str]) -> Plan | None:
    """The plan for a second fault that hides the effect of those applied.

    There is one only if the last plan was well founded, the treated causes are gone, and another cause remains.
    A restart is never added: it may be the whole cure, and the needless change before it would be kept too.
    """
    treated = {ref for plan in applied for ref in plan.causes}
    remaining = [cause for cause in causes if cause.confidence >= WORTH_TRYING]
    cured = applied[-1].confidence >= WELL_FOUNDED and not any(cause.ref in treated for cause in remaining)
    plan = next_plan(remaining, excluded, ()) if cured else None
    return plan if plan and not only_replaces_pods(plan) else None


def was_a_rival(plan: Plan, applied: list[Plan], before: list[Cause]) -> bool:
    """Whether the plan's cause was, `before` the applied ones, another explanation of the same failure.

    It was then not hidden by them, and may be the whole fault. Joined with it, a needless change would be kept.
    """
    treated = {ref for each in applied for ref in each.causes}
    failing = {ref for cause in before if cause.ref in treated for ref in cause.explains}
    return any(cause.ref in plan.causes and cause.repairs and failing & {*cause.explains} for cause in before)


def join_plans(plans: list[Plan]) -> Plan:
    """Joins plans into one, to be applied and judged as a whole."""
    return Plan(
        calls=[call for plan in plans for call in plan.calls],
        summary=", and ".join(plan.summary for plan in plans),
        confidence=min(plan.confidence for plan in plans),
        causes=[ref for plan in plans for ref in plan.causes],
        by_model=any(plan.by_model for plan in plans),
        needs_a_person=[why for plan in plans for why in plan.needs_a_person],
    )
