"""Searches incidents by words, outcome and kind."""

from pawl.domain.errors import UsageError
from pawl.domain.redaction import printable
from pawl.domain.states import Outcome
from pawl.ledger.ledger import Ledger
from pawl.ledger.listings import Search
from pawl.service.views import IncidentView, Paginated

PAGE_SIZE = 50
MAX_WORDS = 10
MAX_LENGTH = 200


def search(
    ledger: Ledger, text: str, outcome: Outcome | None, drills: bool | None, before: str | None
) -> Paginated[IncidentView]:
    """One page, newest first. `next` is the `before` of the following one."""
    words = printable(text).split()
    if len(text) > MAX_LENGTH or len(words) > MAX_WORDS:
        raise UsageError(f"a search takes up to {MAX_WORDS} words and {MAX_LENGTH} characters")
    ledger.proposals.expire()
    wanted = Search(words=words, outcome=outcome, drills=drills, before=before and printable(before))
    found = ledger.listings.matching(wanted, PAGE_SIZE + 1)
    return Paginated[IncidentView](
        items=list(map(IncidentView.of, found[:PAGE_SIZE])), next=found[PAGE_SIZE - 1].id if found[PAGE_SIZE:] else None
    )
