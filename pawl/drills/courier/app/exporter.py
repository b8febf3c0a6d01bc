"""The gateway's sidecar, which republishes its metrics on a port of their own."""

from . import env, log, web
from .errors import ServiceError
from .upstream import Upstream


def main() -> None:
    target = Upstream(env.text("SCRAPE_URL"), timeout=1)

    def exposition() -> str:
        try:
            return target.fetch("GET", "/metrics").decode() + "courier_gateway_up 1\n"
        except ServiceError as error:
            log.write("warn", "scrape failed", error=error)
            return "courier_gateway_up 0\n"

    web.run({}, exposition)
