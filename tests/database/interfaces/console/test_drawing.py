from datetime import UTC, datetime, timedelta
from itertools import combinations, pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from pawl.domain.reports import SeveritySample
from pawl.interfaces.console.drawing.graphs import GraphEdge, GraphNode, layered
from pawl.interfaces.console.drawing.severity import MARK_ROOM, plot_of
from pawl.ledger.audit import PAWL, AuditEvent
from pawl.service.summaries import GateResult, TimelineEvent, gates_of
from pawl.service.views import StoryView

START = datetime(2030, 1, 1, tzinfo=UTC)


def series(by_second):
    return [SeveritySample(at=START + timedelta(seconds=at), severity=value) for at, value in by_second.items()]


def test_what_was_not_measured_is_a_gap_and_never_zero():
    plot = plot_of(series({0: 1.5, 20: 1, 30: None, 40: 1, 180: 0, 200: None}), [])
    assert plot.stretches == [[(0, 25), (10, 50)], [(20, 50)], [(90, 100)]]
    assert plot.gaps == [(10, 20), (20, 90), (90, 100)]
    blind = plot_of(series({0: None}), [])
    assert (blind.stretches, blind.gaps, blind.peak, plot_of([], [])) == ([], [(0, 100)], None, None)


def test_marks_keep_their_time_and_their_labels_stay_apart():
    moments = [TimelineEvent(at=START + timedelta(seconds=at), kind="action", text="") for at in (0, 0, 49, 50, 50)]
    marks = plot_of(series({0: 1, 25: 1}), moments).marks
    assert [mark.x for mark in marks] == [0, 0, 98, 100, 100]
    assert min(b.label_x - a.label_x for a, b in pairwise(marks)) >= MARK_ROOM
    assert (marks[0].label_x, marks[-1].label_x) == (0, 100)


def test_gates_after_a_closed_one_are_not_reached():
    events = ["idempotency gate passed", "breaker gate passed", "idempotency gate passed", "breaker gate closed"]
    audit = [AuditEvent(at=START, subject="prop-1", event=event, actor=PAWL, detail="") for event in events]
    story = StoryView.model_construct(audit=audit)
    assert [gate.state for gate in gates_of(story, "prop-1")] == ["passed", "closed", "not reached", "not reached"]
    assert (gates_of(story, "prop-1")[0], gates_of(story, "prop-2")) == (
        GateResult(name="idempotency", state="passed"),
        [],
    )


@settings(deadline=None, max_examples=60)
@given(st.lists(st.tuples(*[st.sampled_from("abcdefgh")] * 2), max_size=20))
def test_any_graph_is_drawn_whole_with_no_box_on_another(pairs):
    drawing = layered([GraphNode(name, name) for name in "abcdefgh"], [GraphEdge(*pair) for pair in pairs])
    assert (len(drawing.boxes), len(drawing.arrows)) == (8, len(pairs))
    assert all(a.y != b.y or abs(a.x - b.x) > a.width for a, b in combinations(drawing.boxes, 2))
    assert all(0 <= b.x <= drawing.width - b.width and b.y + b.height <= drawing.height for b in drawing.boxes)


def test_only_the_edge_that_closes_a_cycle_points_up():
    drawing = layered([GraphNode(name, name) for name in "abc"], [GraphEdge(*pair) for pair in ("ca", "bc", "ab")])
    assert [box.node.id for box in sorted(drawing.boxes, key=lambda box: box.y)] == ["a", "b", "c"]
    assert layered([], []).boxes == []
