"""How sure one can be of a success rate, and how well stated confidence matched the truth."""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean

Z = NormalDist().inv_cdf(0.975)


def wilson(successes: int, trials: int) -> tuple[float, float]:
    """The 95% Wilson score interval of a success rate."""
    if not trials:
        return 0, 1
    centre = (successes + Z**2 / 2) / (trials + Z**2)
    spread = Z * math.sqrt(successes * (trials - successes) / trials + Z**2 / 4) / (trials + Z**2)
    return max(0, centre - spread), min(1, centre + spread)


def brier(forecasts: Sequence[tuple[float, bool]]) -> float | None:
    """How well stated confidence matched the truth. 0 is perfect, and always saying 0.5 scores 0.25."""
    return fmean((confidence - right) ** 2 for confidence, right in forecasts) if forecasts else None
