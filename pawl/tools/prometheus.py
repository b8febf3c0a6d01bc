"""Prometheus's HTTP API, reached directly or through the API server's service proxy."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import requests
from prometheus_api_client import PrometheusApiClientException, PrometheusConnect
from urllib3.util import Retry

from pawl.config import PrometheusConfig
from pawl.domain.errors import ClusterError, TelemetryError, UsageError
from pawl.domain.objects import Json
from pawl.domain.redaction import redact_text
from pawl.tools.kube import KubeReader

TIMEOUT = 5


@dataclass(frozen=True)
class Series:
    labels: dict[str, str]
    value: float
    """May be NaN."""


class Prometheus:
    def __init__(self, config: PrometheusConfig, kube: KubeReader) -> None:
        self._kube = kube
        self._service = config.service
        self._where = redact_text(config.service or str(config.url))
        if not self._service:
            self._session = requests.Session()
            self._session.verify = str(config.ca_file.expanduser()) if config.ca_file else True
            self._session.headers.update(_headers(config))
            self._url = str(config.url).rstrip("/")
            self._client = PrometheusConnect(self._url, retry=Retry(total=1), session=self._session, timeout=TIMEOUT)

    def query(self, promql: str, at: float | None = None) -> list[Series]:
        result = self._query(promql, at)
        if result and not isinstance(result[0], dict):
            return [Series({}, float(result[1]))]
        # Native histograms and range vectors have no single value.
        return [Series(row["metric"], float(row["value"][1]) if "value" in row else math.nan) for row in result]

    def sample_times(self, range_selector: str) -> list[list[float]]:
        return [[float(at) for at, _ in row["values"]] for row in self._query(range_selector, None)]

    def rule_groups(self) -> list[Json]:
        return list(self._guarded(lambda: self._get("rules", {})["groups"]) or [])

    def alerts(self) -> list[Json]:
        return list(self._guarded(lambda: self._get("alerts", {})["alerts"]) or [])

    def _query(self, promql: str, at: float | None) -> list[Any]:
        when = {} if at is None else {"time": f"{at:.3f}"}
        if self._service:
            return list(self._guarded(lambda: self._get("query", {"query": promql, **when})["result"]))
        return list(self._guarded(lambda: self._client.custom_query(promql, when)))

    def _get(self, endpoint: str, query: Json) -> Any:
        if self._service:
            namespace, name, port = re.split("[/:]", self._service)
            return self._kube.through_service(namespace, name, port, f"/api/v1/{endpoint}", query)["data"]
        response = self._session.get(f"{self._url}/api/v1/{endpoint}", params=query, timeout=TIMEOUT)
        response.raise_for_status()
        return response.json()["data"]

    def _guarded(self, call: Callable[[], Any]) -> Any:
        try:
            return call()
        except (PrometheusApiClientException, requests.HTTPError, ClusterError) as error:
            raise TelemetryError(f"Prometheus at {self._where} refused: {redact_text(str(error)[:300])}") from error
        except (ValueError, KeyError, TypeError) as error:
            raise TelemetryError(f"{self._where} does not answer as Prometheus does") from error
        except OSError as error:
            raise TelemetryError(f"cannot reach Prometheus at {self._where}: {_root_cause(error)}") from error


def _headers(config: PrometheusConfig) -> dict[str, str]:
    headers = {name: value.get_secret_value() for name, value in config.headers.items()}
    token = config.token.get_secret_value() if config.token else ""
    if config.token_file:
        try:
            token = config.token_file.expanduser().read_text(encoding="utf-8-sig")
        except (OSError, UnicodeError) as error:
            raise UsageError(f"cannot read prometheus.token_file: {error}") from error
    return {**headers, "Authorization": f"Bearer {token.strip()}"} if token else headers


def _root_cause(error: BaseException) -> str:
    while cause := error.__cause__ or error.__context__:
        error = cause
    return redact_text(str(error))
