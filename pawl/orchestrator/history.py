"""Reads a run's proposals and transactions from the ledger. The ledger, not the checkpoint, says what happened."""

from pawl.domain.errors import RefusedError
from pawl.domain.git import Stage
from pawl.domain.plans import DryRun
from pawl.domain.reports import Report, rank_causes
from pawl.domain.states import Outcome, ProposalState, State, Verdict
from pawl.ledger.journal import TransactionRecord
from pawl.ledger.locks import namespace_scope
from pawl.ledger.proposals import Proposal
from pawl.orchestrator.session import RunReader, RunSession
from pawl.orchestrator.state import Investigation
from pawl.transaction.drift import result_of


def records_of(session: RunSession, state: Investigation) -> list[TransactionRecord]:
    return list(filter(None, map(session.ledger.transactions.get, state.transactions)))


def commits_of(session: RunSession, state: Investigation) -> list[TransactionRecord]:
    return [record for record in records_of(session, state) if record.result.state is State.COMMITTED]


def cured_by(commits: list[TransactionRecord]) -> set[str]:
    """The keys of the symptoms that the latest commit cured, if its verdict was a full recovery."""
    recovered = [c.yardstick for c in commits[-1:] if c.yardstick and c.result.verdict is Verdict.RECOVERED]
    return {symptom.reading.key for baseline in recovered for symptom in baseline.symptoms}


def episode_of(session: RunReader, state: Investigation) -> list[tuple[Proposal, TransactionRecord | None]]:
    """The proposals of this run and of earlier ones, since the symptoms last appeared. A branch inherits some."""
    ledger = session.ledger
    incident = ledger.incidents.get(state.incident or "")
    proposals = [p for p in ledger.proposals.of(incident.id) if p.episode == incident.episode] if incident else []
    inherited = filter(None, map(ledger.proposals.get, session.branch.heritage.proposals if session.branch else []))
    return [(proposal, ledger.transactions.get(proposal.transaction or "")) for proposal in (*inherited, *proposals)]


def tried_plans(session: RunReader, state: Investigation) -> set[str]:
    """The digests of the plans that may not be proposed again.

    A plan that had no effect may be tried again after another has been committed.
    """
    episode, whole_incident = episode_of(session, state), session.ledger.proposals.of(state.incident or "")
    answered = [*whole_incident, *(proposal for proposal, _ in episode)]
    final = {proposal.preview.plan.digest for proposal in answered if proposal.state is ProposalState.REJECTED}
    turned_down = (Stage.CLOSED, Stage.NO_GAIN, Stage.NOT_MEASURED, Stage.NOT_SYNCED)
    spent = {r.proposal for r in session.ledger.pull_requests.of(state.incident or "") if r.status.stage in turned_down}
    final |= {proposal.preview.plan.digest for proposal, _ in episode if proposal.id in spent}
    since_commit: set[str] = set()
    for proposal, record in episode:
        plan = proposal.preview.plan.digest
        if proposal.run != session.run.id and _is_outdated(session, proposal, record):
            continue
        if record and record.result.state is State.COMMITTED:
            final.add(plan)
            since_commit.clear()
        elif record and not record.result.may_be_offered_again:
            (since_commit if record.result.verdict is Verdict.UNCHANGED else final).add(plan)
    return final | since_commit


def earlier_same_diff(session: RunReader, state: Investigation, change: DryRun) -> Proposal | None:
    """An earlier proposal with the same diff that was tried or rejected. Two actions can produce one diff."""
    tried = tried_plans(session, state)
    spent = (proposal for proposal, _ in episode_of(session, state) if proposal.preview.plan.digest in tried)
    return next((proposal for proposal in spent if proposal.preview.digest == change.digest), None)


def same_diff_in_forks(session: RunSession, change: DryRun) -> list[tuple[Proposal, TransactionRecord | None]]:
    """Proposals of the same diff by a branch's parent or its other branches."""
    ledger, branch = session.ledger, session.branch
    kin = [member for member in ledger.fork_trees.members(branch.root) if member != branch.id] if branch else []
    twins = [p for member in kin for p in ledger.proposals.of(member) if p.preview.digest == change.digest]
    return [(proposal, ledger.transactions.get(proposal.transaction or "")) for proposal in twins]


def _is_outdated(session: RunReader, proposal: Proposal, record: TransactionRecord | None) -> bool:
    """Whether an earlier run's attempt may be repeated, because its fix did not hold or its target has changed."""
    if record and record.result.state is State.COMMITTED:
        return not (session.branch and record.id in session.branch.heritage.kept)
    first = proposal.preview.writes[0]
    try:
        result_of(first, session.evidence.view.objects.get(first.target))
    except RefusedError:
        return True
    return False


def report_of(session: RunSession, state: Investigation) -> Report:
    records = records_of(session, state)
    kept = [record for record in records if record.result.state is State.COMMITTED]
    proven = [call for record in kept for plan in record.attempt.plans for call in plan.calls]
    waiting = session.ledger.proposals.get(state.proposal) if state.outcome is Outcome.AWAITING_APPROVAL else None
    refused = state.refusals[0].preview if state.refusals and state.outcome.exit_code else None
    halt = session.ledger.halts.over(session.run.cluster, namespace_scope(session.run.namespace))
    pulls = session.ledger.pull_requests
    related = [*pulls.of(state.incident or ""), *pulls.followed(session.run.cluster, session.run.namespace)]
    return Report(
        incident=state.incident,
        context=session.ctx.kube.context,
        namespace=session.run.namespace,
        outcome=state.outcome,
        reason=state.reason,
        severity=state.detection.severity,
        symptoms=state.detection.symptoms,
        causes=rank_causes([*state.earlier_causes, *state.causes, *state.advice.causes], proven),
        attempts=[record.attempt for record in records],
        pull_requests=list({each.proposal: each.status for each in related}.values()),
        proposal=waiting.id if waiting else None,
        preview=waiting.preview if waiting else refused,
        notes=[*state.steering_notes, *state.detection.notes, *state.advice.notes],
        usage=state.advice.usage,
        kind=session.kind,
        past_cases=state.past_cases,
        coverage=state.detection.coverage,
        covered=state.covered,
        blocked_by=waiting.blocked_by if waiting else str(halt or ""),
    )
