"""The three agents that a model can stand behind. They differ in prompt, brief and answer, and share one loop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.resources import files
from string import Template
from typing import Any

from pawl.actions.registry import registry
from pawl.agents.case import WORTH_TRYING
from pawl.agents.model import brief
from pawl.agents.model.answers import MAX_LOOKS, Assessment, Look, Move, Remedy, Suspects
from pawl.agents.model.checks import FaultyAnswerError, checked_cause, checked_plan, cited, one_line
from pawl.agents.model.lookups import look_up
from pawl.agents.model.sitting import Sitting
from pawl.domain.advice import Advice, Task
from pawl.domain.exhibits import Exhibit, Nature
from pawl.domain.objects import Json


@dataclass(frozen=True)
class Role:
    """How a model is used for one task: its reply's schema, its first evidence, and what is done with its answer."""

    move: type[Move[Any]]
    opening: Callable[[Sitting, Advice], list[Exhibit]]
    accept: Callable[[Sitting, Advice, Any, Sequence[Exhibit]], Advice]
    """Validates the answer and adds it to the advice. Raises FaultyAnswerError."""


def prompt(name: str) -> str:
    return files("pawl.agents").joinpath(f"llm/prompts/{name}.md").read_text("utf-8")


def instructions(task: Task, own_prompt: str | None = None) -> str:
    text = "\n".join([prompt("all"), own_prompt or prompt(task)])
    return Template(text).safe_substitute(looks=MAX_LOOKS, actions="\n".join(_actions()))


def _accept_assessment(sitting: Sitting, advice: Advice, answer: Assessment, shown: Sequence[Exhibit]) -> Advice:
    """Keeps a model's doubt about health as a note. Only a measurement can open or end an incident."""
    if answer.outcome != "unhealthy":
        return advice
    grounds = [line for _, line in cited(answer.evidence, shown)]
    if not grounds:
        raise FaultyAnswerError("cite the evidence of the trouble")
    doubt = f"the model suspects trouble that Pawl cannot measure: {one_line(answer.reason)} ({grounds[0]})"
    return advice.model_copy(update={"doubt": doubt})


def _accept_suspects(sitting: Sitting, advice: Advice, answer: Suspects, shown: Sequence[Exhibit]) -> Advice:
    causes = [checked_cause(sitting, suspect, shown) for suspect in answer.causes]
    return advice.model_copy(update={"causes": sorted(causes, key=lambda cause: -cause.confidence)})


def _open_mitigation(sitting: Sitting, advice: Advice) -> list[Exhibit]:
    causes = [cause for cause in advice.causes if cause.confidence >= WORTH_TRYING][:3]
    lines = [line for cause in causes for line in (f"{cause.ref}: {cause.summary}", *cause.evidence)]
    return [
        *brief.overview(sitting),
        *brief.history(sitting),
        *brief.means(sitting, causes),
        sitting.clerk.exhibit("diagnosis", Nature.HEARSAY, "the step before this one", lines),
        look_up(sitting, Look(tool="get", target=str(causes[0].ref))),
    ]


def _accept_remedy(sitting: Sitting, advice: Advice, answer: Remedy, shown: Sequence[Exhibit]) -> Advice:
    first, *others = advice.causes
    if answer.actions:
        treated = first.model_copy(update={"repairs": [checked_plan(sitting, answer, shown, first)], "next_step": ""})
    else:
        treated = first.model_copy(update={"next_step": f"the model advises: {one_line(answer.summary)}"})
    return advice.model_copy(update={"causes": [treated, *others]})


ROLES = {
    Task.DETECTION: Role(Move[Assessment], lambda sitting, _: brief.overview(sitting), _accept_assessment),
    Task.DIAGNOSIS: Role(
        Move[Suspects],
        lambda sitting, _: [*brief.overview(sitting), *brief.clues(sitting), *brief.history(sitting)],
        _accept_suspects,
    ),
    Task.MITIGATION: Role(Move[Remedy], _open_mitigation, _accept_remedy),
}


def _actions() -> list[str]:
    lines = []
    for name, action in registry().items():
        schema = action.model_json_schema()
        params = [
            f"{param}{'' if param in schema.get('required', []) else '?'}{_type_of(shape)}"
            for param, shape in schema["properties"].items()
        ]
        kinds = "a workload" if "DaemonSet" in action.kinds else " or ".join(action.kinds)
        summary = " ".join((action.__doc__ or "").split()) + ("" if action.reversible else " No undo.")
        lines.append(f"- {name}({', '.join(params)}) on {kinds}: {summary}")
    return lines


def _type_of(shape: Json) -> str:
    """A parameter's type, for the prompt. Empty for a plain string, which most are."""
    options = [each for each in shape.get("anyOf", [shape]) if each.get("type") != "null"]
    types = dict.fromkeys(word for each in options for word in each.get("enum", [each.get("type", "any")]))
    return "" if [*types] == ["string"] else f": {'|'.join(types)}"
