"""Advances a run, from its start or its last checkpoint, until it ends, is paused or waits for approval.

Around every node it checks the run's claim, pauses if a person asked for that, and stamps the checkpoint.
"""

import time
from collections.abc import Sequence
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.graph import START
from langgraph.types import Command, Interrupt, StateSnapshot, interrupt
from langsmith import tracing_context

from pawl.domain.objects import Json, Ref, dig
from pawl.domain.plans import Plan
from pawl.domain.reports import Report
from pawl.domain.states import Outcome
from pawl.orchestrator.checkpoints import open_checkpoints
from pawl.orchestrator.forks import NamespaceDigest, Stamp, pins_of
from pawl.orchestrator.graph import PAUSABLE, Channels, Node, build
from pawl.orchestrator.history import report_of
from pawl.orchestrator.nodes.approve import awaiting
from pawl.orchestrator.nodes.execute import commit, undo
from pawl.orchestrator.session import RunSession
from pawl.orchestrator.state import Investigation

PAUSED = "paused"


def runnable(session: RunSession, node: Node) -> Any:
    """Wraps a node for LangGraph: checks the claim, honours a pause, runs the node and stamps its checkpoint."""

    def step(state: Channels, config: RunnableConfig) -> Channels:
        session.checkpoint = config["configurable"]["checkpoint_map"][""]
        # A process that has stalled past its claim must neither act nor checkpoint.
        session.claim.check()
        if node not in (commit, undo):
            session.ctx.pause(0)
        before = Investigation.model_validate(state["investigation"])
        if node in PAUSABLE and before.incident and not (before.extending or session.transaction):
            _wait_if_paused(session)
        session.exchanges.clear()
        started_at, seen = time.monotonic(), session.last_evidence
        after = node(session, before)
        ran = {
            "node": node.__name__,
            "seconds": round(time.monotonic() - started_at, 3),
            "exchanges": session.exchanges,
        }
        session.claim.check()
        if session.last_evidence is not None and session.last_evidence is not seen:
            return stamped(session, after, NamespaceDigest.of(session.last_evidence, session.ctx.config), ran)
        return stamped(session, after, world_in(state), ran)

    return step


def stamped(session: RunSession, state: Investigation, world: NamespaceDigest | None, ran: Json) -> Channels:
    stored, position = state.model_dump(mode="json"), session.ledger.fork_trees.position(state.incident)
    stamp = Stamp.of(stored, position, pins_of(session.ctx.config, session.run.namespace), world)
    return {"investigation": stored, "stamp": stamp.model_copy(update=ran).model_dump(mode="json")}


def world_in(channels: Any) -> NamespaceDigest | None:
    return NamespaceDigest.model_validate(world) if (world := dig(channels, "stamp", "world")) else None


def _wait_if_paused(session: RunSession) -> None:
    if session.steps:
        session.steps -= 1
    elif pause := session.ledger.pauses.of(session.run.id):
        interrupt({PAUSED: str(pause)})


MAX_NODES = 1000


def advance(session: RunSession, request: Plan | None = None, ask: str = "", selected: Sequence[Ref] = ()) -> Report:
    """Runs the graph from the run's start or last checkpoint, until it ends, is paused or waits for approval."""
    run, checkpoints = session.run, open_checkpoints(session.ledger.database)
    graph = build(checkpoints, partial(runnable, session))
    config: RunnableConfig = {"configurable": {"thread_id": run.id}, "recursion_limit": MAX_NODES}
    first = Investigation(request=request, ask=ask, selected=list(selected))
    start = _start_from(session, graph.get_state(config), first)
    _note_drift(session)
    try:
        # Tracing would send the cluster's evidence to a third party, on the strength of a stray variable.
        with tracing_context(enabled=False):
            channels = graph.invoke(start, config, durability="sync")
    except BaseException as error:
        session.abandon(error)
        raise
    state = Investigation.model_validate(channels["investigation"])
    if pause := _pause_in(channels.get("__interrupt__", ())):
        reason = f"{pause}, before {graph.get_state(config).tasks[0].name}"
        report = report_of(session, state.then("", outcome=Outcome.UNHEALTHY, reason=reason))
        session.ledger.incidents.conclude(report)
        return report
    if "__interrupt__" in channels:
        return report_of(session, awaiting(session, state))
    session.ledger.incidents.end(run.id)
    report = report_of(session, state)
    if state.incident is None:
        checkpoints.delete_thread(run.id)
        session.ledger.incidents.discard(run.id)
    return report


def selection_of(session: RunSession) -> list[Ref]:
    """The objects to which a run was narrowed when it started."""
    stored = open_checkpoints(session.ledger.database).get({"configurable": {"thread_id": session.run.id}})
    return list(map(Ref.model_validate, dig(stored, "channel_values", "investigation", "selected", default=[])))


def _start_from(session: RunSession, stored: StateSnapshot, first: Investigation) -> Channels | Command[str] | None:
    if not stored.values:
        return stamped(session, first, None, {})
    if not stored.tasks and not Investigation.model_validate(stored.values["investigation"]).outcome.exit_code:
        return Command(goto="detect")  # It died before reporting a success, which may no longer be true.
    if _pause_in(stored.interrupts) or stored.values.get("stamp", {}).get("node") == START:
        # It was stopped on purpose. What it had found still counts if the namespace is as it was.
        session.has_detected = _is_as_it_was(session, stored)
    elif stored.next and not stored.interrupts:
        session.ctx.say("resume", f"continuing an interrupted run at {stored.next[0]}")
    return None


def _is_as_it_was(session: RunSession, stored: StateSnapshot) -> bool:
    last_change = session.ledger.transactions.last_change(session.run.cluster, session.run.namespace)
    same = world_in(stored.values) == NamespaceDigest.of(session.refresh_evidence(), session.ctx.config)
    return same and last_change == stored.values["investigation"]["last_change"]


def _pause_in(interrupts: tuple[Interrupt, ...]) -> str | None:
    return next((each.value[PAUSED] for each in interrupts if isinstance(each.value, dict)), None)


def _note_drift(session: RunSession) -> None:
    """Records it if a branch is resumed under another configuration than it started with, which unpins it."""
    if session.branch and (findings := session.branch.findings):
        now = pins_of(session.ctx.config, session.run.namespace)
        moved = {
            n: pin.model_copy(update={"actual": now[n]}) for n, pin in findings.pins.items() if pin.expected != now[n]
        }
        if moved:
            drifted = findings.model_copy(update={"pins": findings.pins | moved})
            session.ledger.branches.note_drift(session.branch.id, drifted)
