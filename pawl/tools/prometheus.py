"""Prometheus's HTTP API."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from prometheus_api_client import PrometheusApiClientException, PrometheusConnect
from urllib3.util import Retry

from pawl.config import EndpointConfig, PrometheusConfig
from pawl.domain.objects import Json
from pawl.tools.kube.client import KubeReader
from pawl.tools.telemetry_client import TIMEOUT, TelemetryClient, address_of


@dataclass(frozen=True)
class Series:
    labels: dict[str, str]
    value: float
    """May be NaN, as it is for a native histogram."""
    count: float | None = None
    """A native histogram's number of observations."""

    @property
    def events(self) -> float:
        """What a counter or a native histogram has counted."""
        return self.value if self.count is None else self.count


class Prometheus:
    def __init__(self, config: EndpointConfig, kube: KubeReader | None, product: str = "Prometheus") -> None:
        self._endpoint = endpoint = TelemetryClient(product, config, kube)
        self.address = address_of(config)
        rulers = config.rulers if isinstance(config, PrometheusConfig) else []
        self.rulers: list[Prometheus] = [Prometheus(ruler, kube, "the ruler") for ruler in rulers]
        if endpoint.url:
            once_more = Retry(total=1, respect_retry_after_header=False)  # A gateway may ask for an hour's pause.
            self._client = PrometheusConnect(endpoint.url, retry=once_more, session=endpoint.session, timeout=TIMEOUT)

    def query(self, promql: str, at: float | None = None) -> list[Series]:
        result = self.result_of(promql, at)
        with self._endpoint.typed_errors():
            if result and not isinstance(result[0], dict):
                return [Series({}, float(result[1]))]
            return list(map(_series_of, result))

    def query_range(self, promql: str, end: float, step: float, steps: int) -> list[list[Series]]:
        """The query's result at each of `steps` moments up to `end`, oldest first."""
        start = round(end - step * (steps - 1), 3)
        span = {"query": promql, "start": f"{start:.3f}", "end": f"{end + step / 2:.3f}", "step": f"{step:g}"}
        answers: list[list[Series]] = [[] for _ in range(steps)]
        for row in self._part("query_range", "result", span):
            with self._endpoint.typed_errors():
                for at, value in row.get("values", []):
                    # A query frontend may align the steps to its cache.
                    if 0 <= (index := round((float(at) - start) / step)) < steps:
                        answers[index].append(Series(row["metric"], float(value)))
        return answers

    def sample_times(self, range_selector: str, wanted: Callable[[Json], bool] = lambda _: True) -> list[list[float]]:
        """The times of the samples of each series whose labels are `wanted`."""
        rows = (row for row in self.result_of(range_selector) if wanted(row["metric"]))
        return [sorted(float(at) for at, _ in (*row.get("values", []), *row.get("histograms", []))) for row in rows]

    def rule_groups(self) -> list[Json]:
        return [{**group, "rules": group.get("rules") or []} for group in self._part("rules", "groups", {})]

    def alerts(self) -> list[Json]:
        return [{**alert, "labels": alert.get("labels") or {}} for alert in self._part("alerts", "alerts", {})]

    def result_of(self, promql: str, at: float | None = None) -> list[Any]:
        when = {} if at is None else {"time": f"{at:.3f}"}
        if not self._endpoint.url:
            return self._part("query", "result", {"query": promql, **when})
        with self._endpoint.typed_errors(PrometheusApiClientException):
            return list(self._client.custom_query(promql, when))

    def _part(self, route: str, key: str, query: Json) -> list[Any]:
        with self._endpoint.typed_errors():
            return list(self._endpoint.data(f"/api/v1/{route}", query)[key] or [])


def _series_of(row: Json) -> Series:
    """Native histograms and range vectors have no single value."""
    count = float(row["histogram"][1]["count"]) if "histogram" in row else None
    return Series(row["metric"], float(row["value"][1]) if "value" in row else math.nan, count)
