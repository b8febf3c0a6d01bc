"""What the API, the console and Slack's signed requests share, since one port serves them all."""

from collections.abc import Callable, Mapping

from pawl.config.settings import Service
from pawl.domain.errors import NotFoundError, PawlError, RefusedError, UsageError

CONSOLE_PATH = "/console"
OIDC_CALLBACK = "/sign-in/oidc/callback"
MAX_REMARK = 2_000
"""The longest reason or note that a person may send, in characters."""
STATUSES = {NotFoundError: 404, UsageError: 400, RefusedError: 409, PawlError: 503}

SlackHandler = Callable[[bytes, Mapping[str, str]], tuple[int, Mapping[str, str], str]]
"""Takes a request's body and headers, checks their signature, and returns a status, headers and a body."""


def console_url(settings: Service, path: str) -> str:
    """The address of a page of the console. Without `external_url`, it is only the path."""
    return f"{str(settings.external_url or '').rstrip('/')}{CONSOLE_PATH}{path}"


def status_of(error: Exception) -> int:
    return next(status for kind, status in STATUSES.items() if isinstance(error, kind))
