"""Reads Prometheus's answers to one gauge's queries: which series are the namespace's, and what they say of whom."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache

from pawl.domain.objects import Ref
from pawl.domain.ratios import Requests
from pawl.domain.signals import Kind, Reading
from pawl.sensing.gauges import Gauge
from pawl.sensing.subjects import namespace_in, subject_of
from pawl.sensing.view import View
from pawl.tools.prometheus import Series

Subject = Ref | None


class Answers:
    """Reads the results of one signal's queries: picks the namespace's series and attributes each to an object."""

    def __init__(self, gauge: Gauge, view: View, is_this_cluster: Callable[[Mapping[str, str]], bool]) -> None:
        self._gauge, self._view, self._is_this_cluster = gauge, view, is_this_cluster
        # An hour of answers repeats the same few series.
        self._subjects = cache(lambda labels: self._subjects_of(dict(labels)))

    def worst(self, answer: Sequence[Series]) -> dict[Subject, float | None]:
        """The worst value of each subject's series, signed so that higher is worse."""
        gauge = self._gauge
        worst: dict[Subject, float | None] = {}
        for subject, series in self._ours(answer):
            value = 1 if gauge.by_presence else gauge.sign * series.value
            known = [v for v in (worst.get(subject), value) if v is not None and not math.isnan(v)]
            worst[subject] = max(-1e18, min(1e18, max(known))) if known else None
        return worst

    def requests(self, ratios: Sequence[Series], denominators: Sequence[Series]) -> dict[Subject, Requests]:
        """Each subject's total and failed requests in one scrape interval, judged by its worst series."""
        gauge = self._gauge
        if not (gauge.ratio and gauge.ends):
            return {}
        (best, worst), found = gauge.ends, dict[Subject, list[Requests]]()
        for subject, rate in self._ours(denominators):
            values = [s.value for s in ratios if _agree(rate.labels, s.labels) and math.isfinite(s.value)]
            value = max(gauge.sign * each for each in values or [gauge.ratio.at_none])
            total = round(max(0, rate.value) * gauge.scrapes.shortest, 3) if math.isfinite(rate.value) else 0
            failed = total * min(1, max(0, (value - best) / (worst - best)))
            found.setdefault(subject, []).append(Requests(total=total, failed=failed, allowed=self.no_requests.allowed))
        return {subject: Requests.of_worst(parts) for subject, parts in found.items()}

    @property
    def no_requests(self) -> Requests:
        best, worst = self._gauge.ends or (0, 1)
        return Requests(allowed=(self._gauge.limit - best) / (worst - best))

    def total(self, answer: Sequence[Series]) -> float:
        def counts(labels: dict[str, str]) -> bool:
            wanted = all(labels.get(label, value) == value for label, value in self._gauge.required.items())
            here = self._gauge.kind is Kind.SLO or namespace_in(labels) in (None, self._view.namespace)
            return wanted and here and self._is_this_cluster(labels)

        return sum(series.value for series in answer if counts(series.labels) and math.isfinite(series.value))

    def key(self, subject: Subject) -> str:
        return f"{self._gauge.key} on {subject}" if subject else self._gauge.key

    def reading(
        self, subject: Subject, value: float | None, instant: float | None = None, requests: Requests | None = None
    ) -> Reading:
        gauge, key = self._gauge, self.key(subject)
        if value is None:
            state = "has had no requests" if requests else "has no data"
        elif gauge.by_presence:
            state = "is active"
        else:
            state = f"is {gauge.sign * value:.3g} (limit {round(gauge.sign * gauge.limit, 9) + 0.0:.3g})"
        return Reading(
            key=key,
            kind=gauge.kind,
            summary=f"{key} {state}",
            subject=subject,
            value=value,
            limit=gauge.limit,
            instant=value if instant is None else instant,
            lookback=gauge.lookback,
            lag=gauge.lag,
            interval=gauge.scrapes.longest,
            requests=requests,
            counts_requests=gauge.counts_requests,
            alert=gauge.alert_name,
        )

    def _ours(self, answer: Sequence[Series]) -> Iterator[tuple[Subject, Series]]:
        return ((subject, series) for series in answer for subject in self._subjects(frozenset(series.labels.items())))

    def _subjects_of(self, labels: dict[str, str]) -> list[Subject]:
        """The subject of a series as a list of one, or an empty list if the series is not the namespace's."""
        gauge, labels = self._gauge, labels | self._gauge.added
        labels |= {label: labels[source] for label, source in gauge.copied.items() if source in labels}
        if not (gauge.required.items() <= labels.items() and self._is_this_cluster(labels)):
            return []
        if gauge.kind is Kind.SLO:
            return [None]
        subject, namespace = subject_of(labels, self._view), self._view.namespace
        if named := namespace_in(labels):
            return [subject] if named == namespace else []
        return [subject] if (namespace in gauge.namespaces if gauge.namespaces else subject) else []


def _agree(one: Mapping[str, str], other: Mapping[str, str]) -> bool:
    """Whether two series match on the labels that both have.

    A division may drop some of its denominator's labels, and keep others from its numerator.
    """
    return all(other.get(label, value) == value for label, value in one.items())
