"""Validates a model's answer and turns it into Pawl's own types, or says what is wrong with it."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace

from pawl.actions.action import ActionContext
from pawl.actions.k8s.runbook import Runbook
from pawl.actions.registry import action_for
from pawl.agents.analysers import runbooks
from pawl.agents.context import cause
from pawl.agents.llm.schema import Citation, Order, Remedy, Suspect
from pawl.agents.llm.session import ModelSession, mentions_name
from pawl.domain.conversation import EvidenceItem, EvidenceKind
from pawl.domain.errors import PawlError, RefusedError, UsageError
from pawl.domain.field_paths import holder_of, parse_path
from pawl.domain.objects import Json, Ref
from pawl.domain.plans import ActionCall, Basis, Cause, Plan
from pawl.domain.redaction import MASK, printable, redact_text
from pawl.evidence.container_settings import Setting, addresses_in
from pawl.tools.kube.resources import checked_name, is_namespaced, kind_named

MOST_CONFIDENT = 0.75
"""The cap on a model's confidence, so that it never outranks a mechanism that an analyser has shown."""
TEXT_LENGTH = 300
_HOST = re.compile(
    r"://(?:[^/@\s]{0,200}@)?([\w.-]{1,253})"
    r"|(?<![\w.-])((?:[\w-]{1,63}\.){1,9}[a-z]{2,20}(?=:\d{2,5}\b)|(?:\d{1,3}\.){3}\d{1,3}\b)",
    re.IGNORECASE,
)

Cited = tuple[EvidenceItem, str]
"""A piece of evidence, and the line of it that was quoted."""


class InvalidAnswerError(PawlError):
    """An answer failed validation. The message is sent to the model, which may try again."""


def cited(citations: list[Citation], exhibits: Sequence[EvidenceItem]) -> list[Cited]:
    """The lines that the citations quote. Raises InvalidAnswerError for a quote that was never shown."""
    found = []
    for citation in citations:
        named = [exhibit for exhibit in exhibits if citation.exhibit in (exhibit.id, f"[{exhibit.id}]")]
        lines = [(exhibit, line) for exhibit in named for line in exhibit.lines_quoted(citation.quote)]
        if not lines:
            flaw = f"does not contain {citation.quote[:100]!r}" if named else "was never shown"
            raise InvalidAnswerError(f"the exhibit {citation.exhibit[:100]!r} {flaw}")
        found += lines
    return found


def checked_cause(session: ModelSession, suspect: Suspect, exhibits: Sequence[EvidenceItem]) -> Cause:
    """Validates a model's cause. It may blame anything that the evidence names, even what Pawl cannot change."""
    ref, lines = _ref(session, suspect.target), cited(suspect.evidence, exhibits)
    if ref not in session.context.view.objects and not any(
        mentions_name(f"{e.id} {line}", ref.name) for e, line in lines
    ):
        raise InvalidAnswerError(f"{ref} is named in none of the lines cited for it")
    evidence = [f"{exhibit.id}: {line}" for exhibit, line in lines]
    found = cause(ref, one_line(suspect.summary), min(suspect.confidence, MOST_CONFIDENT), evidence)
    advice = f"the model advises: {one_line(suspect.next_step)}" if suspect.next_step else ""
    return found.model_copy(update={"next_step": advice, "by_model": True, "basis": Basis.MODEL})


def checked_plan(session: ModelSession, remedy: Remedy, exhibits: Sequence[EvidenceItem], treated: Cause) -> Plan:
    """Validates a model's plan. The transaction checks it again, as it does any plan."""
    grounds = [f"{e.id} {line}" for e, line in cited(remedy.evidence, exhibits) if e.nature is not EvidenceKind.HEARSAY]
    calls = [checked_call(session, order) for order in remedy.actions]
    for target in (call.target for call in calls):
        if not any(mentions_name(line, target.name) for line in grounds):
            raise InvalidAnswerError(f"logs and findings alone justify no change: cite a | or ~ line about {target}")
    plan = Plan(
        calls=calls,
        summary=f"{one_line(remedy.summary)} (the model's plan)",
        confidence=treated.confidence,
        causes=[treated.ref],
        by_model=True,
    )
    for earlier, result in session.spent:
        if earlier.digest == plan.digest:
            raise InvalidAnswerError(f"this plan has been tried: {result}")
    return plan


def one_line(text: str) -> str:
    return redact_text(" ".join(text.split())[:TEXT_LENGTH])


def checked_call(session: ModelSession, order: Order) -> ActionCall:
    """Validates one action of a model or an external agent: its parameters, their values and its target's scope."""
    ref, evidence = _ref(session, order.target), session.context.evidence
    try:
        action = action_for(ActionCall(action=order.action, target=ref, params=order.params))
        _check_values(session, ref, action.on(ref).params)
        if isinstance(action, Runbook) and action.on(ref) not in runbooks.calls_that_apply(session.context):
            raise RefusedError(f"the symptom that the runbook {action.name} is for does not show there")
        # Nodes and volumes are collected only when a symptom points at them.
        unseen = not ref.namespace and ref not in evidence.view.objects
        view = evidence.view.including(filter(None, [session.collector.kube.get(ref)] if unseen else []))
        if objection := session.scope.objection_to(ref, view.objects.get(ref)):
            raise RefusedError(objection)
        action.step(ActionContext(replace(evidence, view=view), session.collector.config.timing), ref)
    except (UsageError, RefusedError) as error:
        raise InvalidAnswerError(str(error)) from error
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InvalidAnswerError(f"the params of {order.action} have the wrong shape") from error
    return action.on(ref)


def _check_values(session: ModelSession, target: Ref, params: Json) -> None:
    text, name = json.dumps(params, ensure_ascii=False, allow_nan=False), str(params.get("name") or params.get("key"))
    if MASK in text:
        raise RefusedError(f"a value holds {MASK}, and would overwrite a credential: change only the part at fault")
    if printable(text) != text or "\\u00" in text:
        raise RefusedError("a value holds a control character")
    values = {name: params.get("value")} | {
        holder_of(parse_path(e["path"])): e.get("value") for e in params.get("edits", [])
    }
    bare = [a for key, value in values.items() for a in addresses_in(Setting(target, "", key, str(value), target, key))]
    for host in [*map("".join, _HOST.findall(text)), *(address.host for address in bare)]:
        if not session.scope.knows_host(host):
            raise RefusedError(f"the host {host} is no Service here, and stands in no spec past or present")


def _ref(session: ModelSession, target: str) -> Ref:
    word, _, name = target.partition("/")
    try:
        checked_name(name)
        try:
            kind = kind_named(word)
            namespaced = is_namespaced(kind)
        except UsageError:
            resource = session.collector.kube.discovery.resource(word)
            kind, namespaced = resource.group_kind, resource.namespaced
    except UsageError as error:
        raise InvalidAnswerError(f"give the target as KIND/NAME: {error}") from error
    return Ref.to(kind, session.context.view.namespace if namespaced else "", name)
