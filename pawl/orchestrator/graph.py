"""The whole graph. A node names how it ended, and this table alone says where that leads."""

from collections.abc import Callable, Hashable
from typing import Any, NotRequired, TypedDict

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph

from pawl.domain.objects import Json
from pawl.orchestrator.nodes.approve import approve
from pawl.orchestrator.nodes.execute import commit, execute, gates, reconsider, undo, verify
from pawl.orchestrator.nodes.finish import close, escalate
from pawl.orchestrator.nodes.git import await_merge, open_pull_request
from pawl.orchestrator.nodes.investigate import consult, detect, diagnose, mitigate, reflect, review
from pawl.orchestrator.nodes.propose import propose
from pawl.orchestrator.session import RunSession
from pawl.orchestrator.state import Investigation

Node = Callable[[RunSession, Investigation], Investigation]

EDGES: dict[Node, dict[str, Node | None]] = {
    detect: {"healthy": close, "unhealthy": diagnose, "requested": mitigate, "stop": escalate, "ask": review},
    review: {"again": review, "healthy": close, "unhealthy": mitigate, "stop": escalate, "stale": detect},
    diagnose: {"done": mitigate, "covered": escalate, "stale": detect},
    mitigate: {"plan": propose, "none": escalate, "stale": detect, "ask": consult, "waiting": await_merge},
    consult: {"again": consult, "done": mitigate, "stale": detect},
    propose: {"proposed": approve, "refused": mitigate, "no extension": reconsider, "undo": undo},
    approve: {"approved": gates, "declined": escalate, "refused": escalate, "overtaken": detect, "undo": undo},
    gates: {"passed": execute, "in git": open_pull_request, "refused": escalate, "overtaken": detect, "undo": undo},
    execute: {"applied": verify, "failed": undo, "lost": undo},
    verify: {"gain": commit, "unchanged": reconsider, "abort": undo, "lost": undo},
    reconsider: {"extend": propose, "no": undo},
    commit: {"committed": detect, "in git": open_pull_request, "overruled": undo, "lost": undo},
    open_pull_request: {"repaired": detect, "waiting": await_merge},
    await_merge: {"done": None},
    undo: {"done": reflect},
    reflect: {"again": detect, "stop": escalate},
    close: {"done": None, "stale": detect},
    escalate: {"done": None},
}
ENTRIES = (detect, review, diagnose, consult, mitigate)
"""Where a branch can begin. None of them needs the lock, a proposal or an approval."""
PAUSABLE = (*ENTRIES, propose, gates, reflect)
"""Nodes before which a run can wait, unless a transaction is open."""
ROUTES = {
    node.__name__: {edge: target.__name__ if target else END for edge, target in edges.items()}
    for node, edges in EDGES.items()
}


class Channels(TypedDict):
    investigation: Json
    stamp: NotRequired[Json]


Graph = CompiledStateGraph[Channels]


def build(checkpointer: BaseCheckpointSaver[Any] | None, bind: Callable[[Node], Any] = lambda _: _idle) -> Graph:
    """Compiles the graph. `bind` makes a node runnable. Without it, the graph only reads and writes checkpoints."""
    graph = StateGraph(Channels)
    for node in EDGES:
        graph.add_node(node.__name__, bind(node))
        graph.add_conditional_edges(node.__name__, _edge, dict[Hashable, str](ROUTES[node.__name__].items()))
    graph.add_conditional_edges(START, _edge, {"": detect.__name__, **{n.__name__: n.__name__ for n in ENTRIES}})
    return graph.compile(checkpointer)


def _edge(channels: Channels) -> str:
    return str(channels["investigation"]["edge"])


def _idle(_: Channels) -> None: ...
