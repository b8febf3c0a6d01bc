"""Turns the results of checks into readings."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from pawl.domain.ratios import Requests
from pawl.domain.signals import Kind, Reading
from pawl.domain.trends import Trend
from pawl.sensing.checks import CheckResult
from pawl.sensing.telemetry import Metrics

MAY_FAIL = 0.2
"""A check fails when more than this share of its requests do. Rarer failures are for an SLO to count."""
FOR_A_LOOK, FOR_A_BASELINE = 5, 20
"""Requests per check, for an investigation and for a baseline. Each reaches one pod, chosen at random."""
AT_ONCE = 5


def read_checks(ask: Callable[[], list[CheckResult]], times: int) -> Metrics:
    """Runs a set of checks `times` times, and gives each check's share of failures as a reading."""
    with ThreadPoolExecutor(AT_ONCE) as pool:
        results = [result for batch in pool.map(lambda _: ask(), range(times)) for result in batch]
    metrics = Metrics()
    for key in dict.fromkeys(result.key for result in results):
        ours = [result for result in results if result.key == key]
        answered = [result for result in ours if result.passed is not None]
        failed = [result for result in answered if not result.passed]
        requests = Requests(total=len(answered), failed=len(failed), allowed=MAY_FAIL) if answered else None
        telling, share = (failed or answered or ours)[-1], requests.share if requests else None
        count = f" ({requests})" if failed and times > 1 else ""
        metrics.readings[key] = Reading(
            key=key,
            kind=Kind.CHECK,
            summary=f"{key}: {telling.detail}{count}",
            subject=telling.subject,
            value=share,
            instant=share,
            limit=MAY_FAIL,
            requests=requests,
            inferred=not telling.declared,
        )
        if requests:
            share = requests.share
            metrics.trends[key] = Trend(requests=requests, low=share, high=share, has_ended=not requests.exceeds_limit)
    return metrics
