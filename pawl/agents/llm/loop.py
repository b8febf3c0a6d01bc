"""The loop in which a model calls tools until it concludes. An incident has one conversation, over all its attempts.

It is bounded by the number of replies, by its size and by the time that it has taken.
"""

import json
import time
from collections.abc import Iterator
from importlib.resources import files
from string import Template

from pydantic import TypeAdapter, ValidationError

from pawl.agents.forks import masked_hint
from pawl.agents.llm import briefing, conclusions
from pawl.agents.llm.schema import Answer, Arguments, Finish, TryOut, WrittenCall
from pawl.agents.llm.session import ModelSession
from pawl.agents.llm.tools import LOOKS, Look, Promql, Request
from pawl.config import ModelConfig, explain
from pawl.domain.conversation import (
    Advice,
    Conversation,
    EvidenceItem,
    EvidenceKind,
    ModelExchange,
    ModelTask,
    Turn,
)
from pawl.domain.errors import (
    ClusterError,
    ContextTooSmallError,
    ModelError,
    RefusedError,
    TelemetryError,
    UsageError,
)
from pawl.domain.objects import Json
from pawl.tools import llm
from pawl.tools.llm import ChatModel, ModelReply, Tool, ToolCall, estimate_tokens

TOOLS: dict[str, type[Arguments]] = {
    **{look.name: look for look in LOOKS},
    "dry_run": TryOut,
    "finish": Finish,
    "answer": Answer,
}
MAX_CALLS = 10
MAX_MISTAKES = 3
"""How many useless replies in a row end the conversation."""
NEARLY_FULL = 0.8
LEFT_OUT = "(left out)"


def prompt(name: str) -> str:
    return files("pawl.agents").joinpath(f"llm/prompts/{name}.md").read_text("utf-8")


def consult(model: ChatModel, session: ModelSession, earlier: Advice | None = None) -> Advice:
    """Runs a conversation to its conclusion, for a caller that keeps no checkpoints."""
    advice = step(model, session, earlier or Advice())
    while advice.is_thinking:
        advice = step(model, session, advice)
    return advice


def step(model: ChatModel, session: ModelSession, advice: Advice) -> Advice:
    """Makes one request, and runs the tools that its reply calls. Another is due while the result `is_thinking`."""
    started_at, talk = time.monotonic(), _with_evidence(session, advice)
    if session.steering.message is not None:
        talk = talk.with_last_message(session.redactor.scrub(session.steering.message))
    advice = advice.undecided().but(conversation=talk, unseen=[])
    try:
        reply = _ask(model, session, talk)
    except ModelError as error:
        if isinstance(error, ContextTooSmallError) and any(t.results for t in talk.turns[talk.forgotten : -1]):
            return advice.but(conversation=talk.then(forgotten=len(talk.turns) - 1, tokens=0))
        return advice.but(failure=str(error)[:500])
    if session.steering.reply is None:
        advice = advice.but(usage=advice.usage + reply.usage_after(talk.tokens))
        talk = talk.then(tokens=reply.conversation_tokens)
    advice, turn = _answer_calls(session, advice, talk, reply)
    seconds = talk.seconds + time.monotonic() - started_at
    advice = advice.but(conversation=(talk := talk.then(turn, seconds=seconds, needs_news=advice.has_concluded)))
    if all(each.objection for each in talk.turns[-MAX_MISTAKES:]):
        return advice.but(failure=f"{MAX_MISTAKES} of its replies in a row were unusable: {turn.objection[:300]}")
    return advice


def _with_evidence(session: ModelSession, advice: Advice) -> Conversation:
    talk = advice.conversation
    if talk is None:
        task = ModelTask.DIAGNOSIS if session.context.symptoms else ModelTask.DETECTION
        opening = [*(session.record or briefing.brief(session)), *advice.unseen]
        return Conversation(task=task, turns=[Turn(exhibits=opening)])
    if not talk.needs_news:
        return talk
    return talk.then(Turn(exhibits=[*briefing.news(session, talk.exhibits), *advice.unseen]), needs_news=False)


