"""What happens around every node: the checks before it, a pause if a person asked for one, and its stamp."""

import time
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.types import interrupt

from pawl.domain.objects import Json, dig
from pawl.orchestrator.graph import PAUSABLE, Channels, Node
from pawl.orchestrator.investigation import Investigation
from pawl.orchestrator.pins import pins_of
from pawl.orchestrator.session import Session
from pawl.orchestrator.stamps import Stamp, World
from pawl.orchestrator.transacting import commit, undo

PAUSED = "paused"


def runnable(session: Session, node: Node) -> Any:
    """Wraps a node for LangGraph: checks the claim, honours a pause, runs the node and stamps its checkpoint."""

    def step(state: Channels, config: RunnableConfig) -> Channels:
        session.checkpoint = config["configurable"]["checkpoint_map"][""]
        # A process that has stalled past its claim must neither act nor checkpoint.
        session.claim.check()
        if node not in (commit, undo):
            session.site.pause(0)
        before = Investigation.model_validate(state["investigation"])
        if node in PAUSABLE and before.incident and not (before.extending or session.transaction):
            _wait_if_paused(session)
        session.exchanges.clear()
        started_at, seen = time.monotonic(), session.last_look
        after = node(session, before)
        ran = {
            "node": node.__name__,
            "seconds": round(time.monotonic() - started_at, 3),
            "exchanges": session.exchanges,
        }
        session.claim.check()
        if session.last_look is not None and session.last_look is not seen:
            return stamped(session, after, World.of(session.last_look, session.site.config), ran)
        return stamped(session, after, world_in(state), ran)

    return step


def stamped(session: Session, state: Investigation, world: World | None, ran: Json) -> Channels:
    stored, position = state.model_dump(mode="json"), session.ledger.families.position(state.incident)
    stamp = Stamp.of(stored, position, pins_of(session.site.config, session.run.namespace), world)
    return {"investigation": stored, "stamp": stamp.model_copy(update=ran).model_dump(mode="json")}


def world_in(channels: Any) -> World | None:
    return World.model_validate(world) if (world := dig(channels, "stamp", "world")) else None


def _wait_if_paused(session: Session) -> None:
    if session.steps:
        session.steps -= 1
    elif pause := session.ledger.pauses.of(session.run.id):
        interrupt({PAUSED: str(pause)})
