"""Pages through PagerDuty's Events API v2. Each call for a person is one alert there, resolved when the call ends."""

import json
from http import HTTPStatus

from pawl.config.settings import PagerDuty
from pawl.domain.cases import RunKind
from pawl.domain.errors import DeliveryError, UsageError
from pawl.domain.objects import Json
from pawl.domain.redaction import one_line, redact_text
from pawl.domain.states import State
from pawl.interfaces.web import console_url
from pawl.ledger.audit import EventKind
from pawl.ledger.outbox import Notice, OnCallPage
from pawl.service.controller.context import ControllerContext, log
from pawl.service.controller.notifier import LONGEST_BACKOFF
from pawl.service.doctor.results import CheckStatus, DoctorCheck
from pawl.service.queries import story_of
from pawl.service.views import StoryView
from pawl.tools.http import NoResponseError, RawResponse, retry_after, send_request

CALLING = (EventKind.NEEDS_A_PERSON, EventKind.STILL_NEEDS_A_PERSON)
ENDING = (EventKind.ACKNOWLEDGED, EventKind.CALL_ENDED)
TIMEOUT = 10
KEY_LENGTH = 32
MAX_SUMMARY = 1_024
MAX_DETAIL = 4_000
MAX_REFUSAL = 300


class PagerDutyDestination:
    def __init__(self, controller: ControllerContext, config: PagerDuty) -> None:
        self.name = f"pagerduty/{controller.cluster}"
        self._ledger, self._settings, self._config = controller.ledger, controller.settings, config
        self._routing_key = config.routing_key.read()
        self._refused: set[str] = set()
        """The dedup keys whose trigger got a 400. Only a restart, which reads the routing key again, retries them."""

    def deliver(self, notice: Notice) -> None:
        if not notice.incident or notice.event not in (*CALLING, *ENDING):
            return
        # A subject may be called about again. Each call has its own key, so the end of one cannot resolve the next.
        beginnings = self._ledger.pages.beginnings(notice.incident, notice.subject)
        began = max((each for each in beginnings if each <= notice.id), default=0)
        key = f"pawl-{notice.incident}-{began}"
        sent = self._ledger.outbox.message(self.name, key)
        if notice.event in ENDING:
            if sent and key not in self._refused:
                self._send(notice.incident, "resolve", key, {})
        elif not (sent and sent.reference) and began == max(beginnings, default=0):
            self._trigger(StoryView.of(story_of(self._ledger, notice.incident)), notice.subject, key)

    def _trigger(self, story: StoryView, subject: str, key: str) -> None:
        call = next((each for each in story.calls if each.subject == subject), None)
        # A failed undo stops real writes, even if it was a drill's.
        if call is None or not (story.kind == RunKind.REAL or self._config.drills or call.state == State.UNDO_FAILED):
            return
        if key not in self._refused:
            self._ledger.outbox.note_message(self.name, key, None)
            if self._send(story.id, "trigger", key, self._alert(story, call)):
                self._ledger.outbox.note_message(self.name, key, key)
                return
            self._refused.add(key)
        # The notice stays undelivered while the call lasts, which shows in the metrics and withholds the heartbeat.
        raise DeliveryError(f"PagerDuty refused the page for {story.id}, so nobody has been paged")

    def _alert(self, story: StoryView, call: OnCallPage) -> Json:
        impact = story.impact.text if story.impact else f"{story.key} needs a person"
        cause = story.causes[0].summary if story.causes else "not known"
        place = f"{story.namespace}: " if story.namespace else ""
        summary = f"{story.kind.prefix}{place}{impact}. Cause: {cause}. Pawl needs a person: {call.reason}"
        details = {
            "impact": impact,
            "cause": cause,
            "why Pawl needs a person": call.reason,
            "incident": f"{story.id}, a branch of {story.parent}" if story.parent else story.id,
            "to take it": f"Press Acknowledge in Pawl, or run `pawl ack {story.id}`.",
        }
        payload = {
            "summary": _masked_line(summary, MAX_SUMMARY),
            "source": self._settings.cluster_label or story.cluster,
            "severity": "critical",
            "timestamp": call.since.isoformat(),
            "component": story.key,
            "class": call.state,
            "custom_details": {name: _masked_line(text, MAX_DETAIL) for name, text in details.items()},
        }
        link = {"href": console_url(self._settings, f"/incidents/{story.id}"), "text": "The incident in Pawl"}
        return {"payload": payload, "client": "Pawl", "links": [link] if self._settings.external_url else []}

    def _send(self, incident: str, action: str, key: str, fields: Json) -> bool:
        """Returns whether PagerDuty accepted the event, and reports a refusal. Any other failure is raised."""
        event = {"routing_key": self._routing_key, "event_action": action, "dedup_key": key, **fields}
        answer = _post(self._config, event)
        if answer.status == HTTPStatus.BAD_REQUEST:
            said = _masked_line(answer.body.decode(errors="replace").replace(self._routing_key, "***"), MAX_REFUSAL)
            problem = f"PagerDuty refused to {action} the page. Check service.pagerduty.routing_key. It said: {said}"
            log.error(problem, extra={"incident": incident})
            self._ledger.audit.tell(incident, incident, EventKind.PAGE_REFUSED, problem)
        elif answer.status != HTTPStatus.ACCEPTED:
            pause = retry_after(answer.headers, LONGEST_BACKOFF)
            raise DeliveryError(f"{self._config.url.host} answered {answer.status}", pause or None)
        return answer.status == HTTPStatus.ACCEPTED


def check_pagerduty(config: PagerDuty) -> DoctorCheck:
    """Checks the key's form and the way to PagerDuty. The request holds no key and no event, so it can page nobody."""
    try:
        if len(config.routing_key.read()) != KEY_LENGTH:
            raise UsageError(f"the routing key does not have {KEY_LENGTH} characters")
        if (status := _post(config, {}).status) != HTTPStatus.BAD_REQUEST:
            raise DeliveryError(f"{config.url.host} answered {status} to an empty event, and the Events API says 400")
    except UsageError as error:
        fix = "Put the key of an Events API v2 integration where service.pagerduty.routing_key points."
        return DoctorCheck("pagerduty", CheckStatus.FAILED, str(error), fix)
    except DeliveryError as error:
        fix = "Check service.pagerduty.url, and that this machine can reach it, through HTTPS_PROXY if need be."
        return DoctorCheck("pagerduty", CheckStatus.FAILED, str(error), fix)
    detail = f"{config.url.host} answers, and the routing key has the right form. Only a page shows that it works"
    return DoctorCheck("pagerduty", CheckStatus.UNCHECKED, detail, "Set service.pagerduty.drills, and run a drill.")


def _post(config: PagerDuty, event: Json) -> RawResponse:
    headers = {"Content-Type": "application/json"}
    try:
        return send_request("POST", str(config.url), headers, TIMEOUT, None, json.dumps(event).encode())
    except NoResponseError as error:
        raise DeliveryError(f"no answer from {config.url.host}: {error}") from error


def _masked_line(text: str, longest: int) -> str:
    """Masks credentials before it cuts the text, since a part of one would not be recognised."""
    line = one_line(redact_text(text))
    return line if len(line) <= longest else f"{line[: longest - 1]}…"
