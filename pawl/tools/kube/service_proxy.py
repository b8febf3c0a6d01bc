"""Sends a request to a Service through the API server's proxy, and tells the application's errors from the proxy's.

The API server reports its own errors as a Status object. The messages are those of `ResourceLocation` in Kubernetes's
pkg/registry/core/service/storage, and of `Transport.RoundTrip` in apimachinery's pkg/util/proxy.
"""

import json
import re
from urllib.parse import quote

from pawl.domain.errors import ClusterError
from pawl.domain.objects import Json, dig
from pawl.domain.redaction import redact_text
from pawl.tools.http import NoResponseError, RawResponse, UnreachableError
from pawl.tools.kube.connection import KubeConnection
from pawl.tools.kube.resources import built_in

NO_BACK_END = re.compile(r"no endpoints available for service|no service port \d+ found")
NOT_REACHED = "error trying to reach service: "
REFUSED = re.compile(r"dial tcp \S+ connect: connection refused")
ACCEPTED = re.compile(
    r"^(unexpected )?EOF|^(read|write) tcp |malformed HTTP|readLoopPeekFailLocked|server closed idle|^tls: "
)
BY_THE_TUNNEL = re.compile(r"no agent available|dial unix|dialing proxy|proxyconnect|rpc error", re.IGNORECASE)
OVERLOADED = (b"Too many requests, please try again later.", b"The apiserver is shutting down")


class NoEndpointsError(NoResponseError):
    """The Service, its port or its ready pods are missing."""


class NotHttpError(NoResponseError):
    """A pod accepted the connection, and then hung up or spoke another protocol."""


class ServiceProxy:
    def __init__(self, connection: KubeConnection) -> None:
        self._connection = connection

    def ask(self, method: str, namespace: str, service: str, path: str, timeout: float) -> RawResponse:
        """Sends one request to `service`, given as [https:]NAME:PORT.

        Raises ClusterError if the failure is the proxy's, and so says nothing about the application.
        """
        route = f"{built_in('Service').path(namespace)}/{service}/proxy{quote(path, safe='/?&=%:@+,;')}"
        try:
            answer = self._connection.answer(method, route, timeout)
        except TimeoutError as error:
            self._check_api_server_responds(timeout)
            raise UnreachableError(f"no answer within {timeout:g} s") from error
        if answer.status < 400:
            return answer
        if method == "HEAD":
            # Only a body shows whether the proxy or the application refused.
            return self.ask("GET", namespace, service, path, timeout)
        if status := _status_in(answer):
            raise _error_of(status, answer.status)
        if "Audit-Id" not in answer.headers or answer.body.startswith(OVERLOADED):
            # Whatever the API server passes on has that header. A load balancer's own error page does not.
            raise ClusterError(f"the API server, or a gateway in front of it, answered {answer.status}", answer.status)
        return answer

    def _check_api_server_responds(self, timeout: float) -> None:
        try:
            responds = self._connection.answer("GET", "/version", min(timeout, 1)).status == 200
        except TimeoutError:
            responds = False
        if not responds:
            raise ClusterError("the API server is slow to answer")


def _status_in(answer: RawResponse) -> Json | None:
    try:
        body = json.loads(answer.body)
    except (ValueError, RecursionError):
        return None
    return body if (dig(body, "kind"), dig(body, "apiVersion")) == ("Status", "v1") else None


def _error_of(status: Json, code: int) -> ClusterError | NoResponseError:
    message = redact_text(" ".join(str(status.get("message", "")).split())[:400])
    if NO_BACK_END.match(message) or (code == 404 and dig(status, "details", "kind") in ("services", "endpoints")):
        return NoEndpointsError(message)
    if message.startswith(NOT_REACHED) and not BY_THE_TUNNEL.search(message):
        reason = message.removeprefix(NOT_REACHED)
        if ACCEPTED.search(reason):
            return NotHttpError(reason)
        return NoResponseError(reason) if REFUSED.fullmatch(reason) else UnreachableError(reason)
    return ClusterError(f"the API server answered {code}: {message}", code)