def _offered(session: ModelSession) -> dict[str, type[Arguments]]:
    is_left_out = {
        Promql: session.collector.telemetry is None,
        Request: bool(session.record),
        TryOut: session.dry_run is None,
        Finish: bool(session.record),
        Answer: not session.record,
    }
    return {name: tool for name, tool in TOOLS.items() if not is_left_out.get(tool)}


def _answer_calls(session: ModelSession, advice: Advice, talk: Conversation, reply: ModelReply) -> tuple[Advice, Turn]:
    offered, results, exhibits = _offered(session), list[str](), list[EvidenceItem]()
    remembered = [exhibit for turn in talk.turns[talk.forgotten :] for exhibit in turn.exhibits]
    mistakes = [] if reply.tool_calls else [f"Call a tool. To conclude, call `{list(offered)[-1]}`."]
    for place, call in enumerate(reply.tool_calls):
        if place >= MAX_CALLS or advice.has_concluded:
            results.append(f"Not run: a reply may have {MAX_CALLS} calls, and none after its conclusion.")
            continue
        arguments = None
        try:
            arguments = _arguments(offered, call)
            if isinstance(arguments, Finish):
                advice = conclusions.with_objections(session, advice, arguments)
                advice = conclusions.with_diagnosis(session, advice, arguments, [*talk.exhibits, *exhibits])
            advice, found = _run(session, advice, arguments, [*talk.exhibits, *exhibits])
        except (ClusterError, RefusedError, TelemetryError, UsageError) as error:
            # The message may quote the cluster or the model itself, so it is no more than hearsay.
            title = "refused" if isinstance(error, RefusedError) else "failed"
            results.append(str(session.redactor.exhibit(f"{call.name} {title}", EvidenceKind.HEARSAY, [error])))
            mistakes += [] if arguments else [session.redactor.scrub(str(error))]
        else:
            results.append("Accepted." if found is None else "As before." if found in remembered else str(found))
            exhibits += filter(None, [found])
    text, last = _as_text(reply), talk.turns[-1]
    objection = mistakes[-1] if len(mistakes) >= len(reply.tool_calls) else ""
    if not (objection or advice.has_concluded) and text == last.reply:
        objection = "it only repeated its last reply"
    return advice, Turn(reply=text, message=reply.message, results=results, exhibits=exhibits, objection=objection)


def _arguments(offered: dict[str, type[Arguments]], call: ToolCall) -> Arguments:
    if call.name not in offered:
        raise UsageError(f"there is no such tool. There are: {', '.join(offered)}")
    try:
        return offered[call.name].model_validate_json(call.arguments or "{}")
    except ValidationError as error:
        raise UsageError(explain(error)) from error


def _run(
    session: ModelSession, advice: Advice, arguments: Arguments, shown: list[EvidenceItem]
) -> tuple[Advice, EvidenceItem | None]:
    match arguments:
        case Look():
            return advice, arguments.exhibit(session)
        case TryOut():
            return advice, conclusions.tried_out(session, arguments.actions)
        case Finish():
            return conclusions.with_decision(session, advice, arguments), None
        case Answer():
            return conclusions.with_answer(session, advice, arguments, shown), None
    raise TypeError(type(arguments))


def _ask(model: ChatModel, session: ModelSession, talk: Conversation) -> ModelReply:
    """The model's next reply, or the one that a fork dictates. Either is recorded, as is a failure."""
    config, dictated, started_at = model.config, session.steering.reply, time.monotonic()
    ended: Json = {"dictated": dictated is not None}
    try:
        if dictated is None:
            tools = [_described(name, tool) for name, tool in _offered(session).items()]
            reply = model.complete(_messages(config, session, talk), tools, config.time_limit - talk.seconds)
        else:
            reply = _from_text(dictated, talk.steps)
        ended |= {"reply": _as_text(reply), "prompt_tokens": reply.prompt_tokens, "reply_tokens": reply.reply_tokens}
        return reply
    except ModelError as error:
        ended["error"] = str(error)
        raise
    finally:
        ended["seconds"] = time.monotonic() - started_at
        session.exchanges.append(ModelExchange(task=talk.task, model=config.name, sent=talk.turns[-1].told, **ended))


