"""What a model has been asked and has said, in the course of one run."""

from enum import StrEnum
from typing import Self

from pawl.domain.exhibits import Exhibit
from pawl.domain.objects import Value
from pawl.domain.plans import Cause


class Task(StrEnum):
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


class Exchange(Value):
    """One request to a model and its reply, recorded for people to read."""

    task: Task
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
    exhibits: list[Exhibit] = []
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

    task: Task
    turns: list[Turn]
    tokens: int = 0
    seconds: float = 0

    @property
    def exhibits(self) -> list[Exhibit]:
        return [exhibit for turn in self.turns for exhibit in turn.exhibits]

    def rewriting(self, message: str) -> Self:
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

    def spending(self, prompt_tokens: int, reply_tokens: int) -> Self:
        call = Usage(calls=1, prompt_tokens=prompt_tokens, reply_tokens=reply_tokens)
        return self.model_copy(update={"usage": self.usage + call})

    def failing(self, why: str) -> Self:
        return self.model_copy(update={"conversation": None, "causes": [], "failure": why[:500]})
