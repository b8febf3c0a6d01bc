"""What is stored of a fork: its edit, and the findings on its receipt. The logic is in pawl.service.forks.

A receipt holds ids, hashes and Pawl's own words: never a prompt, an argument or a secret.
"""

from enum import StrEnum
from typing import Literal, Self

from pawl.domain.conversation import ModelTask
from pawl.domain.objects import Ref, Value
from pawl.domain.plans import Plan


class Steering(Value):
    """What a person changes in a fork. A field that is None is left as it was."""

    hint: str | None = None
    only: list[Ref] | None = None
    """The only objects that may be blamed or changed. Empty for no limit."""
    cause: Ref | None = None
    plan: Plan | None = None
    message: str | None = None
    """Sent in place of the next message to the model."""
    reply: str | None = None
    """Taken as the model's next reply, and checked like one."""
    model: str | None = None
    prompts: dict[ModelTask, str] | None = None
    max_attempts: int | None = None

    @property
    def classes(self) -> list[str]:
        """The names of the fields that are set."""
        return [name for name, value in self if value is not None]

    @property
    def bears_on_the_diagnosis(self) -> bool:
        return bool({"hint", "only", "cause", "plan"} & set(self.classes))

    @property
    def rewrites_a_message(self) -> bool:
        return self.message is not None or self.reply is not None

    @property
    def needs_a_model(self) -> bool:
        return self.rewrites_a_message or self.model is not None or self.prompts is not None

    def after(self, edit: "Steering") -> Self:
        """A copy in which the fields that `edit` sets replace these."""
        return self.model_copy(update={name: getattr(edit, name) for name in edit.classes})

    def without_messages(self) -> Self:
        return self.model_copy(update={"message": None, "reply": None})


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
            ReceiptState.INVALID_LINEAGE: "this branch cannot run: the checkpoint to start from does not exist",
            ReceiptState.RESTORE_UNCERTAIN: "this branch cannot run: its checkpoint did not load as it was saved",
            ReceiptState.EFFECTS_UNRECONCILED: "this branch cannot run until you check what Pawl wrote or sent earlier",
            ReceiptState.NEEDS_APPROVAL: "this branch cannot run until an approver authorises it",
            ReceiptState.CONFIG_UNPINNED: "this branch is blocked: the configuration has changed since its checkpoint",
            ReceiptState.FALSE_SUCCESS: "the symptoms are gone, but this branch did not repair them",
            ReceiptState.RESUME_READY: "nothing blocks this branch, and no repair of its own has been verified",
            ReceiptState.VERIFIED: "this branch's own repair was measured to help, and was kept",
        }[self]


class EffectState(StrEnum):
    REVERTED = "reverted"
    RECONCILED = "reconciled"
    """It remains, and the branch reuses or skips it."""
    PENDING = "pending"
    """Pawl could not confirm whether it is in place."""
    IRREVERSIBLE = "irreversible"

    @property
    def blocks(self) -> bool:
        return self in (EffectState.PENDING, EffectState.IRREVERSIBLE)


class SideEffect(Value):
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


class GateFindings(Value):
    """The facts by which a receipt's first five gates are judged."""

    fork_point_exists: bool = False
    keys: dict[str, Restoration] = {}
    effects: list[SideEffect] = []
    widens: list[Widening] = []
    authorised_by: str | None = None
    pins: dict[str, Pin] = {}
    fidelity: Fidelity = Fidelity()
    hint: HintUse | None = None