def _described(name: str, tool: type[Arguments]) -> Tool:
    schema = tool.model_json_schema()
    return Tool(name, schema.pop("description"), schema)


def _as_text(reply: ModelReply) -> str:
    """A reply as people read it, and as they write one in a fork."""
    calls = [f'{{"name": {json.dumps(call.name)}, "arguments": {call.arguments or "{}"}}}' for call in reply.tool_calls]
    return f"[{', '.join(calls)}]" if calls else reply.text


def _from_text(text: str, number: int) -> ModelReply:
    try:
        written = TypeAdapter(list[WrittenCall]).validate_json(text)
    except ValidationError:
        return ModelReply(llm.assistant_message(text), 0, 0)
    calls = [ToolCall(f"fork{number:02}{n:03}", c.name, json.dumps(c.arguments)) for n, c in enumerate(written)]
    return ModelReply(llm.assistant_message("", calls), 0, 0)


def _instructions(config: ModelConfig, session: ModelSession, talk: Conversation) -> str:
    steering = session.steering
    tasks = [task for task in ModelTask if task is not ModelTask.DETECTION or talk.task is task]
    parts = [prompt("all"), *((steering.prompts or {}).get(task) or prompt(task) for task in tasks)]
    text = Template(prompt("question") if session.record else "\n".join(parts)).safe_substitute(steps=config.max_steps)
    words = {
        "The person on call asks": session.ask,
        "The person on call adds": steering.hint,
        "The person on call says that the cause is": steering.cause,
        "Blame and change nothing but": ", ".join(map(str, steering.only or [])),
    }
    added = [session.redactor.scrub(masked_hint(f"{opening}: {said}")) for opening, said in words.items() if said]
    return "\n".join([text, *added])


def _messages(config: ModelConfig, session: ModelSession, talk: Conversation) -> list[Json]:
    """The conversation as chat messages. Raises ModelError if it has reached a limit."""
    messages = [llm.system_message(_instructions(config, session, talk))]
    for place, turn in enumerate(talk.turns):
        messages += _messages_of(turn, is_forgotten=place < talk.forgotten)
    size = talk.tokens + estimate_tokens(talk.turns[-1].told) if talk.tokens else estimate_tokens(json.dumps(messages))
    used = {
        f"{config.max_steps} steps": (talk.steps >= config.max_steps, talk.steps + 1 >= config.max_steps),
        f"{config.max_tokens:,} tokens": (size > config.max_tokens, size > NEARLY_FULL * config.max_tokens),
        f"{config.time_limit:g} s": (talk.seconds >= config.time_limit, talk.seconds > NEARLY_FULL * config.time_limit),
    }
    if reached := [limit for limit, (is_reached, _) in used.items() if is_reached]:
        raise ModelError(f"it reached its limit of {reached[0]}")
    if any(is_near for _, is_near in used.values()):
        messages[-1] = {**messages[-1], "content": f"{messages[-1]['content']}\nThis is your last step. Conclude now."}
    return messages


def _messages_of(turn: Turn, is_forgotten: bool) -> Iterator[Json]:
    message = turn.message or (llm.assistant_message(turn.reply) if turn.reply else None)
    if message:
        yield message
        for call, result in zip(llm.tool_calls_of(message), turn.results, strict=True):
            yield llm.tool_message(call.id, LEFT_OUT if is_forgotten or turn.rewritten else result)
    if turn.rewritten or not turn.results:
        yield llm.user_message(turn.told)
