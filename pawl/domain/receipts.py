"""What a fork's receipt says. It holds ids, hashes and Pawl's own words: never a prompt, an argument or a secret."""

from enum import StrEnum
from typing import Literal

from pawl.domain.objects import Value

STATE_KEYS = ("memory", "evidence", "registry", "approvals", "journal")
"""The parts of a run's state that each checkpoint has a fingerprint of."""
PINS = ("model", "prompts", "tools", "routing")
"""The parts of the configuration that each checkpoint has a hash of."""

Widening = Literal["target", "scope", "budget"]
HintUse = Literal["used", "partly unused", "unused", "unread"]


class ReceiptState(StrEnum):
    INVALID_LINEAGE = "invalid_lineage"
    RESTORE_UNCERTAIN = "restore_uncertain"
    EFFECTS_UNRECONCILED = "effects_unreconciled"
    NEEDS_APPROVAL = "needs_approval"
    CONFIG_UNPINNED = "config_unpinned"
    FALSE_SUCCESS = "false_success"
    RESUME_READY = "resume_ready"
    VERIFIED = "verified"

    @property
    def meaning(self) -> str:
        return {
            ReceiptState.INVALID_LINEAGE: "there is nothing to branch from",
            ReceiptState.RESTORE_UNCERTAIN: "the checkpoint cannot be shown to have come back whole",
            ReceiptState.EFFECTS_UNRECONCILED: "something done since the checkpoint needs a person's word",
            ReceiptState.NEEDS_APPROVAL: "the edit reaches further than its author may go alone",
            ReceiptState.CONFIG_UNPINNED: "the configuration has changed, and nobody has said that this is meant",
            ReceiptState.FALSE_SUCCESS: "the branch ended well without a verification of its own",
            ReceiptState.RESUME_READY: "the first five gates hold, and no repair has been verified",
            ReceiptState.VERIFIED: "all six gates hold: the branch's own repair was measured and kept",
        }[self]


class EffectState(StrEnum):
    REVERTED = "reverted"
    RECONCILED = "reconciled"
    """It remains, and the branch reuses or skips it."""
    PENDING = "pending"
    """The destination gave no evidence."""
    IRREVERSIBLE = "irreversible"

    @property
    def blocks(self) -> bool:
        return self in (EffectState.PENDING, EffectState.IRREVERSIBLE)


class Effect(Value):
    """A write or a message since the fork point, which going back to that checkpoint does not take back."""

    id: str
    kind: Literal["cluster write", "slack message", "webhook notice"]
    state: EffectState
    detail: str
    transaction: str | None = None
    decided_by: str | None = None


class Restoration(Value):
    """Whether one of STATE_KEYS reads back with the fingerprint that it was stored with."""

    fingerprint: str | None = None
    restored: bool = False


class Pin(Value):
    """The expected and the present hash of one of PINS."""

    expected: str | None = None
    """The checkpoint's, unless a person has pinned another."""
    actual: str | None = None
    deliberate: bool = False
    """A person has made it differ from the checkpoint's, by an edit or by pinning."""


class Fidelity(Value):
    """How closely the namespace still matches what the run saw at the fork point."""

    level: Literal["full", "partial", "unknown"] = "unknown"
    detail: str = ""


class Findings(Value):
    """The facts by which a receipt's first five gates are judged."""

    fork_point_exists: bool = False
    keys: dict[str, Restoration] = {}
    effects: list[Effect] = []
    widens: list[Widening] = []
    authorised_by: str | None = None
    pins: dict[str, Pin] = {}
    fidelity: Fidelity = Fidelity()
    hint: HintUse | None = None
