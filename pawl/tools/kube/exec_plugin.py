"""Runs a kubeconfig's credential plugin.

The client library can too, but it waits for ever, only logs a failure and then sends requests with no credentials,
and runs the plugin for every request in a token's last five minutes.
"""

import json
import math
import os
import ssl
import subprocess
import sys
import threading
import time
from contextlib import nullcontext

from pydantic import AwareDatetime, BaseModel, Field, ValidationError

from pawl.domain.errors import ClusterError
from pawl.domain.objects import Json
from pawl.domain.redaction import redact_text
from pawl.tools.kube.kubeconfig import KubeContext, tls_context
from pawl.tools.terminal import TERMINAL

TIMEOUT = 60
TIME_TO_LOG_IN = 300
CLUSTER_INFO = ("server", "tls-server-name", "insecure-skip-tls-verify", "certificate-authority-data", "proxy-url")
EXTENSION = "client.authentication.k8s.io/exec"


class _Status(BaseModel):
    token: str = Field(default="", pattern=r"^[!-~]*$")
    certificate: str = Field(default="", alias="clientCertificateData")
    key: str = Field(default="", alias="clientKeyData")
    expires: AwareDatetime | None = Field(default=None, alias="expirationTimestamp")


class _ExecCredential(BaseModel):
    status: _Status


class ExecPlugin:
    """Runs the plugin, and caches its credentials until they expire or the API server refuses them."""

    def __init__(self, context: KubeContext) -> None:
        self._context, self._spec = context, context.user["exec"]
        self._lock = threading.Lock()
        self._token, self._expires_at, self._ran_at = "", -math.inf, -math.inf
        self._failure: ClusterError | None = None
        self.tls: ssl.SSLContext | None = None
        """Holds its certificate, if it gives one. A renewal brings a new context."""

    def token(self) -> str:
        """The bearer token, renewed if need be. Empty if the plugin gives a certificate."""
        asked_at = time.monotonic()
        with self._lock:
            # Threads that waited while the plugin ran share that run's outcome.
            if time.time() >= self._expires_at and self._ran_at < asked_at:
                self._renew()
            if self._failure:
                raise self._failure
            return self._token

    def refused(self, sent_at: float) -> None:
        """Expires the credentials after a 401, unless they were renewed since that request was sent."""
        with self._lock:
            if self._ran_at < sent_at:
                self._expires_at = -math.inf

    def _renew(self) -> None:
        try:
            status = self._run()
            self.tls = self._tls_for(status) if status.certificate else None
        except ClusterError as error:
            self._failure = error
        else:
            self._token, self._failure = status.token, None
            self._expires_at = status.expires.timestamp() if status.expires else math.inf
        self._ran_at = time.monotonic()

    def _tls_for(self, status: _Status) -> ssl.SSLContext:
        try:
            return tls_context(status.certificate.encode(), status.key.encode(), self._context.cluster)
        except ValueError as error:
            raise self._error("gave credentials that cannot be used", str(error)) from error

    def _run(self) -> _Status:
        spec = self._spec
        interactive = spec.get("interactiveMode") != "Never" and bool(sys.stdin) and sys.stdin.isatty()
        timeout = TIME_TO_LOG_IN if interactive else TIMEOUT
        added = {each["name"]: str(each["value"]) for each in spec.get("env") or []}
        try:
            with TERMINAL if interactive else nullcontext():
                done = subprocess.run(
                    [spec["command"], *map(str, spec.get("args") or [])],
                    env={**os.environ, **added, "KUBERNETES_EXEC_INFO": json.dumps(self._request(interactive))},
                    stdin=None if interactive else subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=None if interactive else subprocess.PIPE,
                    timeout=timeout,
                    check=False,
                )
        except subprocess.TimeoutExpired:
            raise self._error(f"did not finish within {timeout:g} s") from None
        except OSError as error:
            raise self._error(f"cannot be run: {error.strerror}", spec.get("installHint") or "") from error
        if done.returncode:
            raise self._error(f"exited with {done.returncode}", (done.stderr or b"").decode(errors="replace"))
        try:
            status = _ExecCredential.model_validate_json(done.stdout).status
        except ValidationError:
            raise self._error("printed something other than an ExecCredential") from None
        if not status.token and not (status.certificate and status.key):
            raise self._error("gave neither a token nor a certificate with its key")
        return status

    def _request(self, interactive: bool) -> Json:
        asked: Json = {"interactive": interactive}
        if self._spec.get("provideClusterInfo"):
            cluster = self._context.cluster
            asked["cluster"] = {key: cluster[key] for key in CLUSTER_INFO if key in cluster}
            for each in cluster.get("extensions") or []:
                if each["name"] == EXTENSION:
                    asked["cluster"]["config"] = each["extension"]
        return {"apiVersion": self._spec["apiVersion"], "kind": "ExecCredential", "spec": asked}

    def _error(self, problem: str, said: str = "") -> ClusterError:
        """An error with the status 401, which tells callers that the request was not carried out."""
        plugin = f"the credential plugin {self._spec['command']} of context {self._context.name}"
        words = redact_text(" ".join(said.split())[:5_000])[:400]
        return ClusterError(f"{plugin} {problem}" + (f": {words}" if words else ""), 401)
