"""What Pawl itself has lately written in a namespace, so that it takes none of it for a fault or for a precedent."""

import math
from dataclasses import dataclass, field

from pawl.domain.fields import Change
from pawl.domain.objects import Ref
from pawl.domain.plans import Write


@dataclass(frozen=True)
class Work:
    """The writes of one of Pawl's transactions, and when it was open."""

    writes: list[Write]
    since: float
    until: float
    stands: bool
    """It was committed, or is still open."""


@dataclass(frozen=True)
class OwnWork:
    """Pawl's recent writes in a namespace, so that it mistakes none of them for a fault or for a version to restore."""

    transactions: list[Work] = field(default_factory=list)

    def made(self, ref: Ref, at: float) -> bool:
        """Whether a revision of `ref` created at this time is Pawl's. The API server rounds down to whole seconds."""
        during = [work for work in self.transactions if int(work.since) <= at <= work.until]
        return any(write.target == ref for work in during for write in work.writes)

    def accounts_for(self, at: float, lag: float, hold: float) -> bool:
        """Whether a scrape at this moment shows an undone change, or the time before a kept one had taken effect."""
        return any(
            at < max(work.since, work.until - hold if work.until < math.inf else 0) + lag
            if work.stands
            else work.since <= at <= work.until + lag
            for work in self.transactions
        )

    def holds(self, ref: Ref, change: Change) -> bool:
        """Whether it was a repair that brought the field to its present value."""
        writes = [write for work in self.transactions if work.stands for write in work.writes if write.target == ref]
        return any(_explains(ours, change) for write in writes for ours in write.changes)


def _explains(ours: Change, change: Change) -> bool:
    shared = min(len(ours.path), len(change.path))
    nested = ours.path != change.path and ours.path[:shared] == change.path[:shared]
    return nested or (ours.path == change.path and (ours.new == change.new or isinstance(ours.new, dict)))
