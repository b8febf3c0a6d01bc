"""An undo beside Pawl's own later writes to the same object."""

import pytest

from pawl.domain.diff import Change
from pawl.domain.plans import Write
from pawl.ledger.journal import JournalEntry
from pawl.transaction.drift import superseded_by, what_lasted
from tests.support.objects import ref

REPLICAS, VARIABLE = ("spec", "replicas"), ("spec", "env", "[name=MODE]")


def entry(*changes, state="applied", verb="patch", uid="1"):
    edits = [Change(path=path, old=old, new=new) for path, old, new in changes]
    write = Write(verb=verb, target=ref("Deployment", "index"), uid=uid, changes=edits)
    return JournalEntry(
        id="w", transaction="txn", state=state, write=write, inverse=write.inverse, resource_version="1"
    )


FIRST = entry((REPLICAS, 0, 2), ((*VARIABLE, "value"), "bad", "good"))


@pytest.mark.parametrize(
    ("later", "left"),
    [
        ([], ["replicas", "value"]),
        ([entry((REPLICAS, 2, 4))], ["replicas", "value"]),
        ([entry((REPLICAS, 0, 2))], ["value"]),
        ([entry((REPLICAS, 1, 2)), entry((REPLICAS, 2, 3))], ["value"]),
        ([entry((VARIABLE, None, {"name": "MODE", "value": "good"}))], ["replicas"]),
        ([entry((VARIABLE, {"name": "MODE", "value": "good"}, None))], ["replicas", "value"]),
        ([entry((REPLICAS, 0, 2), ((*VARIABLE, "value"), "worse", "good"))], None),
        ([entry((("spec", "paused"), True, None), uid="2")], None),
        ([entry(verb="create", uid="")], None),
    ],
)
def test_only_a_change_that_the_next_repair_still_found_is_left_to_undo(later, left):
    lasted = what_lasted(FIRST, later)
    assert (lasted and [change.path[-1] for change in lasted.write.changes]) == left


def test_a_later_write_is_in_the_way_only_while_it_holds_the_same_field():
    same, elsewhere = entry((REPLICAS, 0, 2)), entry((("spec", "paused"), True, None))
    assert superseded_by(FIRST, [same, elsewhere]) == same
    assert superseded_by(FIRST, [entry((REPLICAS, 0, 2), state="undone"), elsewhere]) is None
