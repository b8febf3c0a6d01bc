"""The console's lists of incidents: the inbox of what needs a person, and the search."""

import re

from pawl.domain.errors import UsageError
from pawl.domain.objects import Value
from pawl.domain.redaction import printable
from pawl.domain.states import Outcome
from pawl.ledger.holds import Pause, Snooze
from pawl.ledger.incident_search import IncidentFilter
from pawl.ledger.ledger import Ledger
from pawl.ledger.outbox import OnCallPage
from pawl.ledger.outcomes import Breaker
from pawl.ledger.responders import Responder
from pawl.service.forks.views import BranchView
from pawl.service.queries import UNSEEN_DAYS
from pawl.service.views import IncidentView, Paginated, ProposalView, TransactionView, all_redacted

MAX_LISTED = 20


class InboxView(Value):
    """The console's front page: what needs a person now, and the incidents that are not over."""

    calls: dict[str, list[OnCallPage]]
    """By incident."""
    proposals: list[ProposalView]
    transactions: list[TransactionView]
    not_over: list[IncidentView]
    breakers: list[Breaker]
    branches: list[BranchView]
    """Those that wait for an approver."""
    pauses: list[Pause]
    snoozes: list[Snooze]
    expired_unseen: int
    incidents: dict[str, IncidentView]
    """By id, each incident that the calls, proposals, transactions and branches name."""
    responders: dict[str, Responder]
    """Who has each of `not_over`, by its id."""
    more: list[str]
    """The names of the lists that were cut at `MAX_LISTED`."""


def inbox(ledger: Ledger) -> InboxView:
    pending, calls = sorted(ledger.proposals.pending(), key=lambda each: each.expires_at), ledger.pages.unanswered()
    callers = list(dict.fromkeys(call.incident for call in calls))
    named = {*callers, *(proposal.incident for proposal in pending)}
    records = [record for record in ledger.transactions.calling_for_a_person() if record.incident not in callers]
    others = [each for each in ledger.incident_search.not_over(len(named) + MAX_LISTED + 1) if each.id not in named]
    shown = [*callers[:MAX_LISTED], *(each.incident for each in pending[:MAX_LISTED])]
    shown += [record.incident for record in records[-MAX_LISTED:]]
    branches = ledger.branches.awaiting_an_approver()
    shown += [branch.id for branch in branches[:MAX_LISTED]]
    sizes = {"calls": len(callers), "proposals": len(pending), "transactions": len(records), "not_over": len(others)}
    sizes["branches"] = len(branches)
    return InboxView(
        calls={
            incident: all_redacted(call for call in calls if call.incident == incident)
            for incident in callers[:MAX_LISTED]
        },
        proposals=list(map(ProposalView.of, pending[:MAX_LISTED])),
        transactions=list(map(TransactionView.of, records[-MAX_LISTED:])),
        not_over=list(map(IncidentView.of, others[:MAX_LISTED])),
        breakers=all_redacted(ledger.breakers.all_open()),
        branches=[BranchView.read(ledger, branch, 1) for branch in branches[:MAX_LISTED]],
        pauses=all_redacted(ledger.pauses.all()),
        snoozes=all_redacted(ledger.snoozes.all()),
        expired_unseen=ledger.proposals.expired_unseen(UNSEEN_DAYS),
        incidents={key: IncidentView.of(each) for key, each in ledger.incident_search.among(shown).items()},
        responders=ledger.responders.of([each.id for each in others[:MAX_LISTED]]),
        more=[name for name, size in sizes.items() if size > MAX_LISTED],
    )


PAGE_SIZE = 50
MAX_WORDS = 10
MAX_LENGTH = 200
QUOTES = '"“”'
_TERM = re.compile(f"[{QUOTES}][^{QUOTES}]*[{QUOTES}]|\\S+")


def search(
    ledger: Ledger, text: str, outcome: Outcome | None, drills: bool | None, before: str | None
) -> Paginated[IncidentView]:
    """One page, newest first. `next` is the `before` of the following one."""
    terms = (" ".join(term.strip(QUOTES).split()) for term in _TERM.findall(printable(text)))
    words = list(filter(None, terms))
    if len(text) > MAX_LENGTH or len(words) > MAX_WORDS:
        raise UsageError(
            f"a search takes up to {MAX_WORDS} words and {MAX_LENGTH} characters. A phrase in quotes counts as one word"
        )
    ledger.proposals.expire()
    wanted = IncidentFilter(words=words, outcome=outcome, drills=drills, before=before and printable(before))
    found = ledger.incident_search.matching(wanted, PAGE_SIZE + 1)
    return Paginated[IncidentView](
        items=list(map(IncidentView.of, found[:PAGE_SIZE])), next=found[PAGE_SIZE - 1].id if found[PAGE_SIZE:] else None
    )
