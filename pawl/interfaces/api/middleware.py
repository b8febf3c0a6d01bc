"""Middleware for every route. It checks the token before it reads a body, and then the body's size and depth.

The console has its own sign-in, so only the size of its bodies is checked here. Its cookie is no good for the API.
"""

import asyncio
import json
from typing import Any

from fastapi import HTTPException
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pawl.interfaces.auth import Keyring
from pawl.interfaces.web import CONSOLE_PATH
from pawl.ledger.database import OUTAGE_PATIENCE

OPEN_PATHS = ("/healthz", "/readyz")
ALERTS_PATH, SLACK_PATH = "/api/v1/alerts", "/slack/events"
MAX_BYTES = {ALERTS_PATH: 8_000_000, SLACK_PATH: 500_000}
MAX_OTHER_BYTES = 64_000
MAX_DEPTH = 16
MAX_VALUES = 500_000
MAX_ALERT_BYTES_AT_ONCE = 12_000_000
MIN_WEIGHT = 50_000
"""The least that a request counts toward MAX_ALERT_BYTES_AT_ONCE: a small one still takes a thread and a connection."""
BODY_TIMEOUT = 20
DATABASE_TIMEOUT = 1
TRY_AGAIN = {"Retry-After": "1"}


class RequestGuard:
    def __init__(self, api: ASGIApp, console: ASGIApp, keyring: Keyring, slack_signs: bool) -> None:
        self._api, self._console, self._keyring = api, console, keyring
        self._unguarded = {*OPEN_PATHS, *([SLACK_PATH] if slack_signs else [])}
        self._alert_bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        OUTAGE_PATIENCE.set(DATABASE_TIMEOUT)
        weight, for_console = 0, _is_for_console(scope)
        try:
            if not for_console:
                self._identify(scope)
            limit = MAX_BYTES.get(scope["path"], MAX_OTHER_BYTES)
            declared = _declared_size(Headers(scope=scope), limit)
            if scope["path"] == ALERTS_PATH and declared:
                weight = self._make_room(max(declared, MIN_WEIGHT))
            body = await _read(Request(scope, receive), limit)
            if body and scope["path"] != SLACK_PATH and not for_console:
                _check_json(body)
                MutableHeaders(scope=scope)["content-type"] = "application/json"
        except HTTPException as refusal:
            await JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)(scope, receive, send)
        else:
            await (self._console if for_console else self._api)(scope, _replaying(body, receive), send)
        finally:
            self._alert_bytes -= weight

    def _identify(self, scope: Scope) -> None:
        if scope["path"] not in self._unguarded:
            caller = self._keyring.caller_with(Headers(scope=scope).get("authorization", ""))
            if caller is None:
                detail = "this needs a known token, as `Authorization: Bearer TOKEN`"
                raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})
            scope.setdefault("state", {})["caller"] = caller

    def _make_room(self, weight: int) -> int:
        """Reserves part of the budget for alerts in flight, or refuses with 503."""
        # Alertmanager retries a 503 soon, and a 429 only after its group interval.
        if self._alert_bytes + weight > MAX_ALERT_BYTES_AT_ONCE:
            raise HTTPException(503, "too many alerts are arriving at once", TRY_AGAIN)
        self._alert_bytes += weight
        return weight


def _is_for_console(scope: Scope) -> bool:
    if scope["path"] == "/":  # A browser is redirected to the console. For a script it is part of the API.
        return "text/html" in Headers(scope=scope).get("accept", "")
    return f"{scope['path']}/".startswith(f"{CONSOLE_PATH}/")


def _declared_size(headers: Headers, limit: int) -> int:
    size = limit if "transfer-encoding" in headers else int(headers.get("content-length", 0))
    if size > limit:
        raise _too_large(limit)
    return size


async def _read(request: Request, limit: int) -> bytes:
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_TIMEOUT):
            async for chunk in request.stream():
                body += chunk
                if len(body) > limit:
                    raise _too_large(limit)
    except (TimeoutError, ClientDisconnect) as error:
        raise HTTPException(408, f"the body did not arrive within {BODY_TIMEOUT} s") from error
    return bytes(body)


def _too_large(limit: int) -> HTTPException:
    return HTTPException(413, f"the body is larger than the limit of {limit:,} bytes")


def _check_json(body: bytes) -> None:
    if sum(map(body.count, (b",", b"[", b"{"))) > MAX_VALUES:
        raise HTTPException(413, f"the body holds more than the limit of {MAX_VALUES:,} values")
    too_deep = HTTPException(400, f"the body is nested deeper than the limit of {MAX_DEPTH} levels")
    try:
        level: list[Any] = [json.loads(body)]
    except RecursionError as error:
        raise too_deep from error
    except ValueError as error:
        raise HTTPException(400, f"the body is not JSON: {error}") from error
    for _ in range(MAX_DEPTH):
        containers = (
            each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list)
        )
        level = [item for items in containers for item in items if isinstance(item, dict | list)]
    if level:
        raise too_deep


def _replaying(body: bytes, receive: Receive) -> Receive:
    """A `receive` that first yields the body that was already read."""
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay
