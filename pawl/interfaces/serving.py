"""`pawl serve`: the API and the console in front, the roster behind, and an orderly end."""

import signal
import socket
import sys
from contextlib import ExitStack
from types import FrameType

import uvicorn

from pawl.domain.errors import PawlError
from pawl.interfaces.api.app import create_app
from pawl.interfaces.console.app import create_console
from pawl.interfaces.keyring import EVERY_ROLE, Keyring
from pawl.interfaces.logs import log_as_json
from pawl.interfaces.outgoing import Pulse, WebhookDestination
from pawl.interfaces.web import CONSOLE_PATH
from pawl.service.duty.notifying import Destination
from pawl.service.duty.roster import Roster
from pawl.service.duty.station import Station, log, open_station
from pawl.service.options import Options

TIME_TO_ANSWER = 5
SWITCH_INTERVAL = 0.0005
"""The GIL's switch interval, in seconds. A request may wait this long after each query. Python's default is 5 ms."""


def serve(options: Options, host: str | None, port: int | None, verbose: bool) -> None:
    config = options.load_config()
    settings = config.service
    keyring, pulse = Keyring(settings.tokens), Pulse(settings.heartbeat) if settings.heartbeat else None
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(host or settings.host, settings.port if port is None else port))
        station = stack.enter_context(open_station(options, config))
        log_as_json(verbose)
        sys.setswitchinterval(SWITCH_INTERVAL)
        destinations: list[Destination] = [WebhookDestination(station, settings.webhook)] if settings.webhook else []
        from_slack = None
        if settings.slack:
            from pawl.interfaces.slack.link import linked_to_slack

            link = stack.enter_context(linked_to_slack(station, settings.slack))
            destinations, from_slack = [*destinations, link.destination], link.http_handler
        roster = Roster(station, destinations, pulse)
        server = _Server(
            station,
            uvicorn.Config(
                create_app(roster, keyring, create_console(roster, keyring), from_slack),
                interface="asgi3",
                lifespan="off",
                ws="none",
                log_config=None,
                access_log=False,
                server_header=False,
                timeout_graceful_shutdown=TIME_TO_ANSWER,
            ),
        )
        # These also stay in place while the workers undo, so that an impatient second signal cannot cut that short.
        for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(ending) is not signal.SIG_IGN:
                signal.signal(ending, server.handle_exit)
        with roster:
            address, bound = listener.getsockname()[:2]
            url = f"http://{f'[{address}]' if ':' in address else address}:{bound}"
            facts = {"url": url, "console": f"{url}{CONSOLE_PATH}/", "context": station.kube.context}
            log.info("serving on %s", url, extra=facts)
            _warn_of_gaps(keyring, destinations)
            server.run([listener])
            log.info("stopping: any open change is undone first")


class _Server(uvicorn.Server):
    def __init__(self, station: Station, config: uvicorn.Config) -> None:
        super().__init__(config)
        self._station = station

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self._station.stopping.set()
        self.should_exit = True


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, TypeError) as error:
        raise PawlError(f"cannot listen on {host[:80]}:{port}: {error}") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _warn_of_gaps(keyring: Keyring, destinations: list[Destination]) -> None:
    if not len(keyring):
        log.warning("no token is set, so the API and the console refuse everyone: set %s or service.tokens", EVERY_ROLE)
    if not destinations:
        log.warning("neither Slack nor a webhook is configured, so nobody is told of a proposal until they look")
