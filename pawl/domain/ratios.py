"""Weighs the requests behind a ratio, so that chance is not taken for a change."""

import math
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise

from pawl.domain.objects import Value

SURE = math.log(500)
"""Evidence is the logarithm of odds. Chance alone reaches odds of 500 to 1 once in 500, however often it is asked."""


class Requests(Value):
    """Counts, which need not be whole: Prometheus gives rates."""

    total: float = 0
    failed: float = 0
    allowed: float = 0
    """The share of failures at the signal's limit."""

    @classmethod
    def pooled(cls, parts: Iterable["Requests"]) -> "Requests":
        total = failed = allowed = 0.0
        for part in parts:
            total, failed, allowed = total + part.total, failed + part.failed, part.allowed
        return cls(total=total, failed=failed, allowed=allowed)

    @classmethod
    def of_worst(cls, series: Sequence["Requests"]) -> "Requests":
        """Those of the series that are over the limit, so that the others do not dilute them.

        If none is, an average one's: with all their requests, one lucky scrape would outweigh many bad ones.
        """
        if over := [each for each in series if each.exceeds_limit]:
            return cls.pooled(over)
        whole, busy = cls.pooled(series), max(1, sum(each.total > 0 for each in series))
        return cls(total=whole.total / busy, failed=whole.failed / busy, allowed=whole.allowed)

    @property
    def share(self) -> float:
        return self.failed / self.total if self.total else 0

    @property
    def exceeds_limit(self) -> bool:
        return self.share > self.allowed

    def log_likelihood(self, share: float) -> float:
        """Of just these results, if each request failed with this probability."""
        share = min(max(share, 1e-9), 1 - 1e-9)
        return self.failed * math.log(share) + (self.total - self.failed) * math.log(1 - share)

    def __str__(self) -> str:
        return f"{self.failed:.0f} of {self.total:.0f} requests failed"


def evidence_of_change(before: Requests, after: Requests) -> float:
    """That the two fail at different rates and not at one: a Bayes factor, under Jeffreys's prior for each rate.

    While nothing has changed and `after` grows, the factor is a martingale. Ville's inequality then bounds the chance
    that it ever reaches given odds, which is what lets a verdict look at it every second.
    """
    together = _log_marginal(before.total + after.total, before.failed + after.failed)
    return _log_marginal(before.total, before.failed) + _log_marginal(after.total, after.failed) - together


def change_points(scrapes: Sequence[Requests]) -> list[int]:
    """The indexes at which the rate of failures surely changed, in order."""
    totals = [0, *accumulate(scrape.total for scrape in scrapes)]
    failures = [0, *accumulate(scrape.failed for scrape in scrapes)]
    needed = SURE + math.log(max(1, len(scrapes)))  # Every index gets its chance.

    def fit(start: int, end: int) -> float:
        return _log_marginal(totals[end] - totals[start], failures[end] - failures[start])

    found, spans = [], [(0, len(scrapes))]
    while spans:
        start, end = spans.pop()
        if end - start < 2 or failures[end] == failures[start]:
            continue
        best, index = max((fit(start, at) + fit(at, end), at) for at in range(start + 1, end))
        if best - fit(start, end) >= needed:
            found.append(index)
        else:
            index = (start + end) // 2  # Short bursts drown in a long span, and show in its halves.
        spans += pairwise((start, index, end))
    return sorted(found)


def is_uneven(scrapes: Sequence[Requests]) -> bool:
    """Their shares of failures differ by more than chance: Pearson's statistic is three deviations above its mean."""
    share, counted = Requests.pooled(scrapes).share, [scrape for scrape in scrapes if scrape.total]
    if not 0 < share < 1:
        return False
    statistic = sum(scrape.total * (scrape.share - share) ** 2 for scrape in counted) / (share * (1 - share))
    freedom = len(counted) - 1
    return freedom > 0 and statistic > freedom + 3 * math.sqrt(2 * freedom)


def _log_marginal(total: float, failed: float) -> float:
    passed = max(0, total - failed)
    return math.lgamma(failed + 0.5) + math.lgamma(passed + 0.5) - math.lgamma(failed + passed + 1) - math.log(math.pi)
