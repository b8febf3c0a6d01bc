"""Rules about the source that the import contracts cannot state."""

import ast
import inspect
import re
from pathlib import Path

import pytest

import pawl
from pawl.orchestrator.graph import EDGES
from pawl.orchestrator.nodes.execute import commit, execute, undo, verify

ROOT = Path(pawl.__file__).parent


def edges_named_by(function):
    """The first arguments of `.then(...)`, in the function and in those of the orchestrator that it calls."""
    edges, module = set(), inspect.getmodule(function)
    for call in (node for node in ast.walk(ast.parse(inspect.getsource(function))) if isinstance(node, ast.Call)):
        if isinstance(call.func, ast.Attribute) and call.func.attr == "then":
            edges |= literals_of(call.args[0])
        elif isinstance(call.func, ast.Name):
            helper = getattr(module, call.func.id, None)
            if (
                inspect.isfunction(helper)
                and helper.__module__.startswith("pawl.orchestrator")
                and helper is not function
            ):
                edges |= edges_named_by(helper)
    return edges - {""}


def literals_of(node):
    return (
        literals_of(node.body) | literals_of(node.orelse) if isinstance(node, ast.IfExp) else {ast.literal_eval(node)}
    )


def reachable(start, without=()):
    seen, frontier = set(), {start}
    while frontier:
        seen |= frontier
        frontier = {after for node in frontier if node for after in EDGES[node].values()} - seen - set(without)
    return seen


@pytest.mark.parametrize("node", EDGES, ids=lambda node: node.__name__)
def test_the_table_has_exactly_the_edges_that_a_node_can_return(node):
    assert edges_named_by(node) == set(EDGES[node])


def test_every_node_is_reachable_and_can_reach_the_end():
    assert reachable(next(iter(EDGES))) == {*EDGES, None}
    assert all(None in reachable(node) for node in EDGES)


def test_only_verification_leads_to_a_commit():
    assert [node for node, edges in EDGES.items() if commit in edges.values()] == [verify]
    assert set(EDGES[execute].values()) == {verify, undo}


@pytest.mark.parametrize("package", ["agents", "evidence", "actions"])
def test_nothing_that_reasons_knows_the_shop(package):
    shop = re.compile(r"\b(shop|cart|checkout|payment|frontend|loadgen|redis|valkey)\b", re.IGNORECASE)
    sources = {path.name: path.read_text() for path in (ROOT / package).rglob("*.py")}
    assert sources
    assert [(name, found[0]) for name, text in sources.items() if (found := shop.search(text))] == []
