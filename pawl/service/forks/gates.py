"""The six gates of a fork's receipt. The first that fails names the receipt's state."""

from collections import Counter

from pawl.domain.forks import PINS, STATE_KEYS, EffectState, GateFindings, Pin, ReceiptState, Restoration
from pawl.domain.objects import Value
from pawl.domain.states import Outcome

QUESTIONS = {
    "lineage": "Does its checkpoint exist?",
    "state": "Did the checkpoint load whole?",
    "effects": "Are earlier writes and messages accounted for?",
    "authority": "Does it have any authorisation that it needs?",
    "configuration": "Is Pawl configured as it was?",
    "outcome": "Did the branch repair it?",
}
ANSWERS = {True: "yes", False: "no", None: "not yet"}
_WIDER = {
    "target": "names an object that Pawl had not linked to this incident",
    "scope": "lets Pawl change more objects than before",
    "budget": "allows more attempts than before",
}
_EFFECTS = {
    EffectState.REVERTED: "gone",
    EffectState.RECONCILED: "still in place",
    EffectState.PENDING: "unconfirmed",
    EffectState.IRREVERSIBLE: "impossible to undo",
}
_PINS = {"tools": "actions, SLOs or data sources", "routing": "steps or limits"}

_Check = tuple[bool | None, str]
"""Whether a gate holds, and why."""


class BranchResult(Value):
    """The outcome that a branch reported, and the transactions that support it."""

    outcome: Outcome | None = None
    commits: list[str] = []
    """Its own transactions that were measured and kept."""
    taken_back: list[str] = []
    """Those that were kept, and have been undone or reverted since."""
    repaired_first: str | None = None
    """Its parent or another branch, if that kept a repair while this branch was under way."""


class Gate(Value):
    """The result of one gate. `otherwise` is the receipt's state if this is the first to fail."""

    number: int
    name: str
    holds: bool | None
    """None while there is nothing to judge."""
    detail: str
    otherwise: ReceiptState

    @property
    def question(self) -> str:
        return QUESTIONS[self.name]

    @property
    def answer(self) -> str:
        return ANSWERS[self.holds]


def effect_in_words(state: EffectState) -> str:
    return _EFFECTS[state]


def judge(parent: str, branch: str | None, findings: GateFindings, result: BranchResult) -> list[Gate]:
    checks = [
        ("lineage", _lineage(parent, branch, findings), ReceiptState.INVALID_LINEAGE),
        ("state", _state(findings), ReceiptState.RESTORE_UNCERTAIN),
        ("effects", _effects(findings), ReceiptState.EFFECTS_UNRECONCILED),
        ("authority", _authority(findings), ReceiptState.NEEDS_APPROVAL),
        ("configuration", _configuration(findings), ReceiptState.CONFIG_UNPINNED),
        ("outcome", _outcome(result), ReceiptState.FALSE_SUCCESS),
    ]
    if not findings.fork_point_exists:
        checks[1:] = [
            (name, (None, "there is no checkpoint to check it against"), state) for name, _, state in checks[1:]
        ]
    return [
        Gate(number=number, name=name, holds=holds, detail=detail, otherwise=otherwise)
        for number, (name, (holds, detail), otherwise) in enumerate(checks, start=1)
    ]


def state_of(gates: list[Gate]) -> ReceiptState:
    """The receipt's state, which the first gate that fails determines."""
    passed = ReceiptState.VERIFIED if gates[-1].holds else ReceiptState.RESUME_READY
    return next((gate.otherwise for gate in gates if gate.holds is False), passed)


def _lineage(parent: str, branch: str | None, findings: GateFindings) -> _Check:
    if not findings.fork_point_exists:
        return False, f"{parent} has no such checkpoint"
    if parent == branch:
        return False, "the branch has its parent's id"
    return True, "the branch starts from its own copy of the checkpoint"


def _state(findings: GateFindings) -> _Check:
    keys = {name: findings.keys.get(name, Restoration()) for name in STATE_KEYS}
    if missing := [name for name, key in keys.items() if not key.fingerprint]:
        return False, f"the checkpoint has no checksum for: {', '.join(missing)}"
    if failed := [name for name, key in keys.items() if not key.restored]:
        return False, f"these parts differ from what was saved: {', '.join(failed)}"
    return True, "every part matches its checksum"


def _effects(findings: GateFindings) -> _Check:
    counts = Counter(effect.state for effect in findings.effects)
    detail = ", ".join(f"{count} {_EFFECTS[state]}" for state, count in sorted(counts.items()))
    holds = not any(state.blocks for state in counts)
    return holds, detail or "neither the original nor any branch has written or sent anything since the checkpoint"


def _authority(findings: GateFindings) -> _Check:
    if not findings.widens:
        return True, "it gives Pawl no more freedom than it had"
    wider = f"it {', and '.join(_WIDER[each] for each in findings.widens)}"
    if findings.authorised_by:
        return True, f"{wider}. {findings.authorised_by} authorised that"
    return False, f"{wider}, so it needs an approver"


def _configuration(findings: GateFindings) -> _Check:
    pins = {name: findings.pins.get(name, Pin()) for name in PINS}
    if loose := [_PINS.get(name, name) for name, pin in pins.items() if not pin.expected or pin.expected != pin.actual]:
        return False, f"changed since the checkpoint: {', '.join(loose)}"
    deliberate = [_PINS.get(name, name) for name, pin in pins.items() if pin.deliberate]
    if deliberate:
        return True, f"different on purpose: {', '.join(deliberate)}"
    return True, "nothing has changed since the checkpoint"


def _outcome(result: BranchResult) -> _Check:
    if result.outcome is None:
        return None, "the branch has not run"
    if result.outcome.exit_code:
        return None, f"the branch claims no success: it is {result.outcome.replace('_', ' ')}"
    if result.taken_back:
        return None, f"its repair was measured, but has since been taken back: {', '.join(result.taken_back)}"
    if result.repaired_first and not result.commits:
        return None, f"the branch claims no success: {result.repaired_first} made the repair first"
    if not result.commits:
        return False, f"the branch ended {result.outcome}, but no repair of its own was measured"
    return True, f"measured and kept by this branch: {', '.join(result.commits)}"
