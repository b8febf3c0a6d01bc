"""The Bolt app that both transports feed. It acknowledges when a listener returns, and Slack waits just 3 s."""

import logging
import re
from collections.abc import Callable, Mapping

from slack_bolt import Ack, App, BoltRequest
from slack_bolt.authorization import AuthorizeResult
from slack_sdk.signature import SignatureVerifier

from pawl.domain.objects import Json
from pawl.interfaces.slack.api import web_client
from pawl.interfaces.slack.buttons import REASON, Button
from pawl.interfaces.slack.clicks import Click
from pawl.interfaces.web import SlackHandler
from pawl.service.duty.station import log

UNREADABLE = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


def bolt_app(api_url: str, take: Callable[[Click], None]) -> App:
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


def _read(parse: Callable[[Json], Click], payload: Json) -> Click | None:
    try:
        return parse(payload)
    except UNREADABLE as error:
        log.warning("a click in Slack cannot be read (%s), and is ignored", type(error).__name__)
        return None
