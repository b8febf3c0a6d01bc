"""Decides when a model is asked, and runs the loop in which it calls tools and answers.

Detection, diagnosis and mitigation differ in prompt, first evidence and answer. They share one loop, with limits on
steps, tokens and time.
"""

import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.resources import files
from string import Template
from typing import Any

from pydantic import ValidationError

from pawl.actions.action import ANY_KIND
from pawl.actions.registry import registry
from pawl.agents.context import CONVINCING, WELL_FOUNDED, WORTH_TRYING
from pawl.agents.forks import masked_hint
from pawl.agents.llm import briefing
from pawl.agents.llm.schema import MAX_LOOKS, Assessment, Look, Move, Remedy, Suspects
from pawl.agents.llm.session import ModelSession
from pawl.agents.llm.tools import look_up
from pawl.agents.llm.validation import InvalidAnswerError, checked_cause, checked_plan, cited, one_line
from pawl.config import ModelConfig, explain
from pawl.domain.conversation import Advice, Conversation, EvidenceItem, EvidenceKind, ModelExchange, ModelTask, Turn
from pawl.domain.errors import ClusterError, ModelError
from pawl.domain.objects import WORKLOAD_KINDS, Json
from pawl.domain.plans import Cause, Plan
from pawl.domain.redaction import printable
from pawl.domain.states import Outcome
from pawl.tools.llm import estimate_tokens

THE_TEAMS_OWN = (*WORKLOAD_KINDS, "ConfigMap", "Pod", "Service")


def wants_review(config: ModelConfig, outcome: Outcome) -> bool:
    """Whether to ask a model if the namespace is healthy. Never if a symptom is measured, which settles that."""
    return outcome is Outcome.UNKNOWN or (outcome is Outcome.HEALTHY and config.consult == "first")


def wants_advice(config: ModelConfig, findings: list[Cause], own: Plan | None) -> bool:
    """Whether to ask a model for a diagnosis. `own` is the analysers' next plan.

    Never if a convincing cause lies in an object that others administer, since that must not be worked around.
    """
    if any(c.confidence >= CONVINCING and not c.repairs and c.kind not in THE_TEAMS_OWN for c in findings):
        return False
    return config.consult == "first" or own is None or own.confidence < WELL_FOUNDED


@dataclass(frozen=True)
class TaskSpec:
    """How a model is used for one task: its reply's schema, its first evidence, and what is done with its answer."""

    move: type[Move[Any]]
    opening: Callable[[ModelSession, Advice], list[EvidenceItem]]
    accept: Callable[[ModelSession, Advice, Any, Sequence[EvidenceItem]], Advice]
    """Validates the answer and adds it to the advice. Raises InvalidAnswerError."""


def prompt(name: str) -> str:
    return files("pawl.agents").joinpath(f"llm/prompts/{name}.md").read_text("utf-8")


def instructions(task: ModelTask, own_prompt: str | None = None) -> str:
    text = "\n".join([prompt("all"), own_prompt or prompt(task)])
    return Template(text).safe_substitute(looks=MAX_LOOKS, actions="\n".join(_actions()))


def _accept_assessment(
    session: ModelSession, advice: Advice, answer: Assessment, shown: Sequence[EvidenceItem]
) -> Advice:
    """Keeps a model's doubt about health as a note. Only a measurement can open or end an incident."""
    if answer.outcome != "unhealthy":
        return advice
    grounds = [line for _, line in cited(answer.evidence, shown)]
    if not grounds:
        raise InvalidAnswerError("cite the evidence of the trouble")
    doubt = f"the model suspects trouble that Pawl cannot measure: {one_line(answer.reason)} ({grounds[0]})"
    return advice.model_copy(update={"doubt": doubt})


def _accept_suspects(session: ModelSession, advice: Advice, answer: Suspects, shown: Sequence[EvidenceItem]) -> Advice:
    causes = [checked_cause(session, suspect, shown) for suspect in answer.causes]
    return advice.model_copy(update={"causes": sorted(causes, key=lambda cause: -cause.confidence)})


