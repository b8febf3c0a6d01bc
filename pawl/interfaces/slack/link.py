"""Wires Slack to the service. Nothing here waits for Slack, which may be down."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass

from pawl.config.service import Slack
from pawl.interfaces.slack.api import WebApi
from pawl.interfaces.slack.desk import Desk
from pawl.interfaces.slack.destination import SlackDestination
from pawl.interfaces.slack.listeners import bolt_app, signed_handler
from pawl.interfaces.slack.socket_mode import socket_mode
from pawl.interfaces.web import SlackHandler
from pawl.service.duty.notifying import Destination
from pawl.service.duty.station import Station


@dataclass(frozen=True)
class Link:
    """What the service needs from Slack: a destination for notices, and the HTTP handler for clicks, if it has one."""

    destination: Destination
    http_handler: SlackHandler | None


@contextmanager
def linked_to_slack(station: Station, config: Slack) -> Iterator[Link]:
    """Starts the Slack app without waiting for Slack, which may be down."""
    url = str(config.api_url)
    api = WebApi(url, config.bot_token.read())
    destination = SlackDestination(station, config, api)
    with closing(Desk(station, config, api, destination.name)) as desk:
        app = bolt_app(url, desk.take)
        handler = signed_handler(app, config.signing_secret.read()) if config.signing_secret else None
        with socket_mode(app, url, config.app_token.read()) if config.app_token else nullcontext():
            yield Link(destination, handler)
