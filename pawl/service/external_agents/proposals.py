"""Dry-runs or proposes an external agent's plan, and tells it what became of proposals.

Nothing is written to the cluster, and a refusal opens no incident. An agent's reading does not mark a proposal as
seen.
"""

import re
import time
from datetime import UTC, datetime, timedelta

from pawl.agents import pipeline
from pawl.agents.llm import validation
from pawl.agents.llm.schema import Order
from pawl.agents.llm.session import ModelSession
from pawl.domain.errors import NotFoundError, OverloadedError, RefusedError, UsageError
from pawl.domain.plans import DryRun, ExternalAgent, Plan, RefusedPlanError
from pawl.domain.redaction import one_line, redact_text
from pawl.domain.states import ProposalState
from pawl.ledger.ledger import Ledger, open_ledger
from pawl.ledger.locks import Lock, runs_scope
from pawl.ledger.outcomes import BreakerScope
from pawl.ledger.proposals import WAITING, Proposal
from pawl.orchestrator import approval_policy
from pawl.orchestrator.case_memory import priors_in
from pawl.orchestrator.nodes.propose import dry_run_with_caveats
from pawl.orchestrator.runner import advance
from pawl.orchestrator.session import RunSession
from pawl.service.connections import open_cluster_context
from pawl.service.external_agents.results import (
    DryRunResult,
    OutcomeResult,
    ProposalOutcome,
    ProposalsResult,
    ProposeResult,
    TransactionOutcome,
    redacting_errors,
)
from pawl.service.manual_actions import manual_plan
from pawl.service.options import Options
from pawl.service.queries import waiting_proposal
from pawl.service.repair import start_run
from pawl.service.views import DryRunView, PullRequestView
from pawl.transaction.context import ClusterContext
from pawl.transaction.lease import scope_for
from pawl.transaction.rights import MissingRightsError

OUTCOME_POLL_INTERVAL = 0.5
SEARCHED = 200
LISTED = 20
MEANINGS_WITHOUT_TRANSACTION = {
    ProposalState.PENDING: "it waits for a person, and nothing has been changed",
    ProposalState.APPROVED: "it is approved, and has not been applied yet",
    ProposalState.REJECTED: "a person rejected it, and nothing was changed",
    ProposalState.EXPIRED: "it expired, and nothing was changed",
    ProposalState.SUPERSEDED: "it was withdrawn, and nothing was changed",
}


def outcome(subject: str, timeout: float) -> OutcomeResult:
    """What became of a proposal. Waits up to `timeout` seconds for it to finish."""
    give_up_at = time.monotonic() + timeout
    with open_ledger() as ledger:
        while proposal := ledger.proposals.get(subject):
            found = outcome_of(ledger, proposal)
            if found.finished or time.monotonic() >= give_up_at:
                return OutcomeResult(**dict(found)).disclosed()
            time.sleep(OUTCOME_POLL_INTERVAL)
    raise NotFoundError(f"there is no proposal {subject}")


def recent(namespace: str | None) -> ProposalsResult:
    """The latest proposals, including Pawl's own, so that an agent need not propose what already waits."""
    with open_ledger() as ledger:
        found = [p for p in ledger.proposals.page(SEARCHED, None, None) if namespace in (None, p.namespace)]
        return ProposalsResult(proposals=[outcome_of(ledger, proposal) for proposal in found[:LISTED]]).disclosed()


def outcome_of(ledger: Ledger, proposal: Proposal) -> ProposalOutcome:
    record, plan = ledger.transactions.get(proposal.transaction or ""), proposal.preview.plan
    pull = next(
        (each.status for each in ledger.pull_requests.of(proposal.incident) if each.proposal == proposal.id), None
    )
    if record:
        finished, meaning = record.closed_at is not None, record.result.state.meaning
    elif pull:
        finished, meaning = not pull.stage.waits, PullRequestView.of(pull).text
    else:
        finished, meaning = proposal.state not in WAITING, MEANINGS_WITHOUT_TRANSACTION[proposal.state]
    return ProposalOutcome(
        proposal=proposal.id,
        incident=proposal.incident,
        namespace=proposal.namespace,
        summary=plan.summary,
        client=plan.outsider.client if plan.outsider else None,
        state=proposal.state,
        finished=finished,
        meaning=meaning,
        expires_at=proposal.expires_at.astimezone(UTC).replace(microsecond=0),
        decided_by=proposal.decided_by,
        note=proposal.note,
        pull_request=PullRequestView.of(pull) if pull else None,
        transaction=TransactionOutcome(id=record.id, **dict(record.result)) if record else None,
    )


