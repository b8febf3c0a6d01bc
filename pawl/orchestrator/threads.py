"""Reads a run's checkpoints back."""

from dataclasses import dataclass
from functools import cache, cached_property

from langchain_core.runnables import RunnableConfig
from langgraph.graph import START
from langgraph.types import StateSnapshot

from pawl.domain.objects import Json
from pawl.ledger.database import Database, durable
from pawl.orchestrator.checkpoints import open_checkpoints
from pawl.orchestrator.graph import Graph, build
from pawl.orchestrator.investigation import Investigation
from pawl.orchestrator.stamps import Stamp

FORK = "fork"


@dataclass(frozen=True)
class Checkpoint:
    """A run's state between two nodes, as read back from LangGraph."""

    id: str
    run: str
    after: str | None
    """The node that led here, or FORK. None at the start of a run."""
    next: str | None
    stored: Json
    stamp: Stamp

    @cached_property
    def state(self) -> Investigation:
        return Investigation.model_validate(self.stored)


def address(run: str, checkpoint: str | None = None) -> RunnableConfig:
    """The LangGraph config that selects a run's thread, or one checkpoint of it."""
    return {"configurable": {"thread_id": run, "checkpoint_ns": "", "checkpoint_id": checkpoint}}


@durable
def checkpoints_of(database: Database, run: str) -> list[Checkpoint]:
    """A run's checkpoints, oldest first. A branch's first is its copy of the fork point, with the original's id."""
    thread: RunnableConfig = {"configurable": {"thread_id": run}}
    return [_read(run, each) for each in _reader(database).get_state_history(thread) if each.values][::-1]


@durable
def checkpoint_at(database: Database, run: str, checkpoint: str) -> Checkpoint | None:
    thread = address(run, checkpoint)
    # `get_state` would add the writes of the node that ran next.
    found = _reader(database).get_state_history(thread, limit=1) if checkpoint else ()
    return next((_read(run, each) for each in found if each.values), None)


def _reader(database: Database) -> Graph:
    return _idle_graph().copy({"checkpointer": open_checkpoints(database)})


@cache
def _idle_graph() -> Graph:
    """A graph that only reads checkpoints. It is cached, because compiling it takes longer than reading a run."""
    return build(None)


def _read(run: str, snapshot: StateSnapshot) -> Checkpoint:
    stamp = Stamp.model_validate(snapshot.values["stamp"])
    return Checkpoint(
        id=snapshot.config["configurable"]["checkpoint_id"],
        run=run,
        after=FORK if stamp.node == START else stamp.node or None,
        next=next(iter(snapshot.next), None),
        stored=snapshot.values["investigation"],
        stamp=stamp,
    )
