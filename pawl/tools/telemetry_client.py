"""The HTTP client for Prometheus and Jaeger, reached directly or through the API server's service proxy."""

import re
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urljoin, urlsplit

import requests
from pydantic import SecretStr

from pawl.config import EndpointConfig
from pawl.config.settings import Secret
from pawl.domain.errors import ClusterError, TelemetryError, UsageError
from pawl.domain.objects import Json
from pawl.domain.redaction import mask_secrets, redact_text
from pawl.tools.http import retry_after, root_cause, session_for
from pawl.tools.kube.client import KubeReader

TIMEOUT = 5
API_SERVER_HEADERS = re.compile(r"authorization$|impersonate-|host$", re.IGNORECASE)


class TelemetryStatusError(TelemetryError):
    """The server, or the API server in front of it, refused a request with the HTTP status in `status`."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class UntrustedCertificateError(TelemetryError):
    """The server's certificate was not accepted."""


class TelemetryClient:
    def __init__(self, product: str, config: EndpointConfig, kube: KubeReader | None) -> None:
        """`kube` is needed only if `config` names a Service."""
        self._product, self._kube, self._service = product, kube, config.service
        self._token = Secret(file=config.token_file) if config.token_file else config.token
        self._where = address_of(config)
        self.url = None if config.service else str(config.url).rstrip("/")
        self._headers = {name: value.get_secret_value() for name, value in headers_sent(config).items()}
        self._quiet_until = 0.0
        self.session = session_for(self.url, config.ca_file) if self.url else requests.Session()
        if self.url:
            self.session.headers.update(self._headers)
            self.session.hooks["response"].append(self._raise_if_refused)
            if self._bearer():
                self.session.auth = self._signed

    def data(self, path: str, query: Json) -> Any:
        with self.typed_errors():
            if self._service and self._kube:
                namespace, name, port, *prefix = re.split("[/:]", self._service)
                route = "".join(f"/{part}" for part in prefix) + path
                return self._kube.through_service(namespace, name, port, route, query, self._headers)["data"]
            return self.session.get(f"{self.url}{path}", params=query, timeout=TIMEOUT).json()["data"]

    @contextmanager
    def typed_errors(self, *parse_errors: type[Exception]) -> Iterator[None]:
        """Turns failures into TelemetryError, and refuses to send during a pause that Retry-After asked for."""
        place = f"{self._product} at {self._where}"
        malformed: tuple[type[Exception], ...] = (*parse_errors, ValueError, LookupError, TypeError, RecursionError)
        if time.monotonic() < self._quiet_until:
            raise TelemetryStatusError(f"{place} has asked for a pause, with Retry-After", 429)
        try:
            yield
        except ClusterError as error:
            self._quiet_until = time.monotonic() + error.retry_after
            if error.status is None:
                raise TelemetryError(f"cannot reach {place}: {error}") from error
            raise TelemetryStatusError(f"{place} refused: {str(error)[:400]}", error.status) from error
        except malformed as error:
            raise TelemetryError(f"{self._where} does not answer as {self._product} does") from error
        except OSError as error:
            cause = root_cause(error)
            kind = UntrustedCertificateError if isinstance(cause, ssl.SSLCertVerificationError) else TelemetryError
            raise kind(f"cannot reach {place}: {redact_text(str(cause))}") from error

    def _bearer(self) -> str:
        if isinstance(self._token, Secret):
            return self._token.read()
        return self._token.get_secret_value() if self._token else ""

    def _signed(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        try:
            request.headers["Authorization"] = f"Bearer {self._bearer()}"
        except UsageError as error:
            raise TelemetryError(f"the token for {self._product} is gone: {error}") from error
        return request

    def _raise_if_refused(self, response: requests.Response, **_: object) -> None:
        target = urljoin(response.url, response.headers["Location"]) if response.is_redirect else response.url
        if self.session.should_strip_auth(response.url, target):  # type: ignore[no-untyped-call]
            # The other server would get the headers, which may hold a key. A sign-in page redirects like this.
            elsewhere = f"{self._product} at {self._where} redirects to another server, {urlsplit(target).hostname}"
            raise TelemetryStatusError(elsewhere, response.status_code)
        if response.status_code >= 400:
            self._quiet_until = time.monotonic() + retry_after(response.headers)
            sent = [str(value) for value in response.request.headers.values()]
            said = redact_text(" ".join(mask_secrets(sent, response.text[:5_000]).split()))[:300]
            refusal = f"{self._product} at {self._where} refused: {response.status_code} {said}"
            raise TelemetryStatusError(refusal.rstrip(), response.status_code)


def headers_sent(config: EndpointConfig) -> dict[str, SecretStr]:
    """The configured headers, except those that the API server would take as its own if it is the proxy."""
    return {
        name: value for name, value in config.headers.items() if not (config.service and API_SERVER_HEADERS.match(name))
    }


def address_of(config: EndpointConfig) -> str:
    return config.service or redact_text(str(config.url))
