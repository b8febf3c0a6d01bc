"""An incident's conversation with a model: the evidence it was shown, its replies, and what it concluded."""

from enum import StrEnum
from typing import Any, Self

from pawl.domain.objects import Json, Ref, Value
from pawl.domain.plans import Cause, DryRun, ModelCheck


class EvidenceKind(StrEnum):
    """How far a piece of evidence can be trusted.

    Each value is the prefix of every line shown, so that no text from the cluster can pass for an instruction.
    """

    RECORD = "|"
    """What was declared or changed. It stays the same while the fault does."""
    STATE = "~"
    """What Kubernetes or Prometheus observes at this moment."""
    HEARSAY = ">"
    """What a program logged, or what was inferred from that. Anyone who can reach the program may have written it."""


class EvidenceItem(Value):
    """One piece of evidence as a model is shown it."""

    id: str
    nature: EvidenceKind
    source: str = ""
    lines: list[str]
    cut: str = ""
    """What was left out."""

    def __str__(self) -> str:
        heading = " ".join(
            filter(None, [f"{self.nature}[{self.id}]", "; ".join(filter(None, [self.source, self.cut]))])
        )
        return "\n".join([heading, *(f"{self.nature} {line}" for line in self.lines or ["(nothing)"])])


class ModelTask(StrEnum):
    """The parts of a model's instructions, each of which a fork can replace."""

    DETECTION = "detection"
    DIAGNOSIS = "diagnosis"
    MITIGATION = "mitigation"


class Usage(Value):
    """Requests, and their tokens. What a later request sends again is counted only once."""

    calls: int = 0
    prompt_tokens: int = 0
    reply_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(**{name: count + getattr(other, name) for name, count in self})


class ModelExchange(Value):
    """One request to a model and its reply, recorded for people to read."""

    task: ModelTask
    model: str
    sent: str
    """What was new in the request. The rest is in earlier exchanges."""
    reply: str = ""
    error: str = ""
    dictated: bool = False
    """True if a person wrote the reply, and no model was asked."""
    prompt_tokens: int = 0
    reply_tokens: int = 0
    seconds: float = 0


class Turn(Value):
    """A model's reply, and what it was sent in return. A turn that opens with evidence has no reply."""

    reply: str = ""
    message: Json | None = None
    """The reply as the endpoint wants it back. Checkpoints of 0.1.0 have only `reply`."""
    results: list[str] = []
    """The answer to each tool call in `message`."""
    exhibits: list[EvidenceItem] = []
    objection: str = ""
    """Why the reply was of no use."""
    rewritten: str | None = None
    """A message that a person substituted for Pawl's. Citations are still checked against the evidence items."""

    @property
    def told(self) -> str:
        """All that goes to the model for this turn."""
        return self.rewritten or "\n".join(self.results) or self.objection or "\n".join(map(str, self.exhibits))


class Conversation(Value):
    """The turns of one incident, with their size and the time that they have cost."""

    task: ModelTask
    """`detection` if it began with no measured symptom."""
    turns: list[Turn]
    tokens: int = 0
    """The size of the conversation, up to and including the last reply."""
    seconds: float = 0
    needs_news: bool = False
    """True once the model has concluded or was interrupted. It goes on only with fresh evidence."""
    forgotten: int = 0
    """The number of early turns whose tool results are no longer sent, because the model's context was full."""

    @property
    def exhibits(self) -> list[EvidenceItem]:
        return [exhibit for turn in self.turns for exhibit in turn.exhibits]

    @property
    def steps(self) -> int:
        return sum(bool(turn.message or turn.reply) for turn in self.turns)

    def then(self, *turns: Turn, **changes: Any) -> Self:
        return self.model_copy(update={"turns": [*self.turns, *turns], **changes})

    def with_last_message(self, message: str) -> Self:
        last = self.turns[-1].model_copy(update={"rewritten": message})
        return self.model_copy(update={"turns": [*self.turns[:-1], last]})


class Decision(StrEnum):
    REPAIR = "repair"
    HAND_OVER = "hand_over"
    DO_NOTHING = "do_nothing"


class Advice(Value):
    """All that a run has got from its model so far."""

    conversation: Conversation | None = None
    causes: list[Cause] = []
    """If the decision is to repair, the first cause holds the plan."""
    decision: Decision | None = None
    """Once the model has decided, the analysers' plans are not tried."""
    summary: str = ""
    """The model's own words on its decision, or its answer to a question."""
    citations: list[str] = []
    """The lines of evidence behind an answer."""
    change: DryRun | None = None
    """The diff of the actions that came with the decision."""
    checks: list[ModelCheck] = []
    """The requests that have measured its plans. Each is a symptom of the run for as long as it fails."""
    ruled_out: list[Ref] = []
    """The objects on which the analysers' plans are not tried, even if the model fails later."""
    against_a_repair: str = ""
    """The model's reason not to repair, from a conclusion that Pawl refused. It stands if the model then fails."""
    unseen: list[EvidenceItem] = []
    """Evidence from the time when the last attempt was in place, which the model has not been shown yet."""
    doubt: str = ""
    """What the model suspects in a namespace that has no measured symptom."""
    failure: str = ""
    """Why the model failed. Once it has, the run does not ask it again."""
    usage: Usage = Usage()

    @property
    def is_thinking(self) -> bool:
        """Whether the model is to be sent another request."""
        return bool(self.conversation and not self.conversation.needs_news and not self.failure)

    @property
    def has_concluded(self) -> bool:
        return bool(self.decision or self.summary)

    @property
    def handed_over(self) -> DryRun | None:
        """The change that the model leaves to a person."""
        return self.change if self.decision is Decision.HAND_OVER else None

    @property
    def why_no_repair(self) -> str:
        """Empty unless the model has decided against a repair by Pawl."""
        openings = {Decision.HAND_OVER: "the model advises", Decision.DO_NOTHING: "the model advises doing nothing"}
        if self.decision is None:
            return self.against_a_repair and f"the model advised against a repair: {self.against_a_repair}"
        return f"{openings[self.decision]}: {self.summary}" if self.decision in openings else ""

    @property
    def notes(self) -> list[str]:
        ruled_out = ", ".join(map(str, self.ruled_out))
        fallback = "" if self.against_a_repair else ". Pawl went on with its analysers alone"
        notes = [
            self.doubt,
            ruled_out and f"the model ruled out the analysers' repairs of {ruled_out}",
            self.failure and f"the model failed: {self.failure}{fallback}",
        ]
        return list(filter(None, notes))

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    def undecided(self) -> Self:
        """A copy without the last decision, whose conversation waits for fresh evidence."""
        talk = self.conversation and self.conversation.then(needs_news=True)
        causes = [cause.model_copy(update={"repairs": []}) for cause in self.causes]
        return self.but(conversation=talk, causes=causes, decision=None, summary="", change=None)
