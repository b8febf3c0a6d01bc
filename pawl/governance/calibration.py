"""Measures calibration: whether a diagnosis with a confidence of 0.9 is right nine times in ten."""

from statistics import fmean

from pawl.domain.objects import Value
from pawl.domain.stats import brier_score, wilson_interval
from pawl.ledger.cases import DiagnosisCount

BANDS = 10


class Band(Value):
    """The diagnoses in one tenth of the range of confidence: their mean confidence, and the share that was right."""

    low: float
    high: float
    diagnoses: int
    stated: float
    right: float
    interval: tuple[float, float]


class Reliability(Value):
    """The calibration of a set of diagnoses."""

    diagnoses: int
    marked: int
    measured: int
    """How many were judged only by their repair's verdict, with no person's mark."""
    unknown: int
    brier: float | None
    bands: list[Band]


def reliability_of(counts: list[DiagnosisCount]) -> Reliability:
    forecasts = [(each.confidence, each.right) for each in counts if each.right is not None for _ in range(each.count)]
    total, marked = sum(each.count for each in counts), sum(each.count for each in counts if each.marked)
    banded: dict[int, list[tuple[float, bool]]] = {}
    for forecast in forecasts:
        banded.setdefault(min(int(round(forecast[0] * BANDS, 6)), BANDS - 1), []).append(forecast)
    score = brier_score(forecasts)
    return Reliability(
        diagnoses=total,
        marked=marked,
        measured=len(forecasts) - marked,
        unknown=total - len(forecasts),
        brier=None if score is None else round(score, 4),
        bands=[_band(index, banded[index]) for index in sorted(banded)],
    )


def _band(index: int, forecasts: list[tuple[float, bool]]) -> Band:
    right = sum(was_right for _, was_right in forecasts)
    low, high = wilson_interval(right, len(forecasts))
    return Band(
        low=index / BANDS,
        high=(index + 1) / BANDS,
        diagnoses=len(forecasts),
        stated=round(fmean(confidence for confidence, _ in forecasts), 3),
        right=round(right / len(forecasts), 3),
        interval=(round(low, 3), round(high, 3)),
    )
