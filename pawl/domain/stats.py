"""Statistics: whether an error rate changed by more than chance, and how far a success rate can be trusted."""

import math
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from statistics import NormalDist, fmean

from pawl.domain.objects import Value

SIGNIFICANT = math.log(500)
"""The evidence, in log odds, at which a change counts as real.

Chance alone reaches odds of 500 to 1 at most once in 500, however often the test is repeated.
"""


class RequestTotals(Value):
    """The requests behind an error ratio. The counts need not be whole, because Prometheus gives rates."""

    total: float = 0
    failed: float = 0
    allowed: float = 0
    """The share of failures at the signal's limit."""

    @classmethod
    def pooled(cls, parts: Iterable["RequestTotals"]) -> "RequestTotals":
        total = failed = allowed = 0.0
        for part in parts:
            total, failed, allowed = total + part.total, failed + part.failed, part.allowed
        return cls(total=total, failed=failed, allowed=allowed)

    @classmethod
    def of_worst(cls, series: Sequence["RequestTotals"]) -> "RequestTotals":
        """Pools the series that are over the limit, so that the others do not dilute them.

        If none is, it gives the average series. With the requests of all, one lucky scrape would outweigh many bad
        ones.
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
        """The log-likelihood of exactly these results, if each request failed with probability `share`."""
        share = min(max(share, 1e-9), 1 - 1e-9)
        return self.failed * math.log(share) + (self.total - self.failed) * math.log(1 - share)

    def __str__(self) -> str:
        return f"{self.failed:.0f} of {self.total:.0f} requests failed"


def evidence_of_change(before: RequestTotals, after: RequestTotals) -> float:
    """The log Bayes factor for two failure rates against a single one, under Jeffreys's prior for each.

    While nothing has changed and `after` grows, the factor is a martingale. Ville's inequality then bounds the chance
    that it ever reaches given odds, so a verdict may test it every second.
    """
    together = _log_marginal(before.total + after.total, before.failed + after.failed)
    return _log_marginal(before.total, before.failed) + _log_marginal(after.total, after.failed) - together


def rate_has_risen(before: float, seconds_before: float, after: float, seconds_after: float) -> bool:
    """Whether so many events in so many seconds are a higher rate than before, by more than chance.

    At one rate, each event falls into the later stretch in proportion to its length.
    """
    events = RequestTotals(total=before + after, failed=after)
    expected = seconds_after / (seconds_before + seconds_after)
    evidence = _log_marginal(events.total, after) - events.log_likelihood(expected)
    return events.share > expected and evidence >= SIGNIFICANT


def change_points(scrapes: Sequence[RequestTotals]) -> list[int]:
    """The indexes at which the failure rate changed significantly, in order."""
    totals = [0, *accumulate(scrape.total for scrape in scrapes)]
    failures = [0, *accumulate(scrape.failed for scrape in scrapes)]
    needed = SIGNIFICANT + math.log(max(1, len(scrapes)))  # Corrects for testing every index.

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
            index = (start + end) // 2  # A short burst is lost in a long span, but may show in a half.
        spans += pairwise((start, index, end))
    return sorted(found)


def is_uneven(scrapes: Sequence[RequestTotals]) -> bool:
    """Whether the scrapes' failure rates differ by more than chance.

    That is when Pearson's chi-squared statistic is three standard deviations above its mean.
    """
    share, counted = RequestTotals.pooled(scrapes).share, [scrape for scrape in scrapes if scrape.total]
    if not 0 < share < 1:
        return False
    statistic = sum(scrape.total * (scrape.share - share) ** 2 for scrape in counted) / (share * (1 - share))
    freedom = len(counted) - 1
    return freedom > 0 and statistic > freedom + 3 * math.sqrt(2 * freedom)


def _log_marginal(total: float, failed: float) -> float:
    passed = max(0, total - failed)
    return math.lgamma(failed + 0.5) + math.lgamma(passed + 0.5) - math.lgamma(failed + passed + 1) - math.log(math.pi)


Z = NormalDist().inv_cdf(0.975)


def wilson_interval(successes: int, trials: int) -> tuple[float, float]:
    """The 95% Wilson score interval of a success rate."""
    if not trials:
        return 0, 1
    centre = (successes + Z**2 / 2) / (trials + Z**2)
    spread = Z * math.sqrt(successes * (trials - successes) / trials + Z**2 / 4) / (trials + Z**2)
    return max(0, centre - spread), min(1, centre + spread)


def brier_score(forecasts: Sequence[tuple[float, bool]]) -> float | None:
    """How well stated confidence matched the truth. 0 is perfect, and always saying 0.5 scores 0.25."""
    return fmean((confidence - right) ** 2 for confidence, right in forecasts) if forecasts else None
