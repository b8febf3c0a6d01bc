"""The checks between an approval and the first write. Each is audited, and each stops before anything changes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from pawl.domain.errors import RefusedError, UsageError
from pawl.domain.plans import DryRun, digest
from pawl.domain.risk import RiskClass
from pawl.domain.states import ProposalState
from pawl.evidence.baseline import Baseline
from pawl.evidence.evidence import Evidence
from pawl.governance.breaker import open_breaker_on
from pawl.ledger.audit import GateName
from pawl.ledger.incidents import Incident
from pawl.ledger.ledger import Ledger
from pawl.ledger.proposals import Proposal
from pawl.transaction.context import ClusterContext
from pawl.transaction.drift import drift_of
from pawl.transaction.dry_run import dry_run_plan
from pawl.transaction.verifier import take_baseline


class StaleProposalError(RefusedError):
    """The cluster has changed since the proposal was made, so it has to be investigated again."""


@dataclass(frozen=True)
class PassedGates:
    """What a proposal that passed the gates is executed with: its fresh dry run, and the baseline to judge it by."""

    preview: DryRun
    baseline: Baseline


def idempotency_key(change: DryRun, fingerprint: str, on_top_of: list[DryRun], drill: str | None = None) -> str:
    """Identifies an attempt. The same diff on top of other changes is a new attempt, since it may help this time."""
    actions = "+".join(call.action for call in change.plan.calls)
    targets = "+".join(change.plan.targets)
    diff = digest([each.digest for each in (*on_top_of, change)])
    return "|".join([actions, targets, fingerprint, diff, *filter(None, [drill])])


def pass_gates(
    ctx: ClusterContext, incident: Incident, proposal: Proposal, evidence: Evidence, by_person: bool
) -> PassedGates:
    with _gate(ctx, proposal, GateName.IDEMPOTENCY):
        check_idempotency(ctx.ledger, proposal)
    with _gate(ctx, proposal, GateName.BREAKER):
        if breaker := open_breaker_on(ctx.ledger, ctx.config.breaker, incident, proposal.targets):
            raise RefusedError(str(breaker))
    with _gate(ctx, proposal, GateName.PRECONDITION):
        baseline = check_precondition(ctx, proposal.preview, evidence, by_person)
    with _gate(ctx, proposal, GateName.DRY_RUN):
        fresh = _dry_run_again(ctx, proposal.preview, evidence, by_person)
    return PassedGates(fresh, baseline)


def check_idempotency(ledger: Ledger, proposal: Proposal) -> None:
    for other in ledger.proposals.of(proposal.incident):
        twin = (other.key, other.episode) == (proposal.key, proposal.episode) and other.id != proposal.id
        if twin and other.state is ProposalState.USED and other.transaction:
            record = ledger.transactions.get(other.transaction)
            if record and not record.result.may_be_offered_again:
                ledger.proposals.decide(proposal.id, ProposalState.SUPERSEDED, note=f"by {other.id}")
                raise RefusedError(
                    f"{other.id} has already made this change in this incident: it is {record.result.state}"
                )


def check_precondition(ctx: ClusterContext, approved: DryRun, evidence: Evidence, by_person: bool) -> Baseline:
    """Checks that the target has not drifted and, unless a person chose the action, that the symptom still holds."""
    if drift := drift_of(ctx.kube, approved):
        raise StaleProposalError(drift)
    baseline = take_baseline(ctx, evidence, approved)
    if by_person:
        return baseline
    lasting = {symptom.reading.key for symptom in baseline.symptoms if not evidence.is_fading(symptom.reading)}
    if not lasting:
        raise StaleProposalError("no lasting symptom can be measured that this change could cure")
    if approved.symptoms and not lasting & {*approved.symptoms}:
        raise StaleProposalError(f"what the change was proposed for has ended: {', '.join(approved.symptoms)}")
    return baseline


@contextmanager
def _gate(ctx: ClusterContext, proposal: Proposal, gate: GateName) -> Iterator[None]:
    try:
        yield
    except RefusedError as error:
        ctx.ledger.audit.record(proposal.incident, proposal.id, gate.closed, str(error))
        raise
    ctx.ledger.audit.record(proposal.incident, proposal.id, gate.passed)


def _dry_run_again(ctx: ClusterContext, approved: DryRun, evidence: Evidence, by_person: bool) -> DryRun:
    try:
        fresh = dry_run_plan(ctx, evidence, approved.plan, by_person, approved.route)
    except UsageError as error:
        raise StaleProposalError(str(error)) from error
    if (
        fresh.digest != approved.digest
        or fresh.pauses != approved.pauses
        or _irreversible_parts(fresh) - _irreversible_parts(approved)
    ):
        raise StaleProposalError("the change would no longer be the one that was approved")
    known = approved.risk.reasons if approved.risk else []
    if (risk := fresh.risk) and risk.level is not RiskClass.ROUTINE and not {*risk.reasons} <= {*known}:
        raise StaleProposalError(f"the approval did not cover what is now known of the change, which is {risk}")
    return fresh.model_copy(update={"commit": approved.commit})


def _irreversible_parts(change: DryRun) -> set[str]:
    return {write.no_inverse for write in change.writes if write.no_inverse}
