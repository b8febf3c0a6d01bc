"""Dry-runs or proposes an external agent's plan. Nothing is written to the cluster, and a refusal opens no incident."""

import re
from datetime import UTC, datetime, timedelta

from pawl.agents import pipeline
from pawl.agents.model.answers import Order
from pawl.agents.model.checks import FaultyAnswerError, checked_call
from pawl.agents.model.sitting import Sitting
from pawl.domain.errors import OverloadedError, RefusedError
from pawl.domain.plans import Outsider, Plan, Preview
from pawl.domain.redaction import redact_text
from pawl.domain.states import ProposalState
from pawl.ledger.breakers import Circuit
from pawl.ledger.locks import Lock, claim_scope
from pawl.ledger.proposals import Proposal
from pawl.orchestrator import outsiders
from pawl.orchestrator.learning import priors_in
from pawl.orchestrator.proposing import worked_out
from pawl.orchestrator.runner import advance
from pawl.orchestrator.session import Session
from pawl.service.by_hand import plan_by_hand
from pawl.service.lookup import waiting_proposal
from pawl.service.options import Options
from pawl.service.outsiders.disclosure import errors_through
from pawl.service.outsiders.outcomes import outcome_of
from pawl.service.outsiders.results import DryRunResult, ProposeResult
from pawl.service.repairing import start_run
from pawl.service.sites import open_site
from pawl.service.views import DryRunView
from pawl.transaction.recovery import scope_for
from pawl.transaction.site import Site

MAX_WAITING_IN_NAMESPACE = 3
MAX_WAITING_IN_CLUSTER = 10
REJECTION_STANDS = timedelta(hours=1)
REJECTIONS_SEARCHED = 500
PATIENCE = 20
"""Seconds to wait for a lock. Clients give up on a call after a minute or so."""
INTAKE = "outsiders"
"""The lock under which the cluster's waiting proposals are counted and added to."""


def outsider_called(client: str, reason: str) -> Outsider:
    name = " ".join(re.sub(r"[^A-Za-z0-9_./-]", " ", client[:200]).split())[:40]
    return Outsider(client=redact_text(name) or "unnamed", reason=" ".join(redact_text(reason).split()))


def dry_run(options: Options, namespace: str, orders: list[Order], outsider: Outsider) -> DryRunResult:
    """Dry-runs the plan, and stores nothing. It refuses what `propose` would, except for the limit on proposals."""
    with open_site(options, namespace) as site:
        sitting = _sitting(site, namespace)
        with errors_through(sitting.clerk):
            change = _admissible(site, sitting, _plan(namespace, orders, outsider), orders)
        return DryRunResult(change=DryRunView.of(change)).disclosed([sitting.clerk])


def propose(options: Options, namespace: str, orders: list[Order], outsider: Outsider) -> ProposeResult:
    """Stores the plan as a proposal for a person to approve, or returns the same one if it exists."""
    with open_site(options, namespace) as site:
        sitting, plan = _sitting(site, namespace), _plan(namespace, orders, outsider)
        with errors_through(sitting.clerk):
            proposal, is_new = _under_way(site, namespace, plan), False
            if proposal is None:
                proposal, is_new = _submit(site, options, namespace, _admissible(site, sitting, plan, orders))
        outcome, change = outcome_of(site.ledger, proposal), DryRunView.of(proposal.preview)
        return ProposeResult(**dict(outcome), change=change, duplicate=not is_new).disclosed([sitting.clerk])


def _sitting(site: Site, namespace: str) -> Sitting:
    drill = site.ledger.drills.get(site.ledger.drills.open_in(site.cluster, namespace))
    analysis = pipeline.assess(site.gather(namespace), site.config.weights, priors_in(site, namespace, drill))
    return Sitting(None, site.senses, analysis.case, analysis.causes)


def _plan(namespace: str, orders: list[Order], outsider: Outsider) -> Plan:
    """Builds the plan, with a confidence of 0. Pawl writes the summary, so that it says what the actions do."""
    parts = [plan_by_hand(order.action, order.target, namespace, dict(order.params)) for order in orders]
    summary = " ".join(redact_text(", then ".join(part.summary for part in parts)).split())
    return Plan(
        calls=[call for part in parts for call in part.calls],
        summary=f"{outsider} asks for {summary[:200]}" + ("..." if len(summary) > 200 else ""),
        confidence=0,
        outsider=outsider,
    )


