"""How often quiet namespaces have their logs read, on a simulated clock."""

from collections import Counter
from types import SimpleNamespace

import pytest

from pawl.service.controller.log_polling import SHARE_OF_A_CORE, LogPolling

HOUR, SWEEP = 3600, 15


def an_hour_of(costs, covered=()):
    """`costs` are the CPU seconds of observing each namespace. Returns each one's turns, and the share of a core."""
    spent, turns = SimpleNamespace(wall=0, cpu=0), Counter()
    polling = LogPolling(lambda: spent.wall, lambda: spent.cpu)
    for namespace in costs:
        polling.note(namespace, namespace not in covered)
    for spent.wall in range(SWEEP, HOUR + 1, SWEEP):
        for namespace in polling.turns(costs):
            spent.cpu += costs[namespace]
            turns[namespace] += 1
            polling.note(namespace, True)
    return turns, spent.cpu / HOUR


def test_a_few_small_namespaces_are_read_every_minute_unless_something_else_covers_them():
    assert an_hour_of({"a": 0.2, "b": 0.2, "c": 0.2}, covered={"c"})[0] == {"a": 60, "b": 60}


@pytest.mark.parametrize("costs", [{f"team-{n}": 0.4 for n in range(100)}, {"huge": 5, "small": 0.1}])
def test_more_work_takes_longer_turns_and_no_more_cpu(costs):
    turns, share = an_hour_of(costs)
    assert share == pytest.approx(SHARE_OF_A_CORE, rel=0.15)
    assert set(turns) == set(costs)
    assert max(turns.values()) - min(turns.values()) <= 1