def _open_mitigation(session: ModelSession, advice: Advice) -> list[EvidenceItem]:
    causes = [cause for cause in advice.causes if cause.confidence >= WORTH_TRYING][:3]
    lines = [line for cause in causes for line in (f"{cause.ref}: {cause.summary}", *cause.evidence)]
    return [
        *briefing.overview(session),
        *briefing.history(session),
        *briefing.action_inputs(session, causes),
        session.redactor.exhibit("diagnosis", EvidenceKind.HEARSAY, "the step before this one", lines),
        look_up(session, Look(tool="get", target=str(causes[0].ref))),
    ]


def _accept_remedy(session: ModelSession, advice: Advice, answer: Remedy, shown: Sequence[EvidenceItem]) -> Advice:
    first, *others = advice.causes
    if answer.actions:
        treated = first.model_copy(update={"repairs": [checked_plan(session, answer, shown, first)], "next_step": ""})
    else:
        treated = first.model_copy(update={"next_step": f"the model advises: {one_line(answer.summary)}"})
    return advice.model_copy(update={"causes": [treated, *others]})


TASK_SPECS = {
    ModelTask.DETECTION: TaskSpec(Move[Assessment], lambda session, _: briefing.overview(session), _accept_assessment),
    ModelTask.DIAGNOSIS: TaskSpec(
        Move[Suspects],
        lambda session, _: [*briefing.overview(session), *briefing.clues(session), *briefing.history(session)],
        _accept_suspects,
    ),
    ModelTask.MITIGATION: TaskSpec(Move[Remedy], _open_mitigation, _accept_remedy),
}


def _actions() -> list[str]:
    lines = []
    for name, action in registry().items():
        schema = action.model_json_schema()
        params = [
            f"{param}{'' if param in schema.get('required', []) else '?'}{_type_of(shape)}"
            for param, shape in schema["properties"].items()
        ]
        kinds = "a workload" if "DaemonSet" in action.kinds else " or ".join(action.kinds).replace(ANY_KIND, "any kind")
        summary = " ".join((action.__doc__ or "").split()) + ("" if action.reversible else " No undo.")
        lines.append(f"- {name}({', '.join(params)}) on {kinds}: {summary}")
    return lines


def _type_of(shape: Json) -> str:
    """A parameter's type, for the prompt. Empty for a plain string, which most are."""
    options = [each for each in shape.get("anyOf", [shape]) if each.get("type") != "null"]
    types = dict.fromkeys(word for each in options for word in each.get("enum", [each.get("type", "any")]))
    return "" if [*types] == ["string"] else f": {'|'.join(types)}"


MAX_MISTAKES = 3
MAX_REPLY_LENGTH = 40_000
_REPLY_WRAPPING = re.compile(r"\A(?:\s*<think>.*?</think>)?\s*(?:```(?:json)?)?|```\s*\Z", re.DOTALL)


def begin(session: ModelSession, advice: Advice, task: ModelTask) -> Advice:
    """Opens a conversation on a task, with its first evidence."""
    opening = Turn(exhibits=TASK_SPECS[task].opening(session, advice))
    return advice.model_copy(update={"conversation": Conversation(task=task, turns=[opening])})


def step(session: ModelSession, advice: Advice, to_plan: bool) -> Advice:
    """Makes one request to the model, and runs the tools or validates the answer in its reply.

    Another step is due while the result's `conversation` is set. With `to_plan`, a diagnosis leads on to mitigation.
    """
    talk, started_at = advice.conversation, time.monotonic()
    if talk is None:
        return advice
    if session.steering.message is not None:
        talk = talk.with_last_message(session.redactor.scrub(session.steering.message))
    role, reply = TASK_SPECS[talk.task], _exchange(session, talk)
    session.exchanges.append(reply)
    if reply.error:
        return advice.with_failure(f"{talk.task}: {reply.error}")
    advice, text = advice if reply.dictated else advice.with_usage(reply.prompt_tokens, reply.reply_tokens), reply.reply
    try:
        move = role.move.model_validate_json(_REPLY_WRAPPING.sub("", text))
        if move.answer is not None:
            return _concluded(session, role.accept(session, advice, move.answer, talk.exhibits), to_plan)
        turn = _looking(session, talk, move.look or [])
    except (ValidationError, InvalidAnswerError, ClusterError) as error:
        turn = Turn(
            objection=session.redactor.scrub(explain(error) if isinstance(error, ValidationError) else str(error))
        )
    turn = turn.model_copy(update={"reply": text})
    talk = talk.after(turn, reply.prompt_tokens + reply.reply_tokens, time.monotonic() - started_at)
    if sum(bool(each.objection) for each in talk.turns) >= MAX_MISTAKES:
        return advice.with_failure(
            f"{talk.task}: {MAX_MISTAKES} of its replies were unusable, the last as {turn.objection}"
        )
    return advice.model_copy(update={"conversation": talk})


