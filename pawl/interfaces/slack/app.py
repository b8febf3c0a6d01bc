"""Connects Slack to the service: the Bolt app, which clicks reach by Socket Mode or by signed HTTP requests."""

import logging
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from typing import TypeVar

from slack_bolt import Ack, App, BoltRequest
from slack_bolt.adapter.socket_mode import SocketModeHandler
from slack_bolt.authorization import AuthorizeResult
from slack_sdk.signature import SignatureVerifier
from slack_sdk.socket_mode import SocketModeClient

from pawl.config.settings import Slack
from pawl.domain.errors import DeliveryError
from pawl.domain.objects import Json
from pawl.interfaces.slack.buttons import REASON, Button
from pawl.interfaces.slack.client import WebApi, web_client
from pawl.interfaces.slack.handlers import Click, ClickHandler
from pawl.interfaces.slack.mentions import Mention, MentionHandler
from pawl.interfaces.slack.notifier import SlackDestination
from pawl.interfaces.web import SlackHandler
from pawl.service.controller.context import ControllerContext, log
from pawl.service.controller.loop import log_failure
from pawl.service.controller.notifier import Destination

UNREADABLE = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
T = TypeVar("T")


def bolt_app(api_url: str, take: Callable[[Click], None], answer: Callable[[Mention], None]) -> App:
    """The Bolt app behind both Socket Mode and HTTP.

    Bolt acknowledges a request when its listener returns, and Slack waits only 3 s for that.
    """
    logger = logging.getLogger("slack_bolt")
    logger.setLevel(logging.WARNING)  # Below that, it logs whole payloads and the socket's ticket.
    app = App(
        name="pawl",
        logger=logger,
        client=web_client(api_url),
        # Given a token, Bolt would call auth.test before it acknowledges, and report a failure to the payload's URL.
        authorize=lambda enterprise_id, team_id: AuthorizeResult(enterprise_id=enterprise_id, team_id=team_id),
        process_before_response=True,
        request_verification_enabled=False,  # `signed_handler` does it, and before the body is parsed.
    )

    @app.action(re.compile(".*"))
    def pressed(ack: Ack, body: Json) -> None:
        ack()
        if click := _read(Click.on_button, body):
            take(click)

    @app.view(Button.REJECT.value)
    def submitted(ack: Ack, body: Json) -> None:
        click = _read(Click.on_form, body)
        if click and click.reason:
            ack()
            take(click)
        else:
            ack(response_action="errors", errors={REASON: "Give a reason."})

    @app.event("app_mention")
    def mentioned(body: Json) -> None:
        if mention := _read(Mention.on_event, body):
            answer(mention)

    return app


def signed_handler(app: App, signing_secret: str) -> SlackHandler:
    """The HTTP handler for clicks. It checks Slack's signature before anything parses the body."""
    verifier = SignatureVerifier(signing_secret)

    def handle(body: bytes, headers: Mapping[str, str]) -> tuple[int, Mapping[str, str], str]:
        try:
            if not verifier.is_valid_request(body, headers):
                return 401, {"content-type": "text/plain"}, "the signature is wrong, or older than five minutes"
            # The signature covers no other header, so Bolt is shown none.
            response = app.dispatch(BoltRequest(body=body.decode()))
        except (*UNREADABLE, OverflowError):
            return 400, {"content-type": "text/plain"}, "the request cannot be read"
        return response.status, response.first_headers(), response.body

    return handle


def _read(parse: Callable[[Json], T], payload: Json) -> T | None:
    try:
        return parse(payload)
    except UNREADABLE as error:
        log.warning("a click or mention in Slack cannot be read (%s), and is ignored", type(error).__name__)
        return None


CHECK_EVERY = 0.25
PING_EVERY = 2
"""The SDK drops a connection after four unanswered pings."""
LONGEST_BACKOFF = 30
TIME_TO_CLOSE = 5


@contextmanager
def socket_mode(app: App, api_url: str, app_token: str) -> Iterator[None]:
    """Keeps a Socket Mode connection open on a background thread, and reconnects however long Slack is down."""
    # The SDK's own reconnection starts only after a first successful connection, and does not back off.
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


@dataclass(frozen=True)
class SlackConnection:
    """What the service needs from Slack: a destination for notices, and the HTTP handler for clicks, if it has one."""

    destination: Destination
    http_handler: SlackHandler | None


@contextmanager
def connect_slack(controller: ControllerContext, config: Slack) -> Iterator[SlackConnection]:
    """Starts the Slack app without waiting for Slack, which may be down."""
    url = str(config.api_url)
    api = WebApi(url, config.bot_token.read())
    destination = SlackDestination(controller, config, api)
    mentions = MentionHandler(controller, config, destination.channel, destination.name)
    with closing(ClickHandler(controller, config, api, destination.name)) as click_handler:
        app = bolt_app(url, click_handler.take, mentions.take)
        handler = signed_handler(app, config.signing_secret.read()) if config.signing_secret else None
        with socket_mode(app, url, config.app_token.read()) if config.app_token else nullcontext():
            yield SlackConnection(destination, handler)