MAX_WAITING_IN_NAMESPACE = 3
MAX_WAITING_IN_CLUSTER = 10
REJECTION_STANDS = timedelta(hours=1)
REJECTIONS_SEARCHED = 500
LOCK_TIMEOUT = 20
"""Seconds to wait for a lock. Clients give up on a call after a minute or so."""
INTAKE_LOCK = "outsiders"
"""The lock under which the cluster's waiting proposals are counted and added to."""


def external_agent_named(client: str, reason: str) -> ExternalAgent:
    name = " ".join(re.sub(r"[^A-Za-z0-9_./-]", " ", client[:200]).split())[:40]
    return ExternalAgent(client=redact_text(name) or "unnamed", reason=one_line(redact_text(reason)))


def dry_run(options: Options, namespace: str, orders: list[Order], agent: ExternalAgent) -> DryRunResult:
    """Dry-runs the plan, and stores nothing. It refuses what `propose` would, except for the limit on proposals."""
    with open_cluster_context(options, namespace) as ctx:
        session = _diagnosed_session(ctx, namespace)
        with redacting_errors(session.redactor):
            change = _checked_dry_run(ctx, session, _plan(ctx, namespace, orders, agent))
        return DryRunResult(change=DryRunView.of(change)).disclosed([session.redactor])


def propose(options: Options, namespace: str, orders: list[Order], agent: ExternalAgent) -> ProposeResult:
    """Stores the plan as a proposal for a person to approve, or returns the same one if it exists."""
    with open_cluster_context(options, namespace) as ctx:
        session, plan = _diagnosed_session(ctx, namespace), _plan(ctx, namespace, orders, agent)
        with redacting_errors(session.redactor):
            proposal, is_new = _under_way(ctx, namespace, plan), False
            if proposal is None:
                proposal, is_new = _submit(ctx, options, namespace, _checked_dry_run(ctx, session, plan))
        outcome, change = outcome_of(ctx.ledger, proposal), DryRunView.of(proposal.preview)
        return ProposeResult(**dict(outcome), change=change, duplicate=not is_new).disclosed([session.redactor])


def _diagnosed_session(ctx: ClusterContext, namespace: str) -> ModelSession:
    drill = ctx.ledger.drills.get(ctx.ledger.drills.open_in(ctx.cluster, namespace))
    analysis = pipeline.assess(ctx.gather(namespace), ctx.config.weights, priors_in(ctx, namespace, drill))
    return ModelSession(ctx.collector, analysis.context, analysis.causes)


def _plan(ctx: ClusterContext, namespace: str, orders: list[Order], agent: ExternalAgent) -> Plan:
    """Builds the plan, with a confidence of 0. Pawl writes the summary, so that it says what the actions do."""
    find_kind = ctx.kube.discovery.resource
    parts = [manual_plan(order.action, order.target, namespace, dict(order.params), find_kind) for order in orders]
    summary = one_line(redact_text(", then ".join(part.summary for part in parts)))
    return Plan(
        calls=[call for part in parts for call in part.calls],
        summary=f"{agent} asks for {summary[:200]}" + ("..." if len(summary) > 200 else ""),
        confidence=0,
        outsider=agent,
    )


def _checked_dry_run(ctx: ClusterContext, session: ModelSession, plan: Plan) -> DryRun:
    """The plan's dry run. Raises RefusedError if the plan may not be put to a person."""
    namespace = session.context.view.namespace
    if objection := approval_policy.objection_to_external(ctx, namespace, plan):
        raise RefusedError(objection)
    try:
        validation.checked(session, plan)
    except UsageError as error:
        raise RefusedError(str(error)) from error
    if objection := next(validation.unknown_hosts(session, plan.calls), None):
        raise RefusedError(objection)
    try:
        change = dry_run_with_caveats(ctx, session.context.evidence, plan, by_person=False)
    except RefusedPlanError as error:
        if not isinstance(error.__cause__, MissingRightsError):
            raise
        commands = "\n".join(DryRunView.of(error.preview).kubectl)
        raise RefusedError(f"{error}. A person can make the change, unmeasured, with:\n{commands}") from error
    if obstacle := _obstacle_to(ctx, namespace, change) or _rejection_of(ctx, namespace, change):
        raise RefusedError(obstacle)
    return change