def consult(session: ModelSession, task: ModelTask, to_plan: bool = False) -> Advice:
    """Runs a whole conversation, for a caller that keeps no checkpoints."""
    advice = begin(session, Advice(), task)
    while advice.conversation:
        advice = step(session, advice, to_plan)
    return advice


def _concluded(session: ModelSession, advice: Advice, to_plan: bool) -> Advice:
    diagnosed = advice.conversation and advice.conversation.task is ModelTask.DIAGNOSIS
    if to_plan and diagnosed and any(cause.confidence >= WORTH_TRYING for cause in advice.causes):
        return begin(session, advice, ModelTask.MITIGATION)
    return advice.model_copy(update={"conversation": None})


def _looking(session: ModelSession, talk: Conversation, looks: list[Look]) -> Turn:
    exhibits = [look_up(session, look) for look in dict.fromkeys(looks)]
    if new := [exhibit for exhibit in exhibits if exhibit.id not in [shown.id for shown in talk.exhibits]]:
        return Turn(exhibits=new)
    raise InvalidAnswerError("it has neither an answer nor a look that is new")


def _exchange(session: ModelSession, talk: Conversation) -> ModelExchange:
    config, dictated, started_at = session.model.config, session.steering.reply, time.monotonic()
    exchange = ModelExchange(task=talk.task, model=config.name, sent=talk.turns[-1].told)
    if dictated is not None:
        return exchange.model_copy(update={"reply": dictated, "dictated": True})
    try:
        schema = TASK_SPECS[talk.task].move.model_json_schema()
        reply = session.model.ask(_messages(session, talk), schema, config.time_limit - talk.seconds)
    except ModelError as error:
        return exchange.model_copy(update={"error": str(error), "seconds": time.monotonic() - started_at})
    spent = {"prompt_tokens": reply.prompt_tokens, "reply_tokens": reply.reply_tokens}
    text = printable(reply.text[:MAX_REPLY_LENGTH])
    return exchange.model_copy(update={"reply": text, "seconds": time.monotonic() - started_at, **spent})


def _system_message(session: ModelSession, task: ModelTask) -> str:
    steering = session.steering
    words = {
        "The person on call adds": steering.hint,
        "The person on call says that the cause is": steering.cause,
        "Blame and change nothing but": ", ".join(map(str, steering.only or [])),
    }
    added = [session.redactor.scrub(masked_hint(f"{opening}: {said}")) for opening, said in words.items() if said]
    return "\n".join([instructions(task, (steering.prompts or {}).get(task)), *added])


def _messages(session: ModelSession, talk: Conversation) -> list[tuple[str, str]]:
    """The conversation as chat messages. Raises ModelError if the budget does not allow for sending them."""
    config, messages = session.model.config, [("system", _system_message(session, talk.task))]
    for turn in talk.turns:
        messages += [("assistant", turn.reply)] if turn is not talk.turns[0] else []
        messages += [("user", turn.told)]
    cost, steps_left = estimate_tokens(*(text for _, text in messages)), config.max_steps - len(talk.turns)
    limits = {
        f"{config.max_steps} steps": steps_left < 0,
        f"{config.max_tokens:,} tokens": talk.tokens + cost > config.max_tokens,
        f"{config.time_limit:g} s": talk.seconds >= config.time_limit,
    }
    if reached := [limit for limit, is_reached in limits.items() if is_reached]:
        raise ModelError(f"it gave no answer within its limit of {reached[0]}")
    if not steps_left or talk.tokens + 2.5 * cost > config.max_tokens:
        messages[-1] = ("user", f"{messages[-1][1]}\nThis is your last step. Answer now.")
    return messages
