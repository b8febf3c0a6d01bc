"""Calls to other services."""

import json
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from typing import Any
from urllib.parse import urlencode, urlsplit

from . import log, metrics
from .errors import ServiceError

CALLS = metrics.Counter("courier_upstream_calls_total", "attempt", ("first", "retry"))


@dataclass(frozen=True)
class Upstream:
    url: str
    timeout: float
    retries: int = 0

    def call(self, method: str, path: str, **params: object) -> dict[str, Any]:
        CALLS.add("first")
        for attempt in range(1, self.retries + 1):
            try:
                return self._json(method, path, params)
            except ServiceError as error:
                log.write("warn", "retrying", attempt=attempt, of=self.retries, error=error)
                CALLS.add("retry")
        return self._json(method, path, params)

    def fetch(self, method: str, path: str, query: str = "") -> bytes:
        request = f"{method} {self.url}{path}"
        try:
            with closing(HTTPConnection(urlsplit(self.url).netloc, timeout=self.timeout)) as connection:
                connection.request(method, f"{path}?{query}" if query else path)
                response = connection.getresponse()
                content = response.read()
        except TimeoutError:
            raise ServiceError(f"{request}: timed out (timeout={self.timeout})", 504) from None
        except (OSError, HTTPException) as error:
            raise ServiceError(f"{request}: {error}") from None
        if response.status != 200:
            raise ServiceError(f"{request}: unexpected status {response.status} {response.reason}")
        return content

    def _json(self, method: str, path: str, params: dict[str, object]) -> dict[str, Any]:
        body: dict[str, Any] = json.loads(self.fetch(method, path, urlencode(params)))
        return body
