"""Assembles the routes into an application, and maps Pawl's errors to HTTP statuses."""

import asyncio
import logging
import time
from http import HTTPMethod
from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse, RedirectResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.routing import compile_path
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pawl.config import explain
from pawl.domain.errors import PawlError, StoppingError
from pawl.domain.redaction import printable
from pawl.interfaces.api import alerts, controls, forks, incidents, questions
from pawl.interfaces.api.dependencies import Viewer
from pawl.interfaces.api.metrics import REQUESTS, exposition
from pawl.interfaces.api.middleware import SLACK_PATH, TRY_AGAIN, RequestGuard
from pawl.interfaces.api.schemas import ErrorResponse, ProbeStatus
from pawl.interfaces.auth import Keyring
from pawl.interfaces.web import CONSOLE_PATH, SlackHandler, status_of
from pawl.service.controller.context import log
from pawl.service.controller.manager import Manager

MEANINGS = {
    400: "The request cannot be read or carried out.",
    401: "The token is missing or unknown.",
    403: "The token lacks the role.",
    404: "There is no such thing.",
    409: "Pawl declines, as for a proposal that was answered or has expired. Nothing was changed.",
    413: "The body is too large.",
    422: "A field is missing or wrong.",
    503: "The service is overloaded, or cannot reach PostgreSQL. Try again.",
}
PROBLEMS: dict[int | str, dict[str, Any]] = {
    code: {"model": ErrorResponse, "description": text} for code, text in MEANINGS.items()
}


def create_app(manager: Manager, keyring: Keyring, console: ASGIApp, slack: SlackHandler | None) -> ASGIApp:
    # The stock documentation pages load scripts from another host, and the description is served with a token.
    app = FastAPI(
        title="Pawl",
        version=version("pawl-sre"),
        openapi_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.controller = manager.controller
    for router in (alerts.router, incidents.router, controls.router, forks.router, questions.router):
        app.include_router(router, prefix="/api/v1", responses=PROBLEMS)
    app.include_router(_operations(manager, app))
    app.add_exception_handler(PawlError, _explain_error)
    app.add_exception_handler(RequestValidationError, _explain_error)
    app.add_exception_handler(405, _list_methods)
    if slack:

        @app.post(SLACK_PATH, include_in_schema=False)
        async def from_slack(request: Request) -> Response:
            # Not on the routes' thread pool, which an alert storm or a hung database can block past Slack's 3 s.
            status, headers, body = await asyncio.to_thread(slack, await request.body(), dict(request.headers))
            return Response(body, status, headers)

    return _observed(RequestGuard(app, console, keyring, slack_signs=bool(slack)))


def _operations(manager: Manager, app: FastAPI) -> APIRouter:
    router, controller = APIRouter(tags=["operations"], responses=PROBLEMS), manager.controller

    @router.get("/healthz")
    async def healthz() -> ProbeStatus:
        """The process answers. Open."""
        return ProbeStatus()

    @router.get("/readyz")
    def readyz() -> ProbeStatus:
        """It can store an alert. Open."""
        if controller.stopping.is_set():
            raise StoppingError("the service is stopping")
        controller.request_ledger.jobs.is_served()
        return ProbeStatus()

    @router.get("/metrics", response_class=PlainTextResponse, responses={401: {"content": {"application/json": {}}}})
    def metrics(_: Viewer) -> Response:
        return Response(exposition(manager), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @router.get("/", include_in_schema=False)
    def redirect_to_console() -> Response:
        return RedirectResponse(f"{CONSOLE_PATH}/", 303)

    @router.get("/openapi.json", include_in_schema=False)
    def description(_: Viewer) -> Response:
        return JSONResponse(app.openapi())

    return router


async def _explain_error(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        return JSONResponse({"detail": printable(explain(error))[:2_000]}, 422)
    status = status_of(error)
    if status != 503:
        return JSONResponse({"detail": printable(str(error))}, status)
    log.warning("answering 503: %s", error)
    # PostgreSQL's errors name hosts and users, so only a caller with a token sees them.
    known = hasattr(request.state, "caller")
    return JSONResponse({"detail": printable(str(error)) if known else "not ready"}, status, TRY_AGAIN)


async def _list_methods(request: Request, _: Exception) -> Response:
    """Answers 405 with all of the path's methods. FastAPI would name only those of its first route."""
    paths = request.app.openapi()["paths"]
    methods = [method for path in paths if compile_path(path)[0].match(request.scope["path"]) for method in paths[path]]
    allowed = ", ".join(methods).upper() or ("POST" if request.scope["path"] == SLACK_PATH else "GET")
    return JSONResponse({"detail": f"this path takes {allowed}"}, 405, {"Allow": allowed})


def _observed(app: ASGIApp) -> ASGIApp:
    """Wraps the application to log and time every request."""

    async def observed(scope: Scope, receive: Receive, send: Send) -> None:
        started_at, status = time.monotonic(), 500

        async def send_and_note_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await app(scope, receive, send_and_note_status)
        finally:
            seconds, method = time.monotonic() - started_at, scope["method"]
            route = getattr(scope.get("route"), "name", "none")
            REQUESTS.labels(method if method in HTTPMethod.__members__ else "other", route, status).observe(seconds)
            routine = status < 400 and (method == "GET" or route == "send_alerts")
            facts = {"method": method, "path": scope["path"][:200], "status": status, "seconds": round(seconds, 4)}
            caller = getattr(scope.get("state", {}).get("caller"), "name", None)
            log.log(logging.DEBUG if routine else logging.INFO, "request", extra={**facts, "caller": caller})

    return observed
