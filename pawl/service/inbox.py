"""What needs a person now, and what is not over yet."""

from pawl.domain.objects import Value
from pawl.ledger.breakers import Breaker
from pawl.ledger.calls import Call
from pawl.ledger.ledger import Ledger
from pawl.ledger.pauses import Pause
from pawl.ledger.snoozes import Snooze
from pawl.service.overview import UNSEEN_DAYS
from pawl.service.views import IncidentView, ProposalView, TransactionView, all_redacted

MAX_LISTED = 20


class InboxView(Value):
    """The console's front page: what needs a person now, and the incidents that are not over."""

    calls: dict[str, list[Call]]
    """By incident."""
    proposals: list[ProposalView]
    transactions: list[TransactionView]
    not_over: list[IncidentView]
    breakers: list[Breaker]
    pauses: list[Pause]
    snoozes: list[Snooze]
    expired_unseen: int
    incidents: dict[str, IncidentView]
    """By id, each incident that the calls, proposals and transactions name."""
    more: list[str]
    """The names of the lists that were cut at `MAX_LISTED`."""


def inbox(ledger: Ledger) -> InboxView:
    pending, calls = sorted(ledger.proposals.pending(), key=lambda each: each.expires_at), ledger.calls.unanswered()
    callers = list(dict.fromkeys(call.incident for call in calls))
    named = {*callers, *(proposal.incident for proposal in pending)}
    records = [record for record in ledger.transactions.calling_for_a_person() if record.incident not in callers]
    others = [each for each in ledger.listings.not_over(len(named) + MAX_LISTED + 1) if each.id not in named]
    shown = [*callers[:MAX_LISTED], *(each.incident for each in pending[:MAX_LISTED])]
    shown += [record.incident for record in records[-MAX_LISTED:]]
    sizes = {"calls": len(callers), "proposals": len(pending), "transactions": len(records), "not_over": len(others)}
    return InboxView(
        calls={
            incident: all_redacted(call for call in calls if call.incident == incident)
            for incident in callers[:MAX_LISTED]
        },
        proposals=list(map(ProposalView.of, pending[:MAX_LISTED])),
        transactions=list(map(TransactionView.of, records[-MAX_LISTED:])),
        not_over=list(map(IncidentView.of, others[:MAX_LISTED])),
        breakers=all_redacted(ledger.breakers.all_open()),
        pauses=all_redacted(ledger.pauses.all()),
        snoozes=all_redacted(ledger.snoozes.all()),
        expired_unseen=ledger.proposals.expired_unseen(UNSEEN_DAYS),
        incidents={key: IncidentView.of(each) for key, each in ledger.listings.among(shown).items()},
        more=[name for name, size in sizes.items() if size > MAX_LISTED],
    )
