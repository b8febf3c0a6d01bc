"""One request of someone who is signed in. A route asks for a `Viewer`, an `Approver` or an `Admin`, and gets it.

By then the role has been checked, and for a form, where it came from and its CSRF token.
"""

import hmac
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import parse_qsl

from fastapi import Depends, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from pawl.config.service import Role
from pawl.domain.errors import UsageError
from pawl.domain.redaction import printable
from pawl.interfaces.console.passes import Pass, Passes
from pawl.interfaces.console.rendering import MAX_REMARK, render
from pawl.interfaces.web import CONSOLE_PATH
from pawl.ledger.ledger import Ledger
from pawl.service.duty.station import Station
from pawl.service.views import (
    all_redacted,
)

MAX_FIELDS = 100
POLL_HEADER = "Pawl-Poll"


class SignedOutError(Exception):
    """The request has no session, or its session has ended."""


@dataclass(frozen=True)
class Visit:
    """One request from a signed-in user, whose role and, for a form, origin and CSRF token have been checked."""

    request: Request
    station: Station
    session: Pass
    form: dict[str, str]

    @property
    def ledger(self) -> Ledger:
        return self.station.front

    @property
    def actor(self) -> str:
        return f"{self.session.caller.name} (console)"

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
        ledger = self.ledger
        return render(
            template,
            visit=self,
            notice=None if self.is_poll else ledger.sign_ins.take_notice(self.session.key),
            halts=all_redacted(ledger.halts.all()),
            needs=ledger.listings.count_needs(),
            **context,
        )

    def done(self, notice: str, path: str) -> Response:
        """Redirects to `path` within the console, where the notice is shown once."""
        self.ledger.sign_ins.leave_notice(self.session.key, notice)
        return RedirectResponse(CONSOLE_PATH + path, 303)


def cookie_name(request: Request) -> str:
    """A name unique to this database: cookies ignore ports, and a user may forward several Pawls to localhost."""
    return f"pawl-{request.app.state.station.front.id[:8]}"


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


def _visit_by(role: Role) -> Callable[..., Visit]:
    def visit(request: Request, form: Form) -> Visit:
        passes: Passes = request.app.state.passes
        session = passes.find(request.cookies.get(cookie_name(request), ""))
        if session is None:
            raise SignedOutError
        request.state.caller = session.caller
        if request.method != "GET" and not hmac.compare_digest(form.get("csrf", "").encode(), session.csrf.encode()):
            raise HTTPException(403, "this form is not from your present sign-in: reload its page, and try again")
        if not session.caller.has(role):
            raise HTTPException(403, f"this takes the role {role}, which the token {session.caller.name!r} lacks")
        return Visit(request, request.app.state.station, session, form)

    return visit


Viewer = Annotated[Visit, Depends(_visit_by(Role.VIEWER))]
Approver = Annotated[Visit, Depends(_visit_by(Role.APPROVER))]
Admin = Annotated[Visit, Depends(_visit_by(Role.ADMIN))]
