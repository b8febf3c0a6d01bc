"""Keeps a Socket Mode connection open in the background, however long Slack is away."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from slack_bolt import App
from slack_bolt.adapter.socket_mode import SocketModeHandler
from slack_sdk.socket_mode import SocketModeClient

from pawl.domain.errors import DeliveryError
from pawl.interfaces.slack.api import WebApi
from pawl.service.duty.chores import log_failure
from pawl.service.duty.station import log

CHECK_EVERY = 0.25
PING_EVERY = 2
"""The SDK drops a connection after four unanswered pings."""
LONGEST_BACKOFF = 30
TIME_TO_CLOSE = 5


@contextmanager
def socket_mode(app: App, api_url: str, app_token: str) -> Iterator[None]:
    # The SDK's own reconnection starts only after a first successful connection, and does not back off.
    """Keeps a Socket Mode connection open on a background thread, and reconnects however long Slack is down."""
    handler = SocketModeHandler(app, app_token, auto_reconnect_enabled=False, ping_interval=PING_EVERY)
    closing = threading.Event()
    reconnector = threading.Thread(
        target=_stay_connected, args=(handler.client, WebApi(api_url, app_token), closing), name="slack", daemon=True
    )
    reconnector.start()
    try:
        yield
    finally:
        closing.set()
        reconnector.join(TIME_TO_CLOSE)


def _stay_connected(client: SocketModeClient, api: WebApi, closing: threading.Event) -> None:
    pause = backoff = 0.0
    while not closing.wait(pause):
        if client.is_connected():
            pause, backoff = CHECK_EVERY, 0
            continue
        pause = backoff = min(2 * backoff or CHECK_EVERY, LONGEST_BACKOFF)
        try:
            _connect(client, api)
        except DeliveryError as error:
            log.warning("Slack's buttons do not work until Socket Mode connects: %s", error)
            pause = max(pause, error.retry_after or 0)
        except Exception as error:  # noqa: BLE001 - It is logged, and without this thread no button would work again.
            log_failure("connecting to Slack", error)
    client.close()


def _connect(client: SocketModeClient, api: WebApi) -> None:
    with client.connect_operation_lock:  # The SDK holds it while it moves to a new connection at Slack's request.
        if client.is_connected():
            return
        client.wss_uri = api.call("apps.connections.open")["url"]
        client.connect()
        if not client.is_connected():
            raise DeliveryError("its websocket did not open")
    log.info("connected to Slack in Socket Mode")
