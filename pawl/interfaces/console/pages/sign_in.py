"""Signing in and out. An API token, a one-time link or single sign-on leads to a session cookie."""

import re
import secrets
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote, unquote, urlencode

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.responses import RedirectResponse

from pawl.config.settings import Role
from pawl.domain.errors import PawlError, RefusedError
from pawl.domain.redaction import printable
from pawl.interfaces.auth import Caller
from pawl.interfaces.console.auth import LIFETIME, Form, SessionStore, Viewer, cookie_name
from pawl.interfaces.console.rendering import render
from pawl.interfaces.web import CONSOLE_PATH, OIDC_CALLBACK, console_url
from pawl.service.controller.context import log

if TYPE_CHECKING:
    from pawl.interfaces.oidc import IdentityProvider

MAX_FAILURES = 10
FAILURE_WINDOW = 60
OIDC_PATH = "/sign-in/oidc"
TIME_AT_THE_PROVIDER = 900
_OWN_PAGE = re.compile(rf"{CONSOLE_PATH}/(?!sign-)[\w/-]*(\?[\w%&=+.*~-]*)?", re.ASCII)

router = APIRouter()


@router.get("/sign-in")
def sign_in_page(request: Request, wanted: Annotated[str, Query(alias="next")] = "", link: str = "") -> Response:
    sessions: SessionStore = request.app.state.sessions
    if sessions.find(request.cookies.get(cookie_name(request), "")):
        return RedirectResponse(_own_page(wanted), 303)
    if link:
        return _admit(request, lambda: sessions.use_link(link), wanted, "This link has been used, or has expired.")
    return form_page(request, wanted)


@router.post("/sign-in")
def sign_in(request: Request, form: Form) -> Response:
    def identify() -> Caller | None:
        caller: Caller | None = request.app.state.keyring.caller_with(f"Bearer {form.get('token', '')}")
        return caller

    return _admit(request, identify, form.get("next", ""), "Pawl does not know that token.")


@router.get(OIDC_PATH)
def begin_single_sign_on(request: Request, wanted: Annotated[str, Query(alias="next")] = "") -> Response:
    """Sends the browser to the provider, with a cookie that ties the provider's answer to this browser."""
    secret = secrets.token_urlsafe(32)
    try:
        onward = RedirectResponse(_provider(request).sign_in_url(secret), 303)
    except PawlError as error:
        return _refusal(request, wanted, error)
    value = f"{secret}.{quote(_own_page(wanted), safe='')}"
    _set_cookie(request, onward, _oidc_cookie(request), value, TIME_AT_THE_PROVIDER, CONSOLE_PATH + OIDC_PATH)
    return onward


@router.get(OIDC_CALLBACK)
def finish_single_sign_on(request: Request) -> Response:
    secret, _, page = request.cookies.get(_oidc_cookie(request), "").partition(".")
    try:
        name, groups = _provider(request).identify(secret, request.query_params)
        if (caller := request.app.state.keyring.person(name, groups)) is None:
            raise RefusedError(f"{name} is in no group that has a role in Pawl. Ask whoever runs Pawl for access")
    except PawlError as error:
        return _refusal(request, unquote(page), error)
    onward = _begin_session(request, caller, unquote(page))
    onward.delete_cookie(_oidc_cookie(request), CONSOLE_PATH + OIDC_PATH)
    return onward


@router.post("/sign-out")
def sign_out(visit: Viewer) -> Response:
    visit.request.app.state.sessions.end(visit.session)
    onward = RedirectResponse(f"{CONSOLE_PATH}/sign-in", 303)
    onward.delete_cookie(cookie_name(visit.request), CONSOLE_PATH)
    return onward


def form_page(request: Request, wanted: str, problem: str = "", status: int = 200) -> Response:
    settings, wanted = request.app.state.controller.settings, _own_page(wanted)
    # The whole address, since the cookie has to be set for the host that the provider sends people back to.
    single_sign_on = settings.oidc and console_url(settings, f"{OIDC_PATH}?{urlencode({'next': wanted})}")
    return render("sign_in.html", status, wanted=wanted, problem=problem, single_sign_on=single_sign_on)


def previous_page(request: Request) -> str:
    """The console page that the request came from, or else the inbox."""
    return _own_page(re.sub(r"^https?://[^/]*", "", request.headers.get("referer", "")))


def _provider(request: Request) -> "IdentityProvider":
    if not request.app.state.controller.settings.oidc:
        raise HTTPException(404, "single sign-on is not set up")
    provider: IdentityProvider = request.app.state.provider
    return provider


def _oidc_cookie(request: Request) -> str:
    return f"{cookie_name(request)}-oidc"


def _refusal(request: Request, wanted: str, error: PawlError) -> Response:
    log.warning("single sign-on failed: %s", error)
    status = 403 if isinstance(error, RefusedError) else 503
    return form_page(request, wanted, f"You are not signed in: {error}.", status)


def _admit(request: Request, identify: Callable[[], Caller | None], wanted: str, if_unknown: str) -> Response:
    sign_ins = request.app.state.controller.request_ledger.sign_ins
    address = printable(request.client.host if request.client else "")[:100]
    if sign_ins.count_try(address, FAILURE_WINDOW) > MAX_FAILURES:
        refusal = form_page(
            request, wanted, "Too many sign-ins from your address have failed. Try again in a minute.", 429
        )
        refusal.headers["Retry-After"] = str(FAILURE_WINDOW)
        return refusal
    if (caller := identify()) is None:
        return form_page(request, wanted, if_unknown, 401)
    sign_ins.forgive_try(address)
    request.state.caller = caller
    if not caller.has(Role.VIEWER):
        return form_page(
            request, wanted, "That token can only send alerts. The console takes a viewer's, or better.", 403
        )
    return _begin_session(request, caller, wanted)


def _begin_session(request: Request, caller: Caller, wanted: str) -> Response:
    request.state.caller = caller
    onward, issued = RedirectResponse(_own_page(wanted), 303), request.app.state.sessions.issue(caller)
    _set_cookie(request, onward, cookie_name(request), issued.secret, LIFETIME, CONSOLE_PATH)
    return onward


def _set_cookie(request: Request, response: Response, name: str, value: str, seconds: int, path: str) -> None:
    # Lax, so that a link in a chat message opens its incident. Every change needs a form with a CSRF token.
    response.set_cookie(name, value, seconds, path=path, secure=_is_https(request), httponly=True, samesite="lax")


def _is_https(request: Request) -> bool:
    """Whether the browser seems to use HTTPS. Headers are trusted, since a false one only makes the cookie stricter."""
    said = (request.url.scheme, request.headers.get("x-forwarded-proto", ""), request.headers.get("origin", ""))
    if request.url.path.startswith(CONSOLE_PATH + OIDC_PATH):  # It always runs at external_url, whatever a proxy says.
        return console_url(request.app.state.controller.settings, "/").startswith("https")
    return any(each.startswith("https") for each in said)


def _own_page(path: str) -> str:
    return path if _OWN_PAGE.fullmatch(path) else f"{CONSOLE_PATH}/"
