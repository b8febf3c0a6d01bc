"""`pawl serve`: starts the HTTP server and the controller's loops, and shuts them down in order."""

import signal
import socket
import sys
from contextlib import ExitStack
from types import FrameType

import uvicorn

from pawl.domain.errors import PawlError
from pawl.interfaces.api.app import create_app
from pawl.interfaces.auth import ADMIN_TOKEN_VARIABLE, Keyring
from pawl.interfaces.console.app import create_console
from pawl.interfaces.logs import log_as_json
from pawl.interfaces.pagerduty import PagerDutyDestination
from pawl.interfaces.web import CONSOLE_PATH
from pawl.interfaces.webhook import HeartbeatSender, WebhookDestination
from pawl.service.controller.context import ControllerContext, log, open_controller
from pawl.service.controller.manager import Manager
from pawl.service.controller.notifier import Destination
from pawl.service.options import Options

TIME_TO_ANSWER = 5
SWITCH_INTERVAL = 0.0005
"""The GIL's switch interval, in seconds. A request may wait this long after each query. Python's default is 5 ms."""


def serve(options: Options, host: str | None, port: int | None, verbose: bool) -> None:
    config = options.load_config()
    settings = config.service
    keyring = Keyring(settings.tokens, settings.oidc)
    heartbeat = HeartbeatSender(settings.heartbeat) if settings.heartbeat else None
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(host or settings.host, settings.port if port is None else port))
        controller = stack.enter_context(open_controller(options, config))
        log_as_json(verbose)
        sys.setswitchinterval(SWITCH_INTERVAL)
        destinations: list[Destination] = [WebhookDestination(controller, settings.webhook)] if settings.webhook else []
        if settings.pagerduty:
            destinations.append(PagerDutyDestination(controller, settings.pagerduty))
        from_slack = None
        if settings.slack:
            from pawl.interfaces.slack.app import connect_slack

            link = stack.enter_context(connect_slack(controller, settings.slack))
            destinations, from_slack = [*destinations, link.destination], link.http_handler
        manager = Manager(controller, destinations, heartbeat)
        server = _Server(
            controller,
            uvicorn.Config(
                create_app(manager, keyring, create_console(manager, keyring), from_slack),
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
        with manager:
            address, bound = listener.getsockname()[:2]
            url = f"http://{f'[{address}]' if ':' in address else address}:{bound}"
            facts = {"url": url, "console": f"{url}{CONSOLE_PATH}/", "context": controller.kube.context}
            log.info("serving on %s", url, extra=facts)
            _warn_of_gaps(keyring, destinations)
            server.run([listener])
            log.info("stopping: any open change is undone first")


class _Server(uvicorn.Server):
    def __init__(self, controller: ControllerContext, config: uvicorn.Config) -> None:
        super().__init__(config)
        self._controller = controller

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self._controller.stopping.set()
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
        log.warning("no token is set, so the API refuses everyone: set %s or service.tokens", ADMIN_TOKEN_VARIABLE)
    if all(isinstance(destination, PagerDutyDestination) for destination in destinations):
        log.warning("neither Slack nor a webhook is configured, so nobody is told of a proposal until they look")
