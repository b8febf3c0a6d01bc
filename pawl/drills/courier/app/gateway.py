"""Passes customers' requests on, by the routes in its configuration file."""

import json
from collections.abc import Callable
from pathlib import Path

from . import env, log, web
from .upstream import Upstream


def _forwarder(route: web.Body) -> Callable[[web.Params], web.Body]:
    upstream = Upstream(route["upstream"], route["timeout_ms"] / 1000, route.get("retries", 0))
    method, path = route["method"], route["rewrite"]
    return lambda params: upstream.call(method, path, **params)


def main() -> None:
    file = Path(env.text("ROUTES_FILE"))
    log.write("info", "loading routes", file=file)
    routes = json.loads(file.read_text())["routes"]
    web.run({f"{route['method']} {route['path']}": _forwarder(route) for route in routes})
