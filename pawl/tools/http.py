"""Plain HTTP: single requests, CA bundles, Retry-After, and the choice of a forward proxy.

Proxies are chosen by the rules of kubectl and other Go programs.
"""

import os
import ssl
import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import unquote, urlsplit

import requests
import urllib3
from requests.adapters import HTTPAdapter
from requests.utils import get_environ_proxies, select_proxy
from urllib3.util import make_headers

from pawl.config.files import expand_user
from pawl.domain.errors import PawlError, UsageError
from pawl.domain.redaction import redact_text

SCHEMES = ("http", "https", "socks5", "socks5h")


def proxy_for(url: str) -> str | None:
    """The proxy for a URL, from HTTPS_PROXY, HTTP_PROXY and NO_PROXY. Loopback is always reached directly.

    Through a proxy, a loopback address would mean the proxy's own host.
    """
    if _is_loopback(urlsplit(url).hostname or ""):
        return None
    proxy: str | None = select_proxy(url, get_environ_proxies(url))
    return proxy if not proxy or "://" in proxy else f"http://{proxy}"


def proxies_for(url: str) -> dict[str, str]:
    """The `proxies` argument for `requests`."""
    return {"all": proxy} if (proxy := proxy_for(url)) else {}


def session_for(url: str, ca_file: Path | None = None) -> requests.Session:
    """A session for requests to this URL.

    A default session would let the environment outrank `ca_file`, add the passwords of .netrc, and send loopback
    traffic to a proxy.
    """
    session = requests.Session()
    session.trust_env = False
    session.verify, session.proxies = ca_bundle(ca_file), proxies_for(url)
    return session


def proxy_for_urllib3(proxy: str) -> tuple[str, dict[str, str] | None]:
    """The proxy's URL, and the headers that log in to it: urllib3 takes a password from the URL only for SOCKS."""
    try:
        parts = urlsplit(proxy)
        usable = parts.scheme in SCHEMES and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise UsageError("the proxy's URL, in proxy-url or HTTPS_PROXY, has to be http, https or socks5://HOST:PORT")
    if parts.scheme.startswith("socks"):
        # As for kubectl, the proxy resolves the name, which may be known only on its side.
        return parts._replace(scheme="socks5h").geturl(), None
    login = f"{unquote(parts.username)}:{unquote(parts.password or '')}" if parts.username else None
    headers = make_headers(proxy_basic_auth=login.encode().decode("latin-1")) if login else None
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}", headers


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


MAX_BODY_BYTES = 256_000
LONGEST_PAUSE = 10


@dataclass(frozen=True)
class RawResponse:
    status: int
    headers: Mapping[str, str]
    body: bytes
    """The body, up to the limit that it was read with."""


class NoResponseError(PawlError):
    """The server refused the connection, broke it, or did not answer in time."""


class UnreachableError(NoResponseError):
    """No connection was made. The cause may be the server, or the network on our side."""


def send_request(
    method: str,
    url: str,
    headers: Mapping[str, str],
    timeout: float,
    ca_file: Path | None,
    body: bytes | None = None,
    max_bytes: int = MAX_BODY_BYTES,
) -> RawResponse:
    """Sends one request on a new connection. No redirect is followed, and no status is an error.

    It sends only the credentials in `url` and `headers`. A session would add those of .netrc.
    """
    deadline = time.monotonic() + timeout
    request = requests.Request(method, url, {"User-Agent": "pawl", "Accept": "*/*", **headers}, data=body).prepare()
    proxies = proxies_for(url)
    try:
        with closing(HTTPAdapter()) as adapter:
            response = adapter.send(request, stream=True, timeout=timeout, verify=ca_bundle(ca_file), proxies=proxies)
            return read_response(response.raw, deadline, max_bytes)
    except (OSError, urllib3.exceptions.HTTPError) as error:
        cause = root_cause(error)
        reason = f"no answer within {timeout:g} s" if isinstance(cause, TimeoutError) else redact_text(str(cause))
        refused = isinstance(cause, ConnectionRefusedError) and not proxies
        connected = isinstance(error, requests.ReadTimeout | TimeoutError | urllib3.exceptions.HTTPError)
        raise (NoResponseError if refused or connected or _hung_up(error) else UnreachableError)(reason) from error


def read_response(response: urllib3.BaseHTTPResponse, deadline: float, max_bytes: int = MAX_BODY_BYTES) -> RawResponse:
    """Reads a response until `deadline`, on the monotonic clock.

    A socket's own timeout is for each read, so a server that sends slowly would never reach it.
    """
    body = b""
    try:
        while len(body) < max_bytes and (part := response.read1(max_bytes - len(body), decode_content=True)):
            body += part
            if time.monotonic() > deadline:
                raise TimeoutError
    finally:
        response.close()  # A connection whose answer was read to its end has gone back to its pool by now.
        response.release_conn()
    return RawResponse(response.status, response.headers, body)


def retry_after(headers: Mapping[str, str], longest: float = LONGEST_PAUSE) -> float:
    """The seconds that a Retry-After header asks for, up to `longest`. Without a valid one, 0."""
    try:
        return min(urllib3.Retry().parse_retry_after(headers.get("Retry-After", "0")), longest)
    except (urllib3.exceptions.InvalidHeader, ValueError, OverflowError):
        return 0


def ca_bundle(ca_file: Path | None) -> str | bool:
    """The `verify` argument for `requests`: a CA bundle's path, or True for the public authorities."""
    if ca_file is None:
        return os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE") or True
    path = expand_user(ca_file)
    try:
        if not path.is_dir():
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(path)
    except ssl.SSLError as error:
        raise UsageError(f"{ca_file} holds no certificate: it has to be PEM, in ASCII or UTF-8, not UTF-16") from error
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read {ca_file}: {getattr(error, 'strerror', error)}") from error
    return str(path)


def root_cause(error: BaseException) -> BaseException:
    while cause := error.__cause__ or error.__context__:
        error = cause
    return error


def _hung_up(error: BaseException) -> bool:
    return any(isinstance(reason, urllib3.exceptions.ProtocolError) for reason in error.args)
