"""Pawl's channel. A message is posted once, even if Pawl dies or Slack's answer is lost, and no faster than allowed."""

import threading
import time
from collections.abc import Iterator
from datetime import datetime

from pawl.domain.errors import DeliveryError
from pawl.domain.objects import Json, dig
from pawl.interfaces.slack.api import SlackError, WebApi
from pawl.interfaces.slack.posts import Post
from pawl.ledger.outbox import Outbox
from pawl.service.duty.station import log

PAUSE_BETWEEN_POSTS = 1.0
CLOCK_SKEW = 300
PAGE = 200
METADATA_TYPE = "pawl_message"
REFUSED_BLOCKS = ("invalid_blocks", "invalid_blocks_format", "msg_blocks_too_long", "msg_too_long")
NOT_EDITABLE = ("message_not_found", "cant_update_message", "edit_window_closed")
NOT_READABLE = ("missing_scope", "thread_not_found")
AS_WRITTEN = {"parse": "none", "link_names": False}


def say(api: WebApi, method: str, post: Post, **arguments: object) -> Json:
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
        self._next_post_at = 0.0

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

    def post(self, key: str, post: Post, thread: str | None = None, to_channel: bool = False) -> str:
        """Posts a message and returns its timestamp. Call `find` first, to avoid a duplicate."""
        if self._stopping.wait(max(self._next_post_at - time.monotonic(), 0)):
            raise DeliveryError("the service is stopping", 0)
        self._outbox.note_message(self._name, key, None)
        where = {"channel": self._id, **({"thread_ts": thread, "reply_broadcast": to_channel} if thread else {})}
        metadata = {"event_type": METADATA_TYPE, "event_payload": self._metadata_of(key)}
        try:
            posted = say(
                self._api, "chat.postMessage", post, **where, metadata=metadata, unfurl_links=False, unfurl_media=False
            )
        finally:
            self._next_post_at = time.monotonic() + PAUSE_BETWEEN_POSTS
        self._outbox.note_message(self._name, key, posted["ts"])
        return str(posted["ts"])

    def update(self, timestamp: str, post: Post) -> bool:
        """Edits a message. Returns False if it is gone, or can no longer be edited."""
        try:
            say(self._api, "chat.update", post, channel=self._id, ts=timestamp)
        except SlackError as error:
            if error.code in NOT_EDITABLE:
                return False
            raise
        return True

    def _metadata_of(self, key: str) -> Json:
        return {"destination": self._name, "key": key}

    def _messages_since(self, moment: datetime, thread: str | None) -> Iterator[Json]:
        method = "conversations.replies" if thread else "conversations.history"
        query = {"channel": self._id, "ts": thread, "oldest": f"{moment.timestamp() - CLOCK_SKEW:.6f}", "limit": PAGE}
        cursor = None
        while True:
            page = self._api.call(method, **query, include_all_metadata=True, cursor=cursor)
            yield from page["messages"]
            if not (cursor := dig(page, "response_metadata", "next_cursor")):
                return
