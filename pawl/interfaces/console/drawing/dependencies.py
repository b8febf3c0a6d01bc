"""The dependency graph, with the cause lit."""

from pawl.domain.objects import Ref
from pawl.domain.pictures import DependencyGraph
from pawl.interfaces.console.drawing.layers import Drawing, Edge, Node, layered


def drawing_of(graph: DependencyGraph) -> Drawing:
    """Lays out a dependency graph, highlighting the likeliest cause and the edges that lead to it."""
    affected = set(graph.causes[:1])
    while callers := {user for user, used in graph.edges if used in affected} - affected:
        affected |= callers
    edges = [Edge(_id(user), _id(used), "bad" if used in affected else "plain") for user, used in graph.edges]
    return layered([_node(graph, ref) for ref in graph.nodes], edges)


def _node(graph: DependencyGraph, ref: Ref) -> Node:
    parts = [(graph.causes[:1], "cause", "lit"), (graph.ailing, "ailing", "bad"), (graph.causes, "suspect", "wait")]
    part, tone = next(((part, tone) for among, part, tone in parts if ref in among), ("", "plain"))
    kind = "Volume claim" if ref.kind == "PersistentVolumeClaim" else ref.kind
    return Node(_id(ref), ref.name, " · ".join(filter(None, [kind, part])), tone)


def _id(ref: Ref) -> str:
    return f"{ref.namespace}/{ref}"
