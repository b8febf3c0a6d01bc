"""The one loop in which a model looks and answers, within limits on steps, tokens and time."""

import re
import time

from pydantic import ValidationError

from pawl.agents.case import WORTH_TRYING
from pawl.agents.hints import masked
from pawl.agents.model.answers import Look
from pawl.agents.model.checks import FaultyAnswerError
from pawl.agents.model.lookups import look_up
from pawl.agents.model.roles import ROLES, instructions
from pawl.agents.model.sitting import Sitting
from pawl.config import explain
from pawl.domain.advice import Advice, Conversation, Exchange, Task, Turn
from pawl.domain.errors import ClusterError, ModelError
from pawl.domain.redaction import printable
from pawl.tools.model import tokens_in

MAX_MISTAKES = 3
MAX_REPLY_LENGTH = 40_000
_WRAPPING = re.compile(r"\A(?:\s*<think>.*?</think>)?\s*(?:```(?:json)?)?|```\s*\Z", re.DOTALL)


def begin(sitting: Sitting, advice: Advice, task: Task) -> Advice:
    """Opens a conversation on a task, with its first evidence."""
    opening = Turn(exhibits=ROLES[task].opening(sitting, advice))
    return advice.model_copy(update={"conversation": Conversation(task=task, turns=[opening])})


def step(sitting: Sitting, advice: Advice, to_plan: bool) -> Advice:
    """Makes one request to the model, and runs the tools or validates the answer in its reply.

    Another step is due while the result's `conversation` is set. With `to_plan`, a diagnosis leads on to mitigation.
    """
    talk, started_at = advice.conversation, time.monotonic()
    if talk is None:
        return advice
    if sitting.steering.message is not None:
        talk = talk.rewriting(sitting.clerk.scrub(sitting.steering.message))
    role, reply = ROLES[talk.task], _exchange(sitting, talk)
    sitting.exchanges.append(reply)
    if reply.error:
        return advice.failing(f"{talk.task}: {reply.error}")
    advice, text = advice if reply.dictated else advice.spending(reply.prompt_tokens, reply.reply_tokens), reply.reply
    try:
        move = role.move.model_validate_json(_WRAPPING.sub("", text))
        if move.answer is not None:
            return _concluded(sitting, role.accept(sitting, advice, move.answer, talk.exhibits), to_plan)
        turn = _looking(sitting, talk, move.look or [])
    except (ValidationError, FaultyAnswerError, ClusterError) as error:
        turn = Turn(objection=sitting.clerk.scrub(explain(error) if isinstance(error, ValidationError) else str(error)))
    turn = turn.model_copy(update={"reply": text})
    talk = talk.after(turn, reply.prompt_tokens + reply.reply_tokens, time.monotonic() - started_at)
    if sum(bool(each.objection) for each in talk.turns) >= MAX_MISTAKES:
        return advice.failing(f"{talk.task}: {MAX_MISTAKES} of its replies were unusable, the last as {turn.objection}")
    return advice.model_copy(update={"conversation": talk})


def consult(sitting: Sitting, task: Task, to_plan: bool = False) -> Advice:
    """Runs a whole conversation, for a caller that keeps no checkpoints."""
    advice = begin(sitting, Advice(), task)
    while advice.conversation:
        advice = step(sitting, advice, to_plan)
    return advice


def _concluded(sitting: Sitting, advice: Advice, to_plan: bool) -> Advice:
    diagnosed = advice.conversation and advice.conversation.task is Task.DIAGNOSIS
    if to_plan and diagnosed and any(cause.confidence >= WORTH_TRYING for cause in advice.causes):
        return begin(sitting, advice, Task.MITIGATION)
    return advice.model_copy(update={"conversation": None})


def _looking(sitting: Sitting, talk: Conversation, looks: list[Look]) -> Turn:
    exhibits = [look_up(sitting, look) for look in dict.fromkeys(looks)]
    if new := [exhibit for exhibit in exhibits if exhibit.id not in [shown.id for shown in talk.exhibits]]:
        return Turn(exhibits=new)
    raise FaultyAnswerError("it has neither an answer nor a look that is new")


def _exchange(sitting: Sitting, talk: Conversation) -> Exchange:
    config, dictated, started_at = sitting.model.config, sitting.steering.reply, time.monotonic()
    exchange = Exchange(task=talk.task, model=config.name, sent=talk.turns[-1].told)
    if dictated is not None:
        return exchange.model_copy(update={"reply": dictated, "dictated": True})
    try:
        schema = ROLES[talk.task].move.model_json_schema()
        reply = sitting.model.ask(_messages(sitting, talk), schema, config.time_limit - talk.seconds)
    except ModelError as error:
        return exchange.model_copy(update={"error": str(error), "seconds": time.monotonic() - started_at})
    spent = {"prompt_tokens": reply.prompt_tokens, "reply_tokens": reply.reply_tokens}
    text = printable(reply.text[:MAX_REPLY_LENGTH])
    return exchange.model_copy(update={"reply": text, "seconds": time.monotonic() - started_at, **spent})


def _system_message(sitting: Sitting, task: Task) -> str:
    steering = sitting.steering
    words = {
        "The person on call adds": steering.hint,
        "The person on call says that the cause is": steering.cause,
        "Blame and change nothing but": ", ".join(map(str, steering.only or [])),
    }
    added = [sitting.clerk.scrub(masked(f"{opening}: {said}")) for opening, said in words.items() if said]
    return "\n".join([instructions(task, (steering.prompts or {}).get(task)), *added])


def _messages(sitting: Sitting, talk: Conversation) -> list[tuple[str, str]]:
    """The conversation as chat messages. Raises ModelError if the budget does not allow for sending them."""
    config, messages = sitting.model.config, [("system", _system_message(sitting, talk.task))]
    for turn in talk.turns:
        messages += [("assistant", turn.reply)] if turn is not talk.turns[0] else []
        messages += [("user", turn.told)]
    cost, steps_left = tokens_in(*(text for _, text in messages)), config.max_steps - len(talk.turns)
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
