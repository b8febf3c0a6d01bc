"""Authenticated HTTP to the API server, with timeouts and typed errors. Only the reader and the writer use it."""

import base64
import json
import logging
import re
import ssl
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import urllib3
from kubernetes import client, config
from pydantic_core import from_json

from pawl.config.settings import Secret
from pawl.domain.errors import ClusterError, UsageError
from pawl.domain.objects import Json
from pawl.domain.redaction import redact_text
from pawl.tools.http import RawResponse, proxy_for, proxy_for_urllib3, read_response, retry_after
from pawl.tools.kube.exec_plugin import ExecPlugin
from pawl.tools.kube.kubeconfig import Kubeconfig, KubeContext, tls_context

_ECHOED_OBJECT = re.compile(r'Invalid value: (?:"\{(?:[^"\\]|\\.)*+"|[\w.]*+\{.{200,}\}): ')
"""The server quotes the whole object or struct before it says what is wrong with it."""
TIMEOUT = (5, 15)
POOL_SIZE = 64
ACCEPT_ANY = "application/json, */*"

log = logging.getLogger("pawl.cluster")


@dataclass(frozen=True)
class Credentials:
    context: str
    configuration: Any
    namespace: str = "default"
    """The context's namespace, or the pod's own."""
    plugin: ExecPlugin | None = None
    tls: ssl.SSLContext | None = None
    """Holds a client certificate whose key is in the kubeconfig itself."""


def load_credentials(context: str | None) -> Credentials:
    """Loads credentials from KUBECONFIG or ~/.kube/config, or else from the pod's service account."""
    kubeconfig, configuration = Kubeconfig(), client.Configuration()
    chosen = kubeconfig.chosen(context)
    try:
        if kubeconfig.files:
            credentials = _of_context(chosen, configuration)
        else:
            config.load_incluster_config(configuration)
            credentials = Credentials(chosen.name, configuration, chosen.namespace)
            _choose_proxy(configuration, None)
    except (config.ConfigException, OSError, ValueError, TypeError, KeyError, AttributeError) as error:
        source = f"the kubeconfig {kubeconfig.where}" if kubeconfig.files else "the pod's service account"
        raise UsageError(f"cannot use {source}: {error}") from error
    configuration.retries = False
    configuration.connection_pool_maxsize = POOL_SIZE
    if not configuration.verify_ssl:
        urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
    return credentials


def _of_context(context: KubeContext, configuration: Any) -> Credentials:
    if context.user.get("as"):
        # The library would drop it in silence, and Pawl would act with more rights than kubectl does.
        raise UsageError(f"the context {context.name} impersonates another user, which Pawl cannot do")
    cluster, user = dict(context.cluster), dict(context.user)
    proxy, authority = cluster.pop("proxy-url", None), cluster.pop("certificate-authority-data", None)
    if "://" not in cluster["server"]:
        cluster["server"] = f"https://{cluster['server']}"
    if authority:
        cluster.pop("certificate-authority", None)
        configuration.ca_cert_data = base64.b64decode(authority).decode("ascii", errors="ignore")
    tls = None
    if "client-key-data" in user:
        tls = tls_context(_take(user, "client-certificate"), _take(user, "client-key"), context.cluster)
    user = {key: value for key, value in user.items() if key not in ("exec", "tokenFile")}
    alone = {
        "contexts": [{"name": context.name, "context": {"cluster": "chosen", "user": "chosen"}}],
        "clusters": [{"name": "chosen", "cluster": cluster}],
        "users": [{"name": "chosen", "user": user}],
    }
    config.load_kube_config_from_dict(alone, context.name, configuration, persist_config=False)
    _choose_proxy(configuration, proxy)
    plugin = None
    if file := context.user.get("tokenFile"):
        _take_tokens_from(Secret(file=file).read, configuration)
    elif context.user.get("exec") and not (configuration.api_key or configuration.cert_file or tls):
        plugin = ExecPlugin(context)
        _take_tokens_from(plugin.token, configuration)
    return Credentials(context.name, configuration, context.namespace, plugin, tls)


def _take(user: Json, key: str) -> bytes:
    """Takes a certificate or key out of `user`, as data or as a file, so that the library does not load it too."""
    data, file = user.pop(f"{key}-data", ""), user.pop(key, None)
    return Path(file).read_bytes() if file and not data else base64.b64decode(data)


def _choose_proxy(configuration: Any, named: str | None) -> None:
    """Sets the proxy. A kubeconfig's `proxy-url` applies whatever NO_PROXY says."""
    proxy = named or proxy_for(configuration.host)
    configuration.proxy, configuration.proxy_headers = proxy_for_urllib3(proxy) if proxy else (None, None)
    configuration.no_proxy = ""


def _take_tokens_from(source: Callable[[], str], configuration: Any) -> None:
    """Makes the library ask `source` for a token before every request, which it does once it has a first one."""

    def refresh(_: Any) -> None:
        if token := source():
            configuration.api_key["BearerToken"] = f"Bearer {token}"

    refresh(configuration)
    configuration.refresh_api_key_hook = refresh