def _admissible(site: Site, sitting: Sitting, plan: Plan, orders: list[Order]) -> Preview:
    namespace = sitting.case.view.namespace
    if objection := outsiders.objection_to(site, namespace, plan):
        raise RefusedError(objection)
    try:
        for order in orders:
            checked_call(sitting, order)
    except FaultyAnswerError as error:
        raise RefusedError(str(error)) from error
    change = worked_out(site, sitting.case.evidence, plan, by_person=False)
    if obstacle := _obstacle_to(site, namespace, change) or _rejection_of(site, namespace, change):
        raise RefusedError(obstacle)
    return change


def _obstacle_to(site: Site, namespace: str, change: Preview) -> str | None:
    """The halt or breaker in the change's way. Nobody should be asked to approve what a gate would refuse."""
    ledger, drill = site.ledger, site.ledger.drills.open_in(site.cluster, namespace) or ""
    place = {"cluster": site.cluster, "namespace": namespace, "drill": drill}
    breakers = (ledger.breakers.open_on(Circuit(**place, target=str(call.target))) for call in change.plan.calls)
    found = ledger.halts.over(site.cluster, scope_for(site, namespace, change)) or next(filter(None, breakers), None)
    return f"{found}, which is for a person to decide" if found else None


def _rejection_of(site: Site, namespace: str, change: Preview) -> str | None:
    """A recent rejection of the same diff. It holds whoever had proposed that, and with whichever action."""
    for earlier in site.ledger.proposals.page(REJECTIONS_SEARCHED, None, ProposalState.REJECTED):
        until = (earlier.decided_at or earlier.created_at).astimezone(UTC) + REJECTION_STANDS
        same = earlier.preview.digest == change.digest or earlier.preview.plan.digest == change.plan.digest
        if same and until > datetime.now(UTC) and earlier.namespace == namespace and _is_here(site, earlier):
            why = f": {earlier.note}" if earlier.note else ""
            return (
                f"{earlier.decided_by} rejected this change as {earlier.id}{why}. That stands until {until:%H:%M} UTC"
            )
    return None


def _under_way(site: Site, namespace: str, plan: Plan) -> Proposal | None:
    """A proposal of the same plan that is approved and not yet judged. A dry run would find nothing left to change."""
    for run in site.ledger.incidents.unfinished(site.cluster, namespace):
        for proposal in site.ledger.proposals.of(run.incident or ""):
            theirs, record = proposal.preview.plan, site.ledger.transactions.get(proposal.transaction or "")
            unjudged = record.closed_at is None if record else proposal.state is ProposalState.APPROVED
            if unjudged and theirs.outsider and theirs.digest == plan.digest:
                return proposal
    return None


def _submit(site: Site, options: Options, namespace: str, change: Preview) -> tuple[Proposal, bool]:
    """Returns the proposal of this change, which it makes if there is none, and whether it is new."""
    ledger = site.ledger
    with _lock(site, claim_scope(namespace), f"in {namespace}") as claim, _lock(site, INTAKE, "on another proposal"):
        waiting = [p for p in ledger.proposals.waiting() if p.preview.plan.outsider and _is_here(site, p)]
        here = [proposal for proposal in waiting if proposal.namespace == namespace]
        if twin := next((proposal for proposal in here if proposal.preview.digest == change.digest), None):
            return twin, False
        _check_room(here, MAX_WAITING_IN_NAMESPACE, namespace)
        _check_room(waiting, MAX_WAITING_IN_CLUSTER, "this cluster")
        drill = ledger.drills.open_in(site.cluster, namespace)
        run = start_run(site, options, namespace, by_hand=True, unattended=True, drill=drill)
        report = advance(Session(site, run, claim), change.plan)
    if not ledger.proposals.of(report.incident or ""):
        raise RefusedError(report.reason)
    return waiting_proposal(ledger, report.incident or ""), True


def _check_room(waiting: list[Proposal], limit: int, where: str) -> None:
    if len(waiting) >= limit:
        raise OverloadedError(
            f"{limit} proposals of outside agents already wait in {where}, which is the limit: "
            f"{', '.join(proposal.id for proposal in waiting)}. One has to be answered, or expire"
        )


def _lock(site: Site, scope: str, work: str) -> Lock:
    try:
        return site.ledger.locks.acquire(site.cluster, scope, site.config.timing.lease, PATIENCE, lambda _: None)
    except RefusedError as error:
        raise OverloadedError(f"Pawl is at work {work}, so nothing was proposed") from error


def _is_here(site: Site, proposal: Proposal) -> bool:
    return site.ledger.incidents.run(proposal.run).cluster == site.cluster
