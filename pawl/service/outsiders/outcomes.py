"""Tells an external agent what became of proposals. Only a person's reading marks one as seen, so this does not."""

import time
from datetime import UTC

from pawl.domain.errors import NotFoundError
from pawl.domain.states import ProposalState
from pawl.ledger.ledger import Ledger, open_ledger
from pawl.ledger.proposals import WAITING, Proposal
from pawl.service.outsiders.results import OutcomeResult, ProposalOutcome, ProposalsResult, TransactionOutcome

POLL = 0.5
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
            time.sleep(POLL)
    raise NotFoundError(f"there is no proposal {subject}")


def recent(namespace: str | None) -> ProposalsResult:
    """The latest proposals, including Pawl's own, so that an agent need not propose what already waits."""
    with open_ledger() as ledger:
        found = [p for p in ledger.proposals.page(SEARCHED, None, None) if namespace in (None, p.namespace)]
        return ProposalsResult(proposals=[outcome_of(ledger, proposal) for proposal in found[:LISTED]]).disclosed()


def outcome_of(ledger: Ledger, proposal: Proposal) -> ProposalOutcome:
    record, plan = ledger.transactions.get(proposal.transaction or ""), proposal.preview.plan
    return ProposalOutcome(
        proposal=proposal.id,
        incident=proposal.incident,
        namespace=proposal.namespace,
        summary=plan.summary,
        client=plan.outsider.client if plan.outsider else None,
        state=proposal.state,
        finished=record.closed_at is not None if record else proposal.state not in WAITING,
        meaning=record.result.state.meaning if record else MEANINGS_WITHOUT_TRANSACTION[proposal.state],
        expires_at=proposal.expires_at.astimezone(UTC).replace(microsecond=0),
        decided_by=proposal.decided_by,
        note=proposal.note,
        transaction=TransactionOutcome(id=record.id, **dict(record.result)) if record else None,
    )
