"""Calls to other services."""

import json
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from typing import Any
from urllib.parse import urlencode, urlsplit


class UpstreamError(Exception):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


def call(method: str, url: str, timeout: float, **query: object) -> dict[str, Any]:
    address = urlsplit(url)
    try:
        with closing(HTTPConnection(address.netloc, timeout=timeout)) as connection:
            connection.request(method, f"{address.path}?{urlencode(query)}")
            response = connection.getresponse()
            body = response.read()
    except (OSError, HTTPException) as error:
        raise UpstreamError(f"{method} {url}: {error}") from error
    if response.status != 200:
        raise UpstreamError(f"{method} {url}: HTTP {response.status} {response.reason}", response.status)
    answer: dict[str, Any] = json.loads(body)
    return answer
