"""The console's ASGI app: its routers, security headers and error pages."""

from urllib.parse import urlencode

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from fastapi.staticfiles import StaticFiles
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pawl.config import explain
from pawl.domain.errors import PawlError
from pawl.interfaces.auth import Keyring
from pawl.interfaces.console.auth import POLL_HEADER, SessionStore, SignedOutError
from pawl.interfaces.console.forms import MISTAKES, PageWithMistake, mistake_of, names_its_page
from pawl.interfaces.console.pages import controls, forks, incidents, oncall, questions, sign_in
from pawl.interfaces.console.rendering import render
from pawl.interfaces.web import CONSOLE_PATH, status_of
from pawl.service.controller.context import log
from pawl.service.controller.manager import Manager

ROUTERS = (sign_in.router, incidents.router, oncall.router, controls.router, forks.router, questions.router)
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
HEADERS = {
    "Content-Security-Policy": POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}
STATIC_PATH = f"{CONSOLE_PATH}/static"


def create_console(manager: Manager, keyring: Keyring) -> ASGIApp:
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.state.manager, app.state.controller, app.state.keyring = manager, manager.controller, keyring
    app.state.sessions = SessionStore(manager.controller.request_ledger, keyring)
    if oidc := manager.controller.settings.oidc:
        from pawl.interfaces.oidc import IdentityProvider

        app.state.provider = IdentityProvider(manager.controller.settings, oidc)
    for router in ROUTERS:
        app.include_router(router, prefix=CONSOLE_PATH)
    for path in ("/", CONSOLE_PATH):
        app.add_api_route(path, lambda: RedirectResponse(f"{CONSOLE_PATH}/", 303), name="front_door")
    app.mount(STATIC_PATH, StaticFiles(packages=[("pawl.interfaces.console", "static")]), "static")
    app.add_exception_handler(SignedOutError, _ask_to_sign_in)
    for kind in (PawlError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _explain_error)
    return _with_headers(app)


async def _ask_to_sign_in(request: Request, _: Exception) -> Response:
    if POLL_HEADER in request.headers:
        return Response(status_code=401)
    if request.method != "GET":
        problem = "You were signed out, so nothing was changed. Sign in, and try again."
        return sign_in.form_page(request, sign_in.previous_page(request), problem, 401)
    wanted = request.scope["path"] + (f"?{request.url.query}" if request.url.query else "")
    return RedirectResponse(f"{CONSOLE_PATH}/sign-in?{urlencode({'next': wanted})}", 303)


async def _explain_error(request: Request, error: Exception) -> Response:
    if isinstance(error, MISTAKES) and names_its_page(request):
        return PageWithMistake(request, error)
    headers = None
    if isinstance(error, HTTPException):
        status, problem, headers = error.status_code, str(error.detail), error.headers
    elif isinstance(error, RequestValidationError):
        status, problem = 400, explain(error)[:2_000]
    else:
        status, problem = status_of(error), str(error)
    if status == 503:
        log.warning("answering 503: %s", error)
        # PostgreSQL's errors name hosts and users, so only someone who is signed in sees them.
        problem = problem if hasattr(request.state, "caller") else "Pawl cannot reach its database"
    back, posted = sign_in.previous_page(request), request.method != "GET" or bool(mistake_of(request))
    page = render("problem.html", status, code=status, problem=problem, posted=posted, back=back)
    page.headers.update(headers or {})
    return page


def _with_headers(app: ASGIApp) -> ASGIApp:
    async def with_headers(scope: Scope, receive: Receive, send: Send) -> None:
        caching = "no-cache" if scope["path"].startswith(f"{STATIC_PATH}/") else "no-store"

        async def adding(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update({**HEADERS, "Cache-Control": caching})
            await send(message)

        await app(scope, receive, adding)

    return with_headers
