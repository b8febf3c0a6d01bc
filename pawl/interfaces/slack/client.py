"""The client for Slack's Web API, and the channel in which it posts each message once, within the rate limit."""

import logging
import re
import threading
import time
from collections.abc import Iterator
from datetime import datetime
from http.client import HTTPException
from typing import Annotated

from pydantic import Field
from requests.structures import CaseInsensitiveDict
from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError, SlackClientError

from pawl.domain.errors import DeliveryError
from pawl.domain.objects import Json, dig
from pawl.interfaces.slack.blocks import SlackMessage
from pawl.ledger.outbox import Outbox
from pawl.service.controller.context import log
from pawl.tools.http import retry_after

Timestamp = Annotated[str, Field(pattern=r"^\d{1,12}\.\d{1,6}$")]
"""Slack's id for a message, and for the thread under it."""
TIMEOUT = 10
LONGEST_PAUSE = 300
READ_METHODS = ("conversations.history", "conversations.replies")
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
            if method in READ_METHODS:  # These take no JSON.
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
        pause = retry_after(CaseInsensitiveDict(error.response.headers), LONGEST_PAUSE) or 1
        return DeliveryError(f"Slack wants a pause of {pause:.0f} s before the next {method}", pause)
    # Anything else may be a proxy's page, which can quote the request.
    if status == 200 and re.fullmatch(r"[a-z_]{1,60}", code):
        return SlackError(method, code)
    return DeliveryError(f"Slack gave no usable answer to {method} (HTTP {status})")


PAUSE_BETWEEN_POSTS = 1.0
CLOCK_SKEW = 300
HISTORY_PAGE_SIZE = 200
METADATA_TYPE = "pawl_message"
REFUSED_BLOCKS = ("invalid_blocks", "invalid_blocks_format", "msg_blocks_too_long", "msg_too_long")
NOT_EDITABLE = ("message_not_found", "cant_update_message", "edit_window_closed")
NOT_READABLE = ("missing_scope", "thread_not_found")
AS_WRITTEN = {"parse": "none", "link_names": False}


def send(api: WebApi, method: str, post: SlackMessage, **arguments: object) -> Json:
    """Sends a message as blocks, and again as plain text if Slack refuses the blocks."""
    try:
        return api.call(method, **post.with_blocks(), **AS_WRITTEN, **arguments)
    except SlackError as error:
        if error.code not in REFUSED_BLOCKS:
            raise
        log.warning("sending plain text, because %s", error)
        return api.call(method, **post.as_plain_text(), **AS_WRITTEN, **arguments)


class Channel:
    """Posts to Pawl's channel within Slack's rate limit.

    Each message is posted once, even if Pawl crashes or Slack's answer is lost.
    """

    def __init__(self, api: WebApi, channel: str, outbox: Outbox, name: str, stopping: threading.Event) -> None:
        self._api, self._id, self._outbox, self._name, self._stopping = api, channel, outbox, name, stopping
        self._next_post_at, self._posting = 0.0, threading.Lock()

    def find(self, key: str, thread: str | None = None) -> str | None:
        """The timestamp of the message with this key, if any. Searches Slack if its delivery was never confirmed."""
        noted = self._outbox.message(self._name, key)
        if noted is None or noted.reference:
            return noted.reference if noted else None
        try:
            return self.search(key, noted.begun_at, thread)
        except SlackError as error:
            if error.code not in NOT_READABLE:
                raise
            log.warning("a message may be posted twice rather than never, because %s", error)
            return None

    def search(self, key: str, begun_at: datetime, thread: str | None) -> str | None:
        """Looks for the message in Slack's history. Returns None only if the history was read and lacks it."""
        for message in self._messages_since(begun_at, thread):
            if dig(message, "metadata", "event_payload") == self._metadata_of(key):
                self._outbox.note_message(self._name, key, message["ts"])
                return str(message["ts"])
        return None

    def post(self, key: str, post: SlackMessage, thread: str | None = None, to_channel: bool = False) -> str:
        """Posts a message and returns its timestamp. Call `find` first, to avoid a duplicate."""
        with self._posting:  # Notices and answers share the channel's rate limit.
            return self._post(key, post, thread, to_channel)

    def _post(self, key: str, post: SlackMessage, thread: str | None, to_channel: bool) -> str:
        if self._stopping.wait(max(self._next_post_at - time.monotonic(), 0)):
            raise DeliveryError("the service is stopping", 0)
        self._outbox.note_message(self._name, key, None)
        where = {"channel": self._id, **({"thread_ts": thread, "reply_broadcast": to_channel} if thread else {})}
        metadata = {"event_type": METADATA_TYPE, "event_payload": self._metadata_of(key)}
        try:
            posted = send(
                self._api, "chat.postMessage", post, **where, metadata=metadata, unfurl_links=False, unfurl_media=False
            )
        finally:
            self._next_post_at = time.monotonic() + PAUSE_BETWEEN_POSTS
        self._outbox.note_message(self._name, key, posted["ts"])
        return str(posted["ts"])

    def update(self, timestamp: str, post: SlackMessage) -> bool:
        """Edits a message. Returns False if it is gone, or can no longer be edited."""
        try:
            send(self._api, "chat.update", post, channel=self._id, ts=timestamp)
        except SlackError as error:
            if error.code in NOT_EDITABLE:
                return False
            raise
        return True

    def _metadata_of(self, key: str) -> Json:
        return {"destination": self._name, "key": key}

    def _messages_since(self, moment: datetime, thread: str | None) -> Iterator[Json]:
        method = "conversations.replies" if thread else "conversations.history"
        query = {
            "channel": self._id,
            "ts": thread,
            "oldest": f"{moment.timestamp() - CLOCK_SKEW:.6f}",
            "limit": HISTORY_PAGE_SIZE,
        }
        cursor = None
        while True:
            page = self._api.call(method, **query, include_all_metadata=True, cursor=cursor)
            yield from page["messages"]
            if not (cursor := dig(page, "response_metadata", "next_cursor")):
                return
