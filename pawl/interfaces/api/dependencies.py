"""The routes' dependencies: the role that a caller needs, the controller, and the ledger."""

from collections.abc import Callable
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPBearer

from pawl.config.settings import Role
from pawl.interfaces.auth import Caller
from pawl.ledger.ledger import Ledger
from pawl.service.controller.context import ControllerContext


def _actor_with(role: Role) -> Callable[..., object]:
    # The middleware has checked the token. The scheme is named here for the OpenAPI description.
    async def actor(request: Request, _: Annotated[object, Depends(HTTPBearer(auto_error=False))]) -> str:
        caller: Caller = request.state.caller
        if not caller.has(role):
            raise HTTPException(403, f"the token {caller.name!r} lacks the role {role}")
        return caller.actor

    return actor


async def _controller(request: Request) -> ControllerContext:
    controller: ControllerContext = request.app.state.controller
    return controller


async def _ledger(request: Request) -> Ledger:
    return (await _controller(request)).request_ledger


Sender = Annotated[str, Depends(_actor_with(Role.SENDER))]
Viewer = Annotated[str, Depends(_actor_with(Role.VIEWER))]
Approver = Annotated[str, Depends(_actor_with(Role.APPROVER))]
Admin = Annotated[str, Depends(_actor_with(Role.ADMIN))]
Controller = Annotated[ControllerContext, Depends(_controller)]
RequestLedger = Annotated[Ledger, Depends(_ledger)]
