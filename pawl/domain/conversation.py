"""A run's conversation with a model: the evidence it was shown, its replies, and the tokens that it used."""

from enum import StrEnum
from typing import Self

from pawl.domain.objects import Value
from pawl.domain.plans import Cause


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
    """One piece of evidence as a model is shown it, with an id for the model to cite."""

    id: str
    nature: EvidenceKind
    source: str
    lines: list[str]
    cut: str = ""
    """What was left out."""

    def __str__(self) -> str:
        heading = f"{self.nature}[{self.id}] from {self.source}" + (f"; {self.cut}" if self.cut else "")
        return "\n".join([heading, *(f"{self.nature} {line}" for line in self.lines or ["(nothing)"])])

    def lines_quoted(self, quote: str) -> list[str]:
        """The lines that a model's quote comes from. Empty unless every line of the quote is found here."""
        pieces = [piece for line in quote.splitlines() if (piece := _single_spaced(line.lstrip("".join(EvidenceKind))))]
        found = [next((line.strip() for line in self.lines if piece in _single_spaced(line)), "") for piece in pieces]
        return found if all(found) and len("".join(pieces)) > 2 else []


def _single_spaced(text: str) -> str:
    return " ".join(text.split())


class ModelTask(StrEnum):
    """Which of the three agents is asking the model."""

    DETECTION = "detection"
    DIAGNOSIS = "diagnosis"
    MITIGATION = "mitigation"


class Usage(Value):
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
    """The last message. Those before it are in earlier exchanges."""
    reply: str = ""
    error: str = ""
    dictated: bool = False
    """True if a person wrote the reply, and no model was asked."""
    prompt_tokens: int = 0
    reply_tokens: int = 0
    seconds: float = 0


class Turn(Value):
    """A model's reply, and what it was sent in return. The first turn holds the opening evidence, and no reply."""

    reply: str = ""
    exhibits: list[EvidenceItem] = []
    objection: str = ""
    rewritten: str | None = None
    """A message that a person substituted for Pawl's. Citations are still checked against the evidence items."""

    @property
    def told(self) -> str:
        """The message that goes to the model for this turn."""
        objection = self.objection and f"That reply was refused: {' '.join(self.objection.split())}"
        return self.rewritten or objection or "\n".join(map(str, self.exhibits))


class Conversation(Value):
    """The turns of one task, with the tokens and time that they have cost."""

    task: ModelTask
    turns: list[Turn]
    tokens: int = 0
    seconds: float = 0

    @property
    def exhibits(self) -> list[EvidenceItem]:
        return [exhibit for turn in self.turns for exhibit in turn.exhibits]

    def with_last_message(self, message: str) -> Self:
        last = self.turns[-1].model_copy(update={"rewritten": message})
        return self.model_copy(update={"turns": [*self.turns[:-1], last]})

    def after(self, turn: Turn, tokens: int, seconds: float) -> Self:
        spent = {"tokens": self.tokens + tokens, "seconds": self.seconds + seconds}
        return self.model_copy(update={"turns": [*self.turns, turn], **spent})


class Advice(Value):
    """All that a run has got from its model so far."""

    conversation: Conversation | None = None
    """The conversation that is under way, if any."""
    causes: list[Cause] = []
    doubt: str = ""
    failure: str = ""
    """Why the model failed. Once it has, the run does not ask it again."""
    usage: Usage = Usage()

    @property
    def notes(self) -> list[str]:
        failed = self.failure and f"the model failed in {self.failure}. Pawl went on with its analysers alone"
        return list(filter(None, [self.doubt, failed]))

    def with_usage(self, prompt_tokens: int, reply_tokens: int) -> Self:
        call = Usage(calls=1, prompt_tokens=prompt_tokens, reply_tokens=reply_tokens)
        return self.model_copy(update={"usage": self.usage + call})

    def with_failure(self, why: str) -> Self:
        return self.model_copy(update={"conversation": None, "causes": [], "failure": why[:500]})
