"""Outgoing HTTP: the webhook that gets every notice, and the heartbeat."""

import logging
from urllib.parse import urlsplit

import requests
from pydantic import HttpUrl, TypeAdapter, ValidationError

from pawl.config.settings import Heartbeat, Secret, Webhook
from pawl.domain.errors import DeliveryError, UsageError
from pawl.domain.objects import Json
from pawl.ledger.outbox import Notice
from pawl.service.controller.context import ControllerContext
from pawl.service.queries import story_of
from pawl.service.views import StoryView, redacted
from pawl.tools.http import retry_after, session_for

TIMEOUT = (5, 10)
LONGEST_PAUSE = 300

# urllib3's warning about a malformed answer quotes the whole URL.
logging.getLogger("urllib3.connection").setLevel(logging.ERROR)


class WebhookDestination:
    """Posts each notice as JSON, with its incident and proposal."""

    def __init__(self, controller: ControllerContext, config: Webhook) -> None:
        self.name = f"webhook/{controller.cluster}"
        self._ledger, self._url = controller.ledger, _address(config.url)
        self._headers = {"Authorization": f"Bearer {config.token.read()}"} if config.token else {}

    def deliver(self, notice: Notice) -> None:
        story = StoryView.of(story_of(self._ledger, notice.incident)) if notice.incident else None
        proposal = next((each for each in story.proposals if each.id == notice.subject), None) if story else None
        body = redacted(notice).model_dump(mode="json", exclude={"tries"}) | {
            "incident": story and story.model_dump(mode="json", exclude={"audit", "alerts"}),
            "proposal": proposal and proposal.model_dump(mode="json"),
        }
        _request("POST", self._url, self._headers, body)


class HeartbeatSender:
    """Requests the heartbeat's URL, so that an outside monitor can tell that Pawl is alive."""

    def __init__(self, config: Heartbeat) -> None:
        self._url = _address(config.url)

    def __call__(self) -> None:
        _request("GET", self._url, {}, None)


def _address(url: HttpUrl | Secret) -> str:
    if not isinstance(url, Secret):
        return str(url)
    try:
        return str(TypeAdapter(HttpUrl).validate_python(url.read()))
    except ValidationError as error:
        raise UsageError(f"{url.file or f'${url.env}'} does not hold an http or https URL") from error


def _request(method: str, url: str, headers: dict[str, str], body: Json | None) -> None:
    """Sends a request, and raises DeliveryError unless it succeeds.

    The URL is often a credential itself, so errors name only its host.
    """
    host = urlsplit(url).hostname
    try:
        # A redirect would turn a POST into a GET, which would look like a delivery.
        with (
            session_for(url) as session,
            session.request(
                method, url, json=body, headers=headers, timeout=TIMEOUT, allow_redirects=body is None, stream=True
            ) as response,
        ):
            status, pause = response.status_code, retry_after(response.headers, LONGEST_PAUSE)
    except requests.RequestException as error:
        raise DeliveryError(f"no answer from {host}: {type(error).__name__}") from None
    if not 200 <= status < 300:
        raise DeliveryError(f"{host} answered {status}", pause or None)
