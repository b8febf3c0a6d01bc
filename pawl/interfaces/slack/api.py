"""Slack's Web API, with a timeout on every call and one kind of error."""

import logging
import re
from http.client import HTTPException

from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError, SlackClientError

from pawl.domain.errors import DeliveryError
from pawl.domain.objects import Json

TIMEOUT = 10
LONGEST_PAUSE = 300
READS = ("conversations.history", "conversations.replies")
ADVICE = {
    "not_in_channel": "invite the app to the channel",
    "channel_not_found": "check service.slack.channel, and invite the app to the channel",
    "invalid_auth": "check the token",
    "missing_scope": "give the app the scopes in its manifest, and install it again",
}


class SlackError(DeliveryError):
    """Slack received the request and refused it with an error code."""

    def __init__(self, method: str, code: str) -> None:
        super().__init__(f"Slack answered {method} with {code}" + (f", so {ADVICE[code]}" if code in ADVICE else ""))
        self.code = code


def web_client(url: str, token: str | None = None) -> WebClient:
    silenced = logging.getLogger("slack_sdk.web")
    silenced.setLevel(logging.CRITICAL)  # Each failure is raised as well, and is logged where it is handled.
    # By default the SDK sends a request again when its connection breaks, which would post a message twice.
    return WebClient(token, url, TIMEOUT, retry_handlers=[], logger=silenced)


class WebApi:
    """Calls Slack's Web API. Every call has a timeout, and every failure raises a DeliveryError."""

    def __init__(self, url: str, token: str) -> None:
        self._client = web_client(url, token)

    def call(self, method: str, /, **arguments: object) -> Json:
        given = {name: value for name, value in arguments.items() if value is not None}
        try:
            if method in READS:  # These take no JSON.
                return dict(self._client.api_call(method, params=given).data)  # type: ignore[arg-type]
            return dict(self._client.api_call(method, json=given).data)  # type: ignore[arg-type]
        except SlackApiError as error:
            raise _delivery_error(method, error) from None
        except (OSError, HTTPException, SlackClientError, ValueError) as error:
            raise DeliveryError(f"no answer from Slack to {method} ({type(error).__name__})") from None


def _delivery_error(method: str, error: SlackApiError) -> DeliveryError:
    status, body = error.response.status_code, error.response.data
    code = str(body.get("error")) if isinstance(body, dict) else ""
    if status == 429 or code in ("ratelimited", "rate_limited"):
        asked = str({name.lower(): value for name, value in error.response.headers.items()}.get("retry-after"))
        pause = min(int(asked), LONGEST_PAUSE) if asked.isdecimal() else 1
        return DeliveryError(f"Slack wants a pause of {pause} s before the next {method}", pause)
    # Anything else may be a proxy's page, which can quote the request.
    if status == 200 and re.fullmatch(r"[a-z_]{1,60}", code):
        return SlackError(method, code)
    return DeliveryError(f"Slack gave no usable answer to {method} (HTTP {status})")
