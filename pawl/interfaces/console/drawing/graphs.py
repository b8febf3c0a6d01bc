"""Lays out directed graphs, which may have cycles, such as an incident's dependency graph.

The macro `layered` of `templates/drawings.html` draws the result.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from itertools import pairwise
from statistics import fmean

from pawl.domain.objects import Ref
from pawl.domain.reports import DependencyGraph

WIDTH, HEIGHT = 148, 42
ROW_GAP, COLUMN_GAP, LANE, MARGIN = 24, 14, 6, 24
LONGEST_LABEL = 17
SWEEPS = 4


@dataclass(frozen=True)
class GraphNode:
    id: str
    label: str
    caption: str = ""
    tone: str = "plain"
    """`plain`, `good`, `wait`, `bad`, `faint`, or `lit` for the highlighted node."""
    href: str = ""


@dataclass(frozen=True)
class GraphEdge:
    source: str
    target: str
    tone: str = "plain"
    """`plain`, `bad`, `faint` or `strong`."""


@dataclass(frozen=True)
class Box:
    node: GraphNode
    x: float
    y: float
    width: int = WIDTH
    height: int = HEIGHT

    @property
    def label(self) -> str:
        """The node's label. A long one loses its middle, because Kubernetes names differ at either end."""
        whole, half = self.node.label, LONGEST_LABEL // 2
        return whole if len(whole) <= LONGEST_LABEL else f"{whole[:half]}…{whole[-half:]}"


@dataclass(frozen=True)
class Arrow:
    edge: GraphEdge
    path: str


@dataclass(frozen=True)
class Drawing:
    width: int
    height: int
    boxes: list[Box]
    arrows: list[Arrow]


def layered(nodes: Sequence[GraphNode], edges: Sequence[GraphEdge]) -> Drawing:
    """Lays out a directed graph in rows, from the top down.

    The order of `nodes` decides which edge of a cycle points upward, so put the entry node first.
    """
    ids = [node.id for node in nodes]
    between = [edge for edge in edges if edge.source != edge.target]
    row_of = _rows_of(ids, between)
    # An edge that skips rows gets a lane in each, so that it passes between the boxes.
    routes = [_route(number, edge, row_of) for number, edge in enumerate(between)]
    rows: list[list[Hashable]] = [[] for _ in range(max(row_of.values(), default=0) + 1)]
    for stop, row in row_of.items():
        rows[row].append(stop)
    middle_of, width = _spread(rows, routes)
    points = {stop: (x, MARGIN / 2 + row_of[stop] * (HEIGHT + ROW_GAP)) for stop, x in middle_of.items()}
    arrows = [
        *(
            Arrow(edge, _path([points[stop] for stop in route], upward=route[0] != edge.source))
            for edge, route in zip(between, routes, strict=True)
        ),
        *(Arrow(edge, _loop(*points[edge.source])) for edge in edges if edge.source == edge.target),
    ]
    boxes = [Box(node, points[node.id][0] - WIDTH / 2, points[node.id][1]) for node in nodes]
    return Drawing(width, len(rows) * (HEIGHT + ROW_GAP) - ROW_GAP + MARGIN, boxes, arrows)


def _rows_of(ids: list[str], edges: list[GraphEdge]) -> dict[Hashable, int]:
    needed = {edge.target for edge in edges}
    rank = {node: place for place, node in enumerate(_depth_first_order(sorted(ids, key=needed.__contains__), edges))}
    above: dict[str, set[str]] = {node: set() for node in ids}
    for edge in edges:
        upper, lower = sorted((edge.source, edge.target), key=rank.__getitem__)
        above[lower].add(upper)
    rows: dict[str, int] = {}
    for node in TopologicalSorter(above).static_order():
        rows[node] = max((rows[upper] + 1 for upper in above[node]), default=0)
    for node in (each for each in ids if not above[each]):
        rows[node] = min((rows[lower] - 1 for lower in ids if node in above[lower]), default=0)
    return {node: rows[node] for node in ids}


def _depth_first_order(ids: list[str], edges: list[GraphEdge]) -> list[str]:
    """Orders the nodes so that only the edges that close a cycle point backward."""
    targets, seen, finished = defaultdict(list), set(), []
    for edge in edges:
        targets[edge.source].append(edge.target)
    stack = [(node, False) for node in reversed(ids)]
    while stack:
        node, is_done = stack.pop()
        if is_done:
            finished.append(node)
        elif node not in seen:
            seen.add(node)
            stack += [(node, True), *((target, False) for target in reversed(targets[node]))]
    return finished[::-1]


