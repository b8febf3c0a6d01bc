"""The HTTP server that every service shares: routes, health, metrics and a graceful end."""

import json
import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from prometheus_client import CollectorRegistry, Counter, disable_created_metrics, generate_latest

from .client import UpstreamError

Query = Mapping[str, str]
Routes = Mapping[str, Callable[[Query], dict[str, Any]]]

# Endpoints change a moment after a pod is told to stop, and requests still arrive until they do.
DRAIN_SECONDS = 2

disable_created_metrics()  # type: ignore[no-untyped-call]
REGISTRY = CollectorRegistry()
REQUESTS = Counter("http_requests", "Requests served.", ["code"], registry=REGISTRY)


class ShopServer(ThreadingHTTPServer):
    daemon_threads = False
    request_queue_size = 128
    routes: Routes

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # HTTPServer's own waits on a reverse DNS lookup.


class ShopHandler(BaseHTTPRequestHandler):
    server: ShopServer
    timeout = 5
    wbufsize = -1

    def do_GET(self) -> None:
        if self.path == "/healthz":
            self._reply(200, b"ok\n", "text/plain")
        elif self.path == "/metrics":
            self._reply(200, generate_latest(REGISTRY), "text/plain; version=0.0.4")
        else:
            self.do_POST()

    def do_POST(self) -> None:
        code, body = self._dispatch()
        REQUESTS.labels(code).inc()
        self._reply(code, json.dumps(body).encode(), "application/json")

    def log_message(self, format: str, *args: Any) -> None:  # noqa: A002
        logging.debug(format, *args)

    def _dispatch(self) -> tuple[int, dict[str, Any]]:
        url = urlsplit(self.path)
        request = f"{self.command} {url.path}"
        if request not in self.server.routes:
            return 404, {"error": "not found"}
        try:
            return 200, self.server.routes[request](dict(parse_qsl(url.query)))
        except UpstreamError as error:
            logging.error("%s failed: %s", request, error)
            return 502, {"error": "bad gateway"}
        except Exception:
            logging.exception("%s failed", request)
            return 500, {"error": "internal error"}

    def _reply(self, code: int, body: bytes, content_type: str) -> None:
        self.send_response(code)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def serve(routes: Routes) -> None:
    for code in (200, 500, 502):  # A rate misses the first events of a series that did not start at zero.
        REQUESTS.labels(code)
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    port = int(os.environ.get("PORT", "8080"))
    with ShopServer(("", port), ShopHandler) as server:
        server.routes = routes
        threading.Thread(target=server.serve_forever, daemon=True).start()
        logging.info("listening on :%d", port)
        stopping.wait()
        logging.info("draining")
        time.sleep(DRAIN_SECONDS)
        server.shutdown()
