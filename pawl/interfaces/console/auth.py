"""The console's sessions and access control.

A route takes a `Viewer`, an `Approver` or an `Admin` as its first argument. Before it runs, the session and the role
have been checked, and for a form, its origin and CSRF token.
"""

import hashlib
import hmac
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import parse_qsl, quote

from fastapi import Depends, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from pawl.config.settings import Role
from pawl.domain.errors import UsageError
from pawl.domain.redaction import printable
from pawl.interfaces.auth import Caller, Keyring
from pawl.interfaces.console.forms import mistake_of
from pawl.interfaces.console.rendering import render
from pawl.interfaces.web import CONSOLE_PATH, MAX_REMARK, status_of
from pawl.ledger.ledger import Ledger
from pawl.service.controller.context import ControllerContext
from pawl.service.queries import incident_of
from pawl.service.views import all_redacted

LIFETIME = 12 * 3_600
LINK_LIFETIME = 900


@dataclass(frozen=True)
class BrowserSession:
    """A browser's session: a random secret that its cookie holds in place of an API token."""

    secret: str
    caller: Caller

    @property
    def key(self) -> str:
        return _key_of(self.secret)

    @property
    def csrf(self) -> str:
        return hmac.new(self.secret.encode(), b"csrf", "sha256").hexdigest()


class SessionStore:
    """Issues, finds and ends sessions. Each is sealed to the token or provider that began it, and ends with that."""

    def __init__(self, ledger: Ledger, keyring: Keyring) -> None:
        self._sign_ins, self._keyring = ledger.sign_ins, keyring

    def issue(self, caller: Caller, as_link: bool = False) -> BrowserSession:
        """Begins a session. With `as_link`, the secret is for a short-lived sign-in link that works once."""
        issued = BrowserSession(secrets.token_urlsafe(32), caller)
        lifetime = LINK_LIFETIME if as_link else LIFETIME
        self._sign_ins.begin(issued.key, self._keyring.seal(caller, issued.secret), lifetime, as_link)
        return issued

    def find(self, secret: str) -> BrowserSession | None:
        seal = self._sign_ins.seal_of(_key_of(secret)) if secret else None
        caller = self._keyring.caller_behind(seal, secret) if seal else None
        if seal and not caller:
            self._sign_ins.end(_key_of(secret))  # Its token or group is gone. Restoring that must not revive it.
        return BrowserSession(secret, caller) if caller else None

    def use_link(self, secret: str) -> Caller | None:
        seal = self._sign_ins.use_link(_key_of(secret))
        return self._keyring.caller_behind(seal, secret) if seal else None

    def end(self, session: BrowserSession) -> None:
        self._sign_ins.end(session.key)


def _key_of(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


MAX_FIELDS = 100
POLL_HEADER = "Pawl-Poll"


class SignedOutError(Exception):
    """The request has no session, or its session has ended."""


@dataclass(frozen=True)
class PageVisit:
    """One request from a signed-in user, whose role and, for a form, origin and CSRF token have been checked."""

    request: Request
    controller: ControllerContext
    session: BrowserSession
    form: dict[str, str]

    @property
    def ledger(self) -> Ledger:
        return self.controller.request_ledger

    @property
    def actor(self) -> str:
        caller = self.session.caller
        return f"{caller.name} ({'single sign-on' if caller.groups else 'console'})"

    @property
    def address(self) -> str:
        """The page's path and query."""
        return f"{quote(self.request.scope['path'])}?{self.request.scope['query_string'].decode('latin-1')}"

    @property
    def is_poll(self) -> bool:
        """Whether an open page is refreshing itself, which does not show that anyone is reading it."""
        return POLL_HEADER in self.request.headers

    def may(self, role: str) -> bool:
        return self.session.caller.has(Role(role))

    def field(self, name: str, limit: int = MAX_REMARK) -> str:
        """A form field's text, or an empty string if the form lacks it. Refuses text longer than `limit`."""
        text = self.form.get(name, "").replace("\r\n", "\n").strip()
        if len(text) > limit:
            raise UsageError(f"the {name} is longer than the limit of {limit:,} characters")
        return printable(text)

    def page(self, template: str, **context: Any) -> Response:
        ledger, mistake = self.ledger, mistake_of(self.request)
        page = render(
            template,
            status_of(mistake.error) if mistake else 200,
            mistake=mistake,
            visit=self,
            notice=None if self.is_poll else ledger.sign_ins.take_notice(self.session.key),
            halts=all_redacted(ledger.halts.all()),
            needs=ledger.incident_search.count_needs(),
            **context,
        )
        if mistake and b'id="mistake"' not in bytes(page.body):
            raise mistake.error  # Its form has left the page, as when someone else has answered a proposal.
        return page

    def done(self, notice: str, path: str) -> Response:
        """Redirects to `path` within the console, where the notice is shown once."""
        self.ledger.sign_ins.leave_notice(self.session.key, notice)
        return RedirectResponse(CONSOLE_PATH + path, 303)

    def back_to_incident(self, subject: str, notice: str, tab: str = "") -> Response:
        """Like `done`, for a tab of the incident that `subject` names or belongs to."""
        return self.done(notice, f"/incidents/{incident_of(self.ledger, subject).id}{tab}")


def cookie_name(request: Request) -> str:
    """A name unique to this database: cookies ignore ports, and a user may forward several Pawls to localhost."""
    return f"pawl-{request.app.state.controller.request_ledger.id[:8]}"


async def _form(request: Request) -> dict[str, str]:
    if request.method == "GET":
        return {}
    if _from_another_site(request):
        raise HTTPException(403, "this form was sent from another site")
    try:
        return dict(parse_qsl((await request.body()).decode(), max_num_fields=MAX_FIELDS))
    except ValueError as error:
        raise UsageError(f"the form is not UTF-8, or has more than {MAX_FIELDS} fields") from error


Form = Annotated[dict[str, str], Depends(_form)]


def _from_another_site(request: Request) -> bool:
    headers = request.headers
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    # Over plain HTTP, a browser sends Origin but not Sec-Fetch-Site.
    hosts = (headers.get("host"), headers.get("x-forwarded-host"))
    return "origin" in headers and headers["origin"].partition("://")[2] not in hosts


def _visit_by(role: Role) -> Callable[..., PageVisit]:
    def visit(request: Request, form: Form) -> PageVisit:
        sessions: SessionStore = request.app.state.sessions
        session = sessions.find(request.cookies.get(cookie_name(request), ""))
        if session is None:
            raise SignedOutError
        request.state.caller = session.caller
        if request.method != "GET" and not hmac.compare_digest(form.get("csrf", "").encode(), session.csrf.encode()):
            raise HTTPException(403, "this form is not from your present sign-in: reload its page, and try again")
        if not session.caller.has(role):
            raise HTTPException(403, f"this takes the role {role}, which {session.caller.name!r} lacks")
        request.state.form = form
        return PageVisit(request, request.app.state.controller, session, form)

    return visit


Viewer = Annotated[PageVisit, Depends(_visit_by(Role.VIEWER))]
Approver = Annotated[PageVisit, Depends(_visit_by(Role.APPROVER))]
Admin = Annotated[PageVisit, Depends(_visit_by(Role.ADMIN))]