def _obstacle_to(ctx: ClusterContext, namespace: str, change: DryRun) -> str | None:
    """The halt or breaker in the change's way. Nobody should be asked to approve what a gate would refuse."""
    ledger, drill = ctx.ledger, ctx.ledger.drills.open_in(ctx.cluster, namespace) or ""
    place = {"cluster": ctx.cluster, "namespace": namespace, "drill": drill}
    breakers = (ledger.breakers.open_on(BreakerScope(**place, target=str(call.target))) for call in change.plan.calls)
    found = ledger.halts.over(ctx.cluster, scope_for(ctx, namespace, change)) or next(filter(None, breakers), None)
    return f"{found}, which is for a person to decide" if found else None


def _rejection_of(ctx: ClusterContext, namespace: str, change: DryRun) -> str | None:
    """Describes a recent rejection of the same diff, whoever had proposed it and with whichever action."""
    for earlier in ctx.ledger.proposals.page(REJECTIONS_SEARCHED, None, ProposalState.REJECTED):
        until = (earlier.decided_at or earlier.created_at).astimezone(UTC) + REJECTION_STANDS
        same = earlier.preview.digest == change.digest or earlier.preview.plan.digest == change.plan.digest
        if same and until > datetime.now(UTC) and earlier.namespace == namespace and _is_here(ctx, earlier):
            why = f": {earlier.note}" if earlier.note else ""
            return (
                f"{earlier.decided_by} rejected this change as {earlier.id}{why}. That stands until {until:%H:%M} UTC"
            )
    return None


def _under_way(ctx: ClusterContext, namespace: str, plan: Plan) -> Proposal | None:
    """A proposal of the same plan that is approved and not yet judged. A dry run would find nothing left to change."""
    for run in ctx.ledger.incidents.unfinished(ctx.cluster, namespace):
        for proposal in ctx.ledger.proposals.of(run.incident or ""):
            theirs, record = proposal.preview.plan, ctx.ledger.transactions.get(proposal.transaction or "")
            unjudged = record.closed_at is None if record else proposal.state is ProposalState.APPROVED
            if unjudged and theirs.outsider and theirs.digest == plan.digest:
                return proposal
    return None


def _submit(ctx: ClusterContext, options: Options, namespace: str, change: DryRun) -> tuple[Proposal, bool]:
    """Returns the proposal of this change, which it makes if there is none, and whether it is new."""
    ledger = ctx.ledger
    with _lock(ctx, runs_scope(namespace), f"in {namespace}") as held, _lock(ctx, INTAKE_LOCK, "on another proposal"):
        waiting = [p for p in ledger.proposals.waiting() if p.preview.plan.outsider and _is_here(ctx, p)]
        here = [proposal for proposal in waiting if proposal.namespace == namespace]
        if twin := next((proposal for proposal in here if proposal.preview.digest == change.digest), None):
            return twin, False
        _check_room(here, MAX_WAITING_IN_NAMESPACE, namespace)
        _check_room(waiting, MAX_WAITING_IN_CLUSTER, "this cluster")
        drill = ledger.drills.open_in(ctx.cluster, namespace)
        run = start_run(ctx, options, namespace, by_hand=True, unattended=True, drill=drill)
        report = advance(RunSession(ctx, run, held), change.plan)
    if not ledger.proposals.of(report.incident or ""):
        raise RefusedError(report.reason)
    return waiting_proposal(ledger, report.incident or ""), True


def _check_room(waiting: list[Proposal], limit: int, where: str) -> None:
    if len(waiting) >= limit:
        raise OverloadedError(
            f"{limit} proposals of outside agents already wait in {where}, which is the limit: "
            f"{', '.join(proposal.id for proposal in waiting)}. One has to be answered, or expire"
        )


def _lock(ctx: ClusterContext, scope: str, work: str) -> Lock:
    try:
        return ctx.ledger.locks.acquire(ctx.cluster, scope, ctx.config.timing.lease, LOCK_TIMEOUT, lambda _: None)
    except RefusedError as error:
        raise OverloadedError(f"Pawl is at work {work}, so nothing was proposed") from error


def _is_here(ctx: ClusterContext, proposal: Proposal) -> bool:
    return ctx.ledger.incidents.run(proposal.run).cluster == ctx.cluster
