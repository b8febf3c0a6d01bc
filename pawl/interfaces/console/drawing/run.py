"""The state machine, with the way that a run took through it."""

from collections.abc import Sequence

from pawl.interfaces.console.drawing.layers import Drawing, Edge, Node, layered
from pawl.service.steering.documents import RunView, StepView


def run_drawing(run: RunView, selected: StepView | None) -> Drawing:
    """Draws the nodes of the graph that ran, and the one that is due. The whole graph would hide the path."""
    steps = [(each.node, each) for each in run.items if each.node and each.node in run.graph]
    due = run.items[-1].next if run.running and run.items else None

    def node(name: str) -> Node:
        own = [step for ran, step in steps if ran == name]
        tone = "wait" if name == due else "info" if selected and selected.node == name else "plain"
        return Node(name, name, _caption(own), tone, f"?at={own[-1].id}") if own else Node(name, name, "next", tone, "")

    names = [name for name in run.graph if name == due or name in dict(steps)]
    taken = dict.fromkeys((ran, step.next) for ran, step in steps if step.next and step.next in names)
    return layered(list(map(node, names)), [Edge(source, target, "strong") for source, target in taken])


def _caption(steps: Sequence[StepView]) -> str:
    facts = [f"{len(steps)} times"] if len(steps) > 1 else []
    facts.append(f"{sum(step.seconds for step in steps):.1f} s")
    if tokens := sum(step.tokens for step in steps):
        facts.append(f"{tokens:,} tok")
    return " · ".join(facts)
