"""A JSON API for telemetry, reached directly or through the API server's service proxy."""

import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import requests

from pawl.config import EndpointConfig
from pawl.config.section import Secret
from pawl.domain.errors import ClusterError, TelemetryError, UsageError
from pawl.domain.objects import Json
from pawl.domain.redaction import redact_text, without
from pawl.tools.http import authority, root_cause
from pawl.tools.kube import KubeReader

TIMEOUT = 5


class RefusalError(TelemetryError):
    """The server, or the API server on the way to it, answered with this HTTP status."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class UntrustedError(TelemetryError):
    """The server's certificate was not accepted."""


class Endpoint:
    def __init__(self, product: str, config: EndpointConfig, kube: KubeReader | None) -> None:
        """Only a `service` needs `kube`."""
        self._product, self._kube, self._service = product, kube, config.service
        self._token = Secret(file=config.token_file) if config.token_file else config.token
        self._where = address_of(config)
        self.url = None if config.service else str(config.url).rstrip("/")
        self.session = requests.Session()
        if self.url:
            self.session.verify = authority(config.ca_file) if config.ca_file else True
            self.session.headers.update({name: value.get_secret_value() for name, value in config.headers.items()})
            self.session.hooks["response"].append(self._raise_if_refused)
            if self._bearer():
                self.session.auth = self._signed

    def data(self, path: str, query: Json) -> Any:
        with self.typed_errors():
            if self._service and self._kube:
                namespace, name, port, *prefix = re.split("[/:]", self._service)
                route = "".join(f"/{part}" for part in prefix) + path
                return self._kube.through_service(namespace, name, port, route, query)["data"]
            # Unless `verify` is repeated here, REQUESTS_CA_BUNDLE outranks it.
            response = self.session.get(f"{self.url}{path}", params=query, timeout=TIMEOUT, verify=self.session.verify)
            return response.json()["data"]

    @contextmanager
    def typed_errors(self, *strange: type[Exception]) -> Iterator[None]:
        place = f"{self._product} at {self._where}"
        unlike: tuple[type[Exception], ...] = (*strange, ValueError, KeyError, TypeError)
        try:
            yield
        except ClusterError as error:
            if error.status is None:
                raise TelemetryError(f"cannot reach {place}: {error}") from error
            raise RefusalError(f"{place} refused: {str(error)[:400]}", error.status) from error
        except unlike as error:
            raise TelemetryError(f"{self._where} does not answer as {self._product} does") from error
        except OSError as error:
            cause = root_cause(error)
            kind = UntrustedError if isinstance(cause, ssl.SSLCertVerificationError) else TelemetryError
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
        if response.status_code >= 400:
            sent = [str(value) for value in response.request.headers.values()]
            said = redact_text(" ".join(without(sent, response.text[:5_000]).split()))[:300]
            refusal = f"{self._product} at {self._where} refused: {response.status_code} {said}"
            raise RefusalError(refusal.rstrip(), response.status_code)


def address_of(config: EndpointConfig) -> str:
    return config.service or redact_text(str(config.url))
