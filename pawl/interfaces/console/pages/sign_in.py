"""Signing in and out. An API token or a one-time link is exchanged for a session cookie."""

import re
from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse

from pawl.config.settings import Role
from pawl.domain.redaction import printable
from pawl.interfaces.auth import Caller
from pawl.interfaces.console.auth import LIFETIME, Form, SessionStore, Viewer, cookie_name
from pawl.interfaces.console.rendering import render
from pawl.interfaces.web import CONSOLE_PATH

MAX_FAILURES = 10
FAILURE_WINDOW = 60
_OWN_PAGE = re.compile(rf"{CONSOLE_PATH}/(?!sign-)[\w/-]*(\?[\w%&=+.*~-]*)?", re.ASCII)

router = APIRouter()


@router.get("/sign-in")
def sign_in_page(request: Request, wanted: Annotated[str, Query(alias="next")] = "", link: str = "") -> Response:
    sessions: SessionStore = request.app.state.sessions
    if sessions.find(request.cookies.get(cookie_name(request), "")):
        return RedirectResponse(_own_page(wanted), 303)
    if link:
        return _admit(request, lambda: sessions.use_link(link), wanted, "This link has been used, or has expired.")
    return form_page(wanted)


@router.post("/sign-in")
def sign_in(request: Request, form: Form) -> Response:
    def identify() -> Caller | None:
        caller: Caller | None = request.app.state.keyring.caller_with(f"Bearer {form.get('token', '')}")
        return caller

    return _admit(request, identify, form.get("next", ""), "Pawl does not know that token.")


@router.post("/sign-out")
def sign_out(visit: Viewer) -> Response:
    visit.request.app.state.sessions.end(visit.session)
    onward = RedirectResponse(f"{CONSOLE_PATH}/sign-in", 303)
    onward.delete_cookie(cookie_name(visit.request), CONSOLE_PATH)
    return onward


def form_page(wanted: str, problem: str = "", status: int = 200) -> Response:
    return render("sign_in.html", status, wanted=_own_page(wanted), problem=problem)


def previous_page(request: Request) -> str:
    """The console page that the request came from, or else the inbox."""
    return _own_page(re.sub(r"^https?://[^/]*", "", request.headers.get("referer", "")))


def _admit(request: Request, identify: Callable[[], Caller | None], wanted: str, if_unknown: str) -> Response:
    sign_ins = request.app.state.controller.front.sign_ins
    address = printable(request.client.host if request.client else "")[:100]
    if sign_ins.count_try(address, FAILURE_WINDOW) > MAX_FAILURES:
        refusal = form_page(wanted, "Too many sign-ins from your address have failed. Try again in a minute.", 429)
        refusal.headers["Retry-After"] = str(FAILURE_WINDOW)
        return refusal
    if (caller := identify()) is None:
        return form_page(wanted, if_unknown, 401)
    sign_ins.forgive_try(address)
    request.state.caller = caller
    if not caller.has(Role.VIEWER):
        return form_page(wanted, "That token can only send alerts. The console takes a viewer's, or better.", 403)
    onward, issued = RedirectResponse(_own_page(wanted), 303), request.app.state.sessions.issue(caller)
    # Lax, so that a link in a chat message opens its incident. Every change needs a form with a CSRF token.
    name, secure = cookie_name(request), _is_https(request)
    onward.set_cookie(name, issued.secret, LIFETIME, path=CONSOLE_PATH, secure=secure, httponly=True, samesite="lax")
    return onward


def _is_https(request: Request) -> bool:
    """Whether the browser seems to use HTTPS. Headers are trusted, since a false one only makes the cookie stricter."""
    said = (request.url.scheme, request.headers.get("x-forwarded-proto", ""), request.headers.get("origin", ""))
    return any(each.startswith("https") for each in said)


def _own_page(path: str) -> str:
    return path if _OWN_PAGE.fullmatch(path) else f"{CONSOLE_PATH}/"
