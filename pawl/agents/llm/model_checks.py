"""Decides whether the request that a model names may measure its repair.

Anyone can name a request that fails now and passes later. It counts only if the failure is a fault by Pawl's own
standard, and if the change has to make the program work in order to pass it.
"""

import json
import re
from concurrent.futures import ThreadPoolExecutor

from pawl.actions.drafts import view_after
from pawl.agents.llm.request_limits import allowed_request, paths_of_users
from pawl.agents.llm.schema import ExpectedAnswer
from pawl.agents.llm.session import ModelSession
from pawl.domain.errors import ClusterError, RefusedError, UsageError
from pawl.domain.objects import Json, dig
from pawl.domain.plans import DryRun, ModelCheck
from pawl.evidence.affected_signals import Reach
from pawl.evidence.changes import records_of
from pawl.evidence.checks import MAY_FAIL, ROUNDS_AT_ONCE, as_check
from pawl.evidence.probe_changes import ProbeDoubt, probe_doubt, probed_paths
from pawl.tools.http import NoResponseError, RawResponse
from pawl.tools.kube.service_proxy import NoEndpointsError, NotHttpError

TRIES = 10
Answer = RawResponse | NoResponseError


def accepted_check(session: ModelSession, expected: ExpectedAnswer | None, draft: DryRun) -> ModelCheck:
    """The check that the model names, or else that of its last attempt. Raises RefusedError if it cannot count."""
    earlier = [check for plan, _ in session.attempts for check in plan.checks]
    try:
        check = _named(session, expected) if expected else earlier[-1]
        if not Reach.of(session.context.evidence, draft).covers(check.service):
            raise RefusedError(f"{check.service} does not depend on what is changed")
        with ThreadPoolExecutor(ROUNDS_AT_ONCE) as pool:
            answers = list(pool.map(lambda _: _answer_to(session, check), range(TRIES)))
        faults = [answer for answer in answers if _is_a_fault(session, check, answer)]
        if len(faults) <= MAY_FAIL * TRIES:
            seen = dict.fromkeys(str(each.status if isinstance(each, RawResponse) else each) for each in answers)
            raise RefusedError(f"{TRIES} requests showed no lasting fault: they got {', '.join(seen)[:200]}")
        _refuse_a_hollow_pass(session, check, draft, answers)
    except (ClusterError, RefusedError, UsageError) as error:
        raise RefusedError(f"the check cannot measure this repair: {error}") from error
    lacks_only_the_text = any(isinstance(answer, RawResponse) and answer.status < 400 for answer in faults)
    return check.model_copy(update={"text_is_the_fault": lacks_only_the_text})


def _named(session: ModelSession, expected: ExpectedAnswer) -> ModelCheck:
    if expected.contains and session.redactor.scrub(expected.contains) != expected.contains:
        raise RefusedError("its text holds a credential or a control character")
    request = allowed_request(session, expected.target, expected.port, expected.path)
    return request.model_copy(update={"status": expected.status, "contains": expected.contains or None})


def _answer_to(session: ModelSession, check: ModelCheck) -> Answer:
    try:
        return session.collector.checks.answer_to(as_check(check))
    except NoResponseError as error:
        return error


def _is_a_fault(session: ModelSession, check: ModelCheck, answer: Answer) -> bool:
    """A server's error or a closed port is one. A 404 or a parked Service is one only where users are said to go."""
    is_for_users = check.path in paths_of_users(session, check.service)
    if isinstance(answer, NoEndpointsError):
        return is_for_users
    if isinstance(answer, NoResponseError):
        return not isinstance(answer, NotHttpError)
    if answer.status >= 400:
        return answer.status >= 500 or is_for_users or _times_in(session.ask, str(answer.status)) > 0
    text = check.contains or ""
    return bool(text and _times_in(session.ask, text) and text.encode() not in answer.body)


def _refuse_a_hollow_pass(session: ModelSession, check: ModelCheck, draft: DryRun, answers: list[Answer]) -> None:
    """Refuses a change that could pass the check although nothing works better. A recorded value is no such change."""
    evidence, view = session.context.evidence, session.context.view
    after = view_after(view, draft.writes)
    for ref in dict.fromkeys(write.target for write in draft.writes):
        live, changed = view.objects.get(ref), after.objects[ref]
        known = [live, *records_of(evidence, live)] if live else [evidence.history.last_good(ref) or {}]
        for answer in filter(None, [str(check.status), check.contains]):
            if _times_in(_content(changed), answer) > max(_times_in(_content(each), answer) for each in known):
                raise RefusedError(f"the change itself writes the expected {json.dumps(answer)} into {ref}")
        if ref == check.service and _leads_elsewhere(changed, known, answers):
            raise RefusedError(f"the change sends the request to another program than the one that {ref} leads to")
        doubt = probe_doubt(evidence, live, changed) if live else None
        is_independent = check.path in paths_of_users(session, check.service) - probed_paths(changed)
        if doubt and not (doubt is ProbeDoubt.UNPROVEN and is_independent):
            raise RefusedError(f"in {ref}, {doubt}")


def _leads_elsewhere(service: Json, known: list[Json], answers: list[Answer]) -> bool:
    """Whether the Service leaves the pods that it has, or a port at which a program answers."""

    def is_new(field: str) -> bool:
        return all(dig(each, "spec", field) != dig(service, "spec", field) for each in known)

    has_pods = not all(isinstance(answer, NoEndpointsError) for answer in answers)
    is_answered = any(isinstance(answer, RawResponse) for answer in answers)
    return (has_pods and is_new("selector")) or (is_answered and is_new("ports"))


def _content(obj: Json) -> str:
    parts = [dig(obj, "spec", "template", "spec") or obj.get("spec"), obj.get("data")]
    return re.sub(r"\\[nt]", " ", json.dumps(parts, ensure_ascii=False)).replace('\\"', '"')


def _times_in(text: str, words: str) -> int:
    return len(re.findall(rf"(?<!\w){re.escape(words)}(?!\w)", text, re.IGNORECASE))
