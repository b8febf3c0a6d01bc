"""Whose word a change rests on: a person's in advance, autonomy's, or nobody's yet."""

from pawl.domain.errors import RefusedError
from pawl.domain.plans import Plan, Preview
from pawl.governance import autonomy, breaker
from pawl.governance.autonomy import AUTO, Ruling
from pawl.ledger.attempts import Effect
from pawl.ledger.branches import Branch
from pawl.ledger.incidents import Incident
from pawl.ledger.proposals import Proposal
from pawl.orchestrator.history import twins_in_the_family
from pawl.orchestrator.investigation import Investigation
from pawl.orchestrator.session import Session
from pawl.transaction.recovery import scope_for


def objection_to(session: Session, state: Investigation, plan: Plan) -> str | None:
    """Why this plan must not be proposed: a snooze, or autonomy at `observe`."""
    if snooze := session.ledger.snoozes.over(state.incident or "", plan.targets):
        return str(snooze)
    if session.run.unattended:
        return autonomy.only_observed(session.site.config.autonomy, session.run.namespace, plan)
    return None


def obstacle_to(session: Session, incident: Incident, change: Preview) -> str | None:
    """The halt or the breaker that would refuse the change if it were approved now."""
    site, targets = session.site, change.plan.targets
    halt = site.ledger.halts.over(site.cluster, scope_for(site, incident.namespace, change))
    found = halt or breaker.in_the_way(site.ledger, site.config.breaker, incident, targets)
    return str(found) if found else None


def ruling_on(session: Session, incident: Incident, change: Preview) -> Ruling:
    """Whether autonomy approves the change. It applies only to the service's runs: a command asks whoever typed it."""
    if change.plan.outsider:
        return Ruling(False, "an outside agent's proposal always needs a person")
    if not session.run.unattended:
        return Ruling(False)
    ruling = autonomy.rule_on(session.ledger, session.site.config.autonomy, incident, session.run.id, change)
    if ruling.auto and (obstacle := obstacle_to(session, incident, change)):
        return Ruling(False, obstacle)
    return ruling


def in_advance(session: Session, state: Investigation, proposal: Proposal) -> tuple[str, str] | None:
    """The approver and the reason, if `--yes` or autonomy approves the proposal without asking.

    Autonomy never answers a proposal that people have already been asked about.
    """
    if proposal.preview.plan.outsider:
        return None
    if approver := session.approver:
        change = proposal.preview
        if not approver.covers(change) or _is_irreversible_model_plan(state, change) or _has_done_harm(session, change):
            return None
        return approver.name, ""
    if session.proposed != proposal.id:
        return None
    ruling = ruling_on(session, session.incident(proposal.incident), proposal.preview)
    return (AUTO, ruling.reason) if ruling.auto else None


def confirm(session: Session, state: Investigation, proposal: Proposal) -> None:
    """Checks that the approval still holds, since minutes may have passed in the wait for the lock."""
    if objection := objection_to(session, state, proposal.preview.plan):
        raise RefusedError(objection)
    if session.branch and _is_unpinned(session.ledger.branches.get(session.branch.id)):
        raise RefusedError("the configuration has changed since the branch started: fork it again, and pin that")
    if proposal.decided_by == AUTO:
        ruling = ruling_on(session, session.incident(proposal.incident), proposal.preview)
        if not ruling.auto:
            raise RefusedError(f"auto no longer covers this change: {ruling.reason or 'it was withdrawn'}")


def _is_irreversible_model_plan(state: Investigation, change: Preview) -> bool:
    """Whether only a model suggests the change, and it cannot be undone. `--yes` never covers that."""
    vouched_for = any(plan.digest == change.plan.digest for cause in state.causes for plan in cause.repairs)
    return change.plan.by_model and not vouched_for and any(write.no_inverse for write in change.writes)


def _has_done_harm(session: Session, change: Preview) -> bool:
    return any(
        record and Effect.of(record.result) is Effect.HARMED for _, record in twins_in_the_family(session, change)
    )


def _is_unpinned(branch: Branch | None) -> bool:
    pins = branch.findings.pins.values() if branch and branch.findings else ()
    return any(pin.expected != pin.actual for pin in pins)
