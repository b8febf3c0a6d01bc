"""One HTTP request whose answer is wanted as it came: no redirect is followed, and no status is an error."""

import os
import ssl
import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import requests
import urllib3
from requests.adapters import HTTPAdapter

from pawl.config.files import expanded
from pawl.domain.errors import PawlError, UsageError
from pawl.domain.redaction import redact_text
from pawl.tools.proxies import proxy_for

MAX_BODY_BYTES = 256_000
LONGEST_PAUSE = 10


@dataclass(frozen=True)
class Answer:
    status: int
    headers: Mapping[str, str]
    body: bytes
    """The first MAX_BODY_BYTES of the body."""


class NoAnswerError(PawlError):
    """The server refused the connection, broke it, or did not answer in time."""


class UnreachableError(NoAnswerError):
    """No connection was made. The cause may be the server, or the network on our side."""


def ask_url(method: str, url: str, headers: Mapping[str, str], timeout: float, ca_file: Path | None) -> Answer:
    """Sends one request on a new connection. No redirect is followed, and no status is an error.

    It sends only the credentials in `url` and `headers`. A session would add those of .netrc.
    """
    deadline = time.monotonic() + timeout
    request = requests.Request(method, url, {"User-Agent": "pawl", "Accept": "*/*", **headers}).prepare()
    proxies = {"all": proxy} if (proxy := proxy_for(url)) else {}
    try:
        with closing(HTTPAdapter()) as adapter:
            response = adapter.send(request, stream=True, timeout=timeout, verify=trusted(ca_file), proxies=proxies)
            return read_answer(response.raw, deadline)
    except (OSError, urllib3.exceptions.HTTPError) as error:
        cause = root_cause(error)
        said = f"no answer within {timeout:g} s" if isinstance(cause, TimeoutError) else redact_text(str(cause))
        refused = isinstance(cause, ConnectionRefusedError) and not proxies
        connected = isinstance(error, requests.ReadTimeout | TimeoutError | urllib3.exceptions.HTTPError)
        raise (NoAnswerError if refused or connected or _hung_up(error) else UnreachableError)(said) from error


def read_answer(response: urllib3.BaseHTTPResponse, deadline: float) -> Answer:
    """Reads a response until `deadline`, on the monotonic clock.

    A socket's own timeout is for each read, so a server that sends slowly would never reach it.
    """
    body = b""
    try:
        while len(body) < MAX_BODY_BYTES and (part := response.read1(MAX_BODY_BYTES - len(body), decode_content=True)):
            body += part
            if time.monotonic() > deadline:
                raise TimeoutError
    finally:
        response.close()  # A connection whose answer was read to its end has gone back to its pool by now.
        response.release_conn()
    return Answer(response.status, response.headers, body)


def retry_after(headers: Mapping[str, str]) -> float:
    """The seconds that a Retry-After header asks for, up to LONGEST_PAUSE. Without a valid one, 0."""
    try:
        return min(urllib3.Retry().parse_retry_after(headers.get("Retry-After", "0")), LONGEST_PAUSE)
    except (urllib3.exceptions.InvalidHeader, ValueError, OverflowError):
        return 0


def trusted(ca_file: Path | None) -> str | bool:
    """The `verify` argument for `requests`: a CA bundle's path, or True for the public authorities."""
    if ca_file is None:
        return os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE") or True
    path = expanded(ca_file)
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