def _route(number: int, edge: GraphEdge, row_of: dict[Hashable, int]) -> list[Hashable]:
    """The stops of an edge from its upper end to its lower, with a lane in each row between. Adds those to `row_of`."""
    upper, lower = sorted((edge.source, edge.target), key=row_of.__getitem__)
    lanes: dict[Hashable, int] = {(number, row): row for row in range(row_of[upper] + 1, row_of[lower])}
    row_of.update(lanes)
    return [upper, *lanes, lower]


def _spread(rows: list[list[Hashable]], routes: list[list[Hashable]]) -> tuple[dict[Hashable, float], int]:
    """The x of each stop's centre, and the drawing's width.

    Each row is sorted by the positions of its neighbours, which removes most crossings.
    """
    above, below = defaultdict(list), defaultdict(list)
    for upper, lower in (pair for route in routes for pair in pairwise(route)):
        above[lower].append(upper)
        below[upper].append(lower)
    middles = {stop: x for row in rows for stop, x in _side_by_side(row).items()}
    for neighbours, sweep in [(below, rows[::-1]), (above, rows)] * SWEEPS:
        for row in sweep:
            wanted = {stop: fmean(middles[other] for other in neighbours[stop] or [stop]) for stop in row}
            row.sort(key=wanted.__getitem__)
            middles |= _side_by_side(row)
    width = max(sum(map(_room_for, row)) for row in rows) + 2 * MARGIN
    # Now that the order is settled, each row slides under its neighbours as far as the widest row leaves room.
    for row in rows:
        pulls = [middles[other] - middles[stop] for stop in row for other in above[stop]]
        slack = (width - 2 * MARGIN - sum(map(_room_for, row))) / 2
        shift = max(-slack, min(slack, fmean(pulls or [0])))
        middles |= {stop: middles[stop] + shift for stop in row}
    return {stop: round(x + width / 2) for stop, x in middles.items()}, width


def _side_by_side(row: list[Hashable]) -> dict[Hashable, float]:
    middles, left = {}, -sum(map(_room_for, row)) / 2
    for stop in row:
        middles[stop] = left + _room_for(stop) / 2
        left += _room_for(stop)
    return middles


def _room_for(stop: Hashable) -> int:
    return (WIDTH if isinstance(stop, str) else LANE) + COLUMN_GAP


def _path(tops: list[tuple[float, float]], upward: bool) -> str:
    """The SVG path through `tops`, the top centre of each stop.

    An upward edge is moved aside, so that it does not cover a downward edge between the same nodes.
    """
    aside = WIDTH / 4 if upward else 0
    (first_x, first_y), *lanes, (last_x, last_y) = tops
    # Ends lean toward where they go, so that several arrows into one box stay apart.
    first_x += aside or _lean(tops[1][0] - first_x)
    last_x += aside or _lean(tops[-2][0] - last_x)
    points = [(first_x, first_y + HEIGHT), *((x, y + down) for x, y in lanes for down in (0, HEIGHT)), (last_x, last_y)]
    points = points[::-1] if upward else points
    curves = (
        f"C{x0:g} {(y0 + y1) / 2:g} {x1 - (x1 - x0) / 8:g} {(y0 + y1) / 2:g} {x1:g} {y1:g}"
        for (x0, y0), (x1, y1) in pairwise(points)
    )
    return f"M{points[0][0]:g} {points[0][1]:g}{''.join(curves)}"


def _lean(distance: float) -> float:
    return round(max(-WIDTH / 3, min(WIDTH / 3, distance / 3)))


def _loop(middle: float, top: float) -> str:
    return f"M{middle + WIDTH / 2:g} {top + 12:g}c18 -4 18 22 0 18"


def dependency_drawing(graph: DependencyGraph) -> Drawing:
    """Lays out a dependency graph, highlighting the likeliest cause and the edges that lead to it."""
    affected = set(graph.causes[:1])
    while callers := {user for user, used in graph.edges if used in affected} - affected:
        affected |= callers
    edges = [GraphEdge(_id(user), _id(used), "bad" if used in affected else "plain") for user, used in graph.edges]
    return layered([_node(graph, ref) for ref in graph.nodes], edges)


def _node(graph: DependencyGraph, ref: Ref) -> GraphNode:
    parts = [(graph.causes[:1], "cause", "lit"), (graph.ailing, "ailing", "bad"), (graph.causes, "suspect", "wait")]
    part, tone = next(((part, tone) for among, part, tone in parts if ref in among), ("", "plain"))
    kind = "Volume claim" if ref.kind == "PersistentVolumeClaim" else ref.kind
    return GraphNode(_id(ref), ref.name, " · ".join(filter(None, [kind, part])), tone)


def _id(ref: Ref) -> str:
    return f"{ref.namespace}/{ref}"
