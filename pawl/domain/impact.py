"""What an incident costs the users of an application, in words such as "29% of purchases fail, for 4 minutes"."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Self

from pawl.domain.objects import Value
from pawl.domain.signals import Reading, SignalKind, Trend

NEAREST_TO_USERS = (SignalKind.SLO, SignalKind.CHECK, SignalKind.CALLS, SignalKind.ALERT, SignalKind.CAPACITY)
NOTABLE_CHANGE = 0.2
"""By how much the share of failing requests has to move for people to be told."""


class Effect(Value):
    """What one symptom means for the application's users."""

    signal: str
    kind: SignalKind
    summary: str
    share: float | None = None
    """The share of requests that fail, if the signal counts them."""
    size: float = 0
    """From 0 to 1: the share, or else the size of the violation."""

    @classmethod
    def of(cls, symptom: Reading, trend: Trend | None, noun: str | None) -> Self:
        """`noun` is what the configuration calls the requests of the symptom's SLO."""
        requests = (trend and trend.requests) or symptom.requests
        # A ratio of other things than requests, such as throttled CPU time, is no share of failures.
        counted = symptom.kind is SignalKind.SLO and (noun or symptom.counts_requests)
        share = requests.share if counted and requests and requests.failed else None
        summary = symptom.summary or symptom.key
        if share:
            summary = (
                f"{_percent(share)} of {noun} fail" if noun else f"{_percent(share)} of requests miss {symptom.key}"
            )
        return cls(signal=symptom.key, kind=symptom.kind, summary=summary, share=share, size=share or symptom.magnitude)

    @classmethod
    def gravest(cls, symptoms: Sequence[Reading], trends: Mapping[str, Trend], nouns: Mapping[str, str]) -> Self:
        """The effect of the symptom that is nearest to users. `trends` and `nouns` are by the signal's key."""
        effects = [cls.of(symptom, trends.get(symptom.key), nouns.get(symptom.key)) for symptom in symptoms]
        return max(effects, key=lambda effect: effect.gravity)

    @property
    def gravity(self) -> tuple[int, float]:
        return -NEAREST_TO_USERS.index(self.kind), self.size

    def differs_notably_from(self, other: "Effect") -> bool:
        return self.signal != other.signal or abs(self.size - other.size) >= NOTABLE_CHANGE


class Impact(Value):
    """The measurements of one episode's effect on users."""

    since: datetime
    """When the symptoms began, or else when Pawl first measured them."""
    measured_at: datetime
    latest: Effect
    worst: Effect
    announced: Effect
    """What people were last told."""

    def after(self, effect: Effect, at: datetime) -> Self:
        worst = max(self.worst, effect, key=lambda each: each.gravity)
        return self.model_copy(update={"measured_at": at, "latest": effect, "worst": worst})


def span_in_words(span: timedelta) -> str:
    """A length of time in its two largest units, such as "4 minutes" or "2 hours 5 minutes"."""
    hours, minutes = divmod(max(0, int(span.total_seconds())) // 60, 60)
    days, hours = divmod(hours, 24)
    counts = {"day": days, "hour": hours} if days else {"hour": hours, "minute": minutes}
    parts = [f"{count} {unit}" if count == 1 else f"{count} {unit}s" for unit, count in counts.items() if count]
    return " ".join(parts) or "less than a minute"


def _percent(share: float) -> str:
    """Never rounds some failures to none, nor most to all."""
    if 0.99 < share < 1:
        return "over 99%"
    return f"{share:.0%}" if share >= 0.01 else f"{float(f'{100 * share:.1g}'):g}%"
