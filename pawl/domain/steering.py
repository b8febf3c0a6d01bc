"""What a person changes in a fork."""

from typing import Self

from pawl.domain.advice import Task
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
    prompts: dict[Task, str] | None = None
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
