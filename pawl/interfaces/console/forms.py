"""Shows the error of a refused form in that form, and keeps what was typed.

Each form names the page that it is on. If its route refuses it, that page is served again with the `Mistake`, which
the macros `form` and `field` show. So no route has to handle its own errors.
"""

from dataclasses import dataclass
from urllib.parse import unquote

from fastapi import Request, Response
from starlette.types import Receive, Scope, Send

from pawl.domain.errors import OverloadedError, PawlError, RefusedError, TelemetryError, UsageError
from pawl.interfaces.web import CONSOLE_PATH

MISTAKES = (UsageError, RefusedError, TelemetryError, OverloadedError)
"""The errors after which it is certain that nothing was done."""


@dataclass(frozen=True)
class Mistake:
    """A form that was refused, why, and what had been typed into it."""

    path: str
    error: PawlError
    typed: dict[str, str]


def mistake_of(request: Request) -> Mistake | None:
    """The mistake that this request's page is to show, if any."""
    return getattr(request.state, "mistake", None)


def names_its_page(request: Request) -> bool:
    """Whether the request is a form that passed the checks of access, and says which page it is on."""
    return request.method == "POST" and getattr(request.state, "form", {}).get("page", "").startswith(CONSOLE_PATH)


class PageWithMistake(Response):
    """Answers a refused form with the page that it is on."""

    def __init__(self, request: Request, error: PawlError) -> None:
        super().__init__()
        self._mistake = Mistake(request.scope["path"].removeprefix(CONSOLE_PATH), error, request.state.form)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path, _, query = self._mistake.typed["page"].partition("?")
        page = {"method": "GET", "path": unquote(path), "query_string": query.encode(), "path_params": {}}
        await scope["app"](dict(scope, **page, state={"mistake": self._mistake}), receive, send)