class KubeConnection:
    """HTTP to the API server, limited to the given methods."""

    def __init__(self, credentials: Credentials, methods: frozenset[str]) -> None:
        self._client = client.ApiClient(credentials.configuration)
        self._methods, self._plugin, self._tls = methods, credentials.plugin, credentials.tls
        self._where = f"context {credentials.context} ({redact_text(credentials.configuration.host)})"

    def request(
        self,
        method: str,
        path: str,
        query: Json | None = None,
        body: Json | None = None,
        agent: str = "pawl",
        accept: str = ACCEPT_ANY,
        headers: Json | None = None,
        timeout: float = TIMEOUT[1],
    ) -> bytes:
        sent_at, extra = time.monotonic(), {**(headers or {}), "User-Agent": agent, "Accept": accept}
        try:
            return self._send(method, path, query, body, extra, timeout)
        except ClusterError as error:
            if not (self._plugin and error.status == 401):
                raise
            # A refused request did nothing, so even a write may be sent again.
            self._plugin.refused(sent_at)
            return self._send(method, path, query, body, extra, timeout)

    def _send(
        self, method: str, path: str, query: Json | None, body: Json | None, extra: Json, timeout: float
    ) -> bytes:
        content = "application/merge-patch+json" if method == "PATCH" else "application/json"
        url, headers = self._prepare(method, path, query)
        headers |= {**extra, "Content-Type": content}
        try:
            response = self._client.call_api(method, url, headers, body, _request_timeout=(TIMEOUT[0], timeout))
            data: bytes = response.read()
        except (urllib3.exceptions.HTTPError, client.ApiException, OSError) as error:
            raise ClusterError(f"cannot reach the cluster at {self._where}: {_cause(error)}") from error
        log.debug("asked the cluster", extra={"method": method, "path": path, "status": response.status})
        if response.status >= 300:
            raise ClusterError(self._refusal(response.status, data), response.status, retry_after(response.headers))
        return data

    def json(self, method: str, path: str, query: Json | None = None, body: Json | None = None, **options: Any) -> Json:
        """The answer to `request`, parsed."""
        data = self.request(method, path, query, body, **options)
        try:
            answer: Json = _parsed(data)
        except (ValueError, RecursionError) as error:
            raise ClusterError(f"{self._where} did not answer with JSON: is it a Kubernetes API server?") from error
        return answer

    def answer(self, method: str, target: str, timeout: float) -> RawResponse:
        """The raw response to a path with its query. Raises TimeoutError if the request is sent and none comes."""
        url, headers = self._prepare(method, target)
        headers |= {"User-Agent": "pawl", "Accept": "*/*"}
        deadline = time.monotonic() + timeout
        try:
            response = self._client.rest_client.pool_manager.request(
                method, url, headers=headers, timeout=timeout, redirect=False, preload_content=False
            )
            facts = {"method": method, "path": target.partition("?")[0], "status": response.status}
            log.debug("asked the cluster", extra=facts)
            return read_response(response, deadline)
        except (urllib3.exceptions.ReadTimeoutError, TimeoutError) as error:
            raise TimeoutError from error
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise ClusterError(f"cannot reach the cluster at {self._where}: {_cause(error)}") from error

    def _prepare(self, method: str, path: str, query: Json | None = None) -> tuple[str, dict[str, str]]:
        """The URL and headers, with credentials that are renewed if they have expired."""
        if method not in self._methods:
            raise PermissionError(f"this connection cannot {method}")
        if self._plugin and self._plugin.tls:
            self._plugin.token()  # It renews the certificate too, for which the library has no hook.
        if tls := self._plugin.tls if self._plugin else self._tls:
            # Each context has a pool of its own, so no connection with an old certificate is used again.
            self._client.rest_client.pool_manager.connection_pool_kw["ssl_context"] = tls
        _, url, headers, _, _ = self._client.param_serialize(
            method, path, query_params=list((query or {}).items()), auth_settings=["BearerToken"]
        )
        return url, headers

    def _refusal(self, status: int, data: bytes) -> str:
        if status == 401:
            return f"the cluster at {self._where} did not accept your credentials (401): log in again"
        try:
            message = str(json.loads(data)["message"])
        except (ValueError, KeyError, TypeError, RecursionError):
            message = data.decode(errors="replace")
        message = _ECHOED_OBJECT.sub("", message).strip().removeprefix('"" is invalid: patch: ')
        return f"the cluster answered {status}: {redact_text(' '.join(message.split())[:600])}"


def _parsed(data: bytes) -> Any:
    """pydantic's parser is faster and holds equal strings once, but refuses what is nested very deeply."""
    try:
        return from_json(data)
    except ValueError:
        return json.loads(data)


def _cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    return " ".join(str(error).split())
