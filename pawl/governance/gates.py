"""The checks between an approval and the first write. Each is audited, and each stops before anything changes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from pawl.domain.errors import RefusedError, UsageError
from pawl.domain.plans import Preview, digest
from pawl.domain.risk import RiskClass
from pawl.domain.states import ProposalState
from pawl.governance.breaker import in_the_way
from pawl.ledger.audit import GateName
from pawl.ledger.incidents import Incident
from pawl.ledger.ledger import Ledger
from pawl.ledger.proposals import Proposal
from pawl.sensing.evidence import Evidence
from pawl.sensing.yardstick import Yardstick
from pawl.transaction.baseline import take_baseline
from pawl.transaction.drift import drift_of
from pawl.transaction.preview import preview
from pawl.transaction.site import Site


class OvertakenError(RefusedError):
    """The cluster has changed since the proposal was made, so it has to be investigated again."""


@dataclass(frozen=True)
class Clearance:
    """What a proposal that passed the gates is executed with: its fresh dry run, and the baseline to judge it by."""

    preview: Preview
    yardstick: Yardstick


def idempotency_key(change: Preview, fingerprint: str, on_top_of: list[Preview], drill: str | None = None) -> str:
    """Identifies an attempt. The same diff on top of other changes is a new one: they may have removed what hid it."""
    actions = "+".join(call.action for call in change.plan.calls)
    targets = "+".join(change.plan.targets)
    diff = digest([each.digest for each in (*on_top_of, change)])
    return "|".join([actions, targets, fingerprint, diff, *filter(None, [drill])])


def pass_gates(site: Site, incident: Incident, proposal: Proposal, evidence: Evidence, by_person: bool) -> Clearance:
    with _gate(site, proposal, GateName.IDEMPOTENCY):
        check_idempotency(site.ledger, proposal)
    with _gate(site, proposal, GateName.BREAKER):
        if breaker := in_the_way(site.ledger, site.config.breaker, incident, proposal.targets):
            raise RefusedError(str(breaker))
    with _gate(site, proposal, GateName.PRECONDITION):
        yardstick = check_precondition(site, proposal.preview, evidence, by_person)
    with _gate(site, proposal, GateName.DRY_RUN):
        fresh = _dry_run_again(site, proposal.preview, evidence, by_person)
    return Clearance(fresh, yardstick)


def check_idempotency(ledger: Ledger, proposal: Proposal) -> None:
    for other in ledger.proposals.of(proposal.incident):
        twin = (other.key, other.episode) == (proposal.key, proposal.episode) and other.id != proposal.id
        if twin and other.state is ProposalState.USED and other.transaction:
            record = ledger.transactions.get(other.transaction)
            if record and not record.result.says_nothing_of_the_plan:
                ledger.proposals.decide(proposal.id, ProposalState.SUPERSEDED, note=f"by {other.id}")
                raise RefusedError(
                    f"{other.id} has already made this change in this incident: it is {record.result.state}"
                )


def check_precondition(site: Site, approved: Preview, evidence: Evidence, by_person: bool) -> Yardstick:
    """Checks that the target has not drifted and, unless a person chose the action, that the symptom still holds."""
    if drift := drift_of(site.kube, approved):
        raise OvertakenError(drift)
    yardstick = take_baseline(site, evidence, approved)
    if by_person:
        return yardstick
    lasting = {symptom.reading.key for symptom in yardstick.symptoms if not evidence.is_fading(symptom.reading)}
    if not lasting:
        raise OvertakenError("no lasting symptom can be measured that this change could cure")
    if approved.symptoms and not lasting & {*approved.symptoms}:
        raise OvertakenError(f"what the change was proposed for has ended: {', '.join(approved.symptoms)}")
    return yardstick


@contextmanager
def _gate(site: Site, proposal: Proposal, gate: GateName) -> Iterator[None]:
    try:
        yield
    except RefusedError as error:
        site.ledger.audit.record(proposal.incident, proposal.id, gate.closed, str(error))
        raise
    site.ledger.audit.record(proposal.incident, proposal.id, gate.passed)


def _dry_run_again(site: Site, approved: Preview, evidence: Evidence, by_person: bool) -> Preview:
    try:
        fresh = preview(site, evidence, approved.plan, by_person)
    except UsageError as error:
        raise OvertakenError(str(error)) from error
    if fresh.digest != approved.digest or _final(fresh) - _final(approved):
        raise OvertakenError("the change would no longer be the one that was approved")
    known = approved.risk.reasons if approved.risk else []
    if (risk := fresh.risk) and risk.level is not RiskClass.ROUTINE and not {*risk.reasons} <= {*known}:
        raise OvertakenError(f"the approval did not cover what is now known of the change, which is {risk}")
    return fresh


def _final(change: Preview) -> set[str]:
    return {write.no_inverse for write in change.writes if write.no_inverse}
