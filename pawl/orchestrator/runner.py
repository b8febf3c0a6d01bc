"""Advances a run, from its start or its last checkpoint, until it ends, is paused or waits for approval."""

from functools import partial

from langchain_core.runnables import RunnableConfig
from langgraph.graph import START
from langgraph.types import Command, Interrupt, StateSnapshot
from langsmith import tracing_context

from pawl.domain.plans import Plan
from pawl.domain.reports import Report
from pawl.domain.states import Outcome
from pawl.orchestrator.approving import awaiting
from pawl.orchestrator.checkpoints import open_checkpoints
from pawl.orchestrator.graph import Channels, build
from pawl.orchestrator.history import report_of
from pawl.orchestrator.investigation import Investigation
from pawl.orchestrator.pins import pins_of
from pawl.orchestrator.session import Session
from pawl.orchestrator.stamps import World
from pawl.orchestrator.stepping import PAUSED, runnable, stamped, world_in

MAX_NODES = 1000


def advance(session: Session, request: Plan | None = None) -> Report:
    """Runs the graph from the run's start or last checkpoint, until it ends, is paused or waits for approval."""
    run, checkpoints = session.run, open_checkpoints(session.ledger.database)
    graph = build(checkpoints, partial(runnable, session))
    config: RunnableConfig = {"configurable": {"thread_id": run.id}, "recursion_limit": MAX_NODES}
    start = _start_from(session, graph.get_state(config), request)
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


def _start_from(session: Session, stored: StateSnapshot, request: Plan | None) -> Channels | Command[str] | None:
    if not stored.values:
        return stamped(session, Investigation(request=request), None, {})
    if not stored.tasks and not Investigation.model_validate(stored.values["investigation"]).outcome.exit_code:
        return Command(goto="detect")  # It died before reporting a success, which may no longer be true.
    if _pause_in(stored.interrupts) or stored.values.get("stamp", {}).get("node") == START:
        # It was stopped on purpose. What it had found still counts if the namespace is as it was.
        session.has_detected = _is_as_it_was(session, stored)
    elif stored.next and not stored.interrupts:
        session.site.say("resume", f"continuing an interrupted run at {stored.next[0]}")
    return None


def _is_as_it_was(session: Session, stored: StateSnapshot) -> bool:
    last_change = session.ledger.transactions.last_change(session.run.cluster, session.run.namespace)
    same = world_in(stored.values) == World.of(session.look_again(), session.site.config)
    return same and last_change == stored.values["investigation"]["last_change"]


def _pause_in(interrupts: tuple[Interrupt, ...]) -> str | None:
    return next((each.value[PAUSED] for each in interrupts if isinstance(each.value, dict)), None)


def _note_drift(session: Session) -> None:
    """Records it if a branch is resumed under another configuration than it started with, which unpins it."""
    if session.branch and (findings := session.branch.findings):
        now = pins_of(session.site.config, session.run.namespace)
        moved = {
            n: pin.model_copy(update={"actual": now[n]}) for n, pin in findings.pins.items() if pin.expected != now[n]
        }
        if moved:
            drifted = findings.model_copy(update={"pins": findings.pins | moved})
            session.ledger.branches.note_drift(session.branch.id, drifted)
