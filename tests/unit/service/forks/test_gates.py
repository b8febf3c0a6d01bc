from itertools import product

import pytest

from pawl.domain.forks import PINS, STATE_KEYS, GateFindings, Pin, Restoration, SideEffect
from pawl.service.forks.gates import BranchResult, judge, state_of

KEYS = {key: Restoration(fingerprint="f", restored=True) for key in STATE_KEYS}
PINNED = {name: Pin(expected="a", actual="a") for name in PINS}
SOUND = {
    "branch": "inc-2",
    "fork_point_exists": True,
    "keys": KEYS,
    "pins": PINNED,
    "claim": BranchResult(outcome="resolved", commits=["txn-1"]),
}


def effect(state, **more):
    return {"effects": [SideEffect(id="w-1", kind="cluster write", state=state, detail="", **more)]}


FLAWS = {
    "invalid_lineage": [{"branch": "inc-1"}],
    "restore_uncertain": [
        *({"keys": KEYS | {key: Restoration(fingerprint="f")}} for key in STATE_KEYS),
        *({"keys": KEYS | {key: Restoration(restored=True)}} for key in STATE_KEYS),
        {"keys": {}},
    ],
    "effects_unreconciled": [effect("pending"), effect("irreversible")],
    "needs_approval": [{"widens": [what]} for what in ("target", "scope", "budget")],
    "config_unpinned": [*({"pins": PINNED | {name: Pin(expected="a", actual="b")}} for name in PINS), {"pins": {}}],
    "false_success": [{"claim": BranchResult(outcome="resolved")}, {"claim": BranchResult(outcome="healthy")}],
}


def gates_with(*changes):
    facts = SOUND | {key: value for change in changes for key, value in change.items()}
    return judge("inc-1", facts.pop("branch"), GateFindings(**facts), facts["claim"])


@pytest.mark.parametrize(("state", "flaw"), [(state, flaw) for state, flaws in FLAWS.items() for flaw in flaws])
def test_one_changed_fact_fails_one_gate(state, flaw):
    gates = gates_with(flaw)
    assert [gate.otherwise for gate in gates if not gate.holds] == [state]
    assert state_of(gates) == state


def test_the_first_gate_that_fails_names_the_state():
    for failing in product([False, True], repeat=len(FLAWS)):
        states = [state for state, fails in zip(FLAWS, failing, strict=True) if fails]
        assert state_of(gates_with(*(FLAWS[state][0] for state in states))) == [*states, "verified"][0]


def test_without_a_fork_point_no_other_gate_is_said_to_hold():
    gates = gates_with({"fork_point_exists": False})
    assert ([gate.holds for gate in gates], state_of(gates)) == ([False, *[None] * 5], "invalid_lineage")


@pytest.mark.parametrize(
    "claim",
    [
        BranchResult(),
        BranchResult(outcome="resolved", taken_back=["t"]),
        BranchResult(outcome="escalated"),
        BranchResult(outcome="awaiting_approval"),
        BranchResult(outcome="improved", commits=["t"]),
    ],
)
def test_five_gates_make_a_branch_ready_and_never_verified(claim):
    assert state_of(gates_with({"claim": claim})) == "resume_ready"


@pytest.mark.parametrize(
    "harmless",
    [
        effect("reverted"),
        effect("reconciled"),
        {"widens": ["budget"], "authorised_by": "ada"},
        {"pins": PINNED | {"model": Pin(expected="b", actual="b", deliberate=True)}},
    ],
)
def test_what_is_settled_or_deliberate_blocks_nothing(harmless):
    assert state_of(gates_with(harmless)) == "verified"
