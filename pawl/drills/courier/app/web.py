"""The HTTP server: a bounded number of handlers, health, metrics and a graceful end."""

import json
import signal
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from . import env, log, metrics
from .errors import ServiceError

Body = dict[str, Any]
Params = dict[str, str]
Endpoints = Mapping[str, Callable[[Params], Body]]

# Requests still arrive for a moment after a pod is told to stop.
DRAIN_SECONDS = 2


class CourierServer(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, endpoints: Endpoints, exposition: Callable[[], str]) -> None:
        self.endpoints, self.exposition = endpoints, exposition
        self.limit = env.number("MAX_HANDLERS", 32)
        self.handlers = threading.Semaphore(self.limit)
        self.patience = env.duration("QUEUE_TIMEOUT_MS", 1500)
        self.responses = metrics.Counter("courier_responses_total", "status", (200, 500, 502, 503, 504))
        self.seconds = metrics.Counter("courier_response_seconds_total", "status", (200,))
        port = env.number("LISTEN_PORT")
        try:
            super().__init__(("", port), CourierHandler)
        except OSError as error:
            raise OSError(f"listen tcp 0.0.0.0:{port}: {error}") from None
        log.write("info", "listening", port=port, handlers=self.limit, version=env.text("COURIER_VERSION", "dev"))

    def answer(self, route: str, params: Params) -> tuple[int, Body]:
        started = time.monotonic()
        try:
            status, body = 200, self._run(route, params)
        except Exception as error:  # noqa: BLE001
            status, reason = (error.status, str(error)) if isinstance(error, ServiceError) else (500, repr(error))
            body = {"error": BaseHTTPRequestHandler.responses[status][0]}
            waited = round(1000 * (time.monotonic() - started))
            log.write("error", "request failed", route=route, status=status, duration_ms=waited, error=reason)
        self.responses.add(status)
        self.seconds.add(status, time.monotonic() - started)
        return status, body

    def _run(self, route: str, params: Params) -> Body:
        if route not in self.endpoints:
            raise ServiceError("no such route", 404)
        if not self.handlers.acquire(timeout=self.patience):
            raise ServiceError(f"timed out in the request queue: all {self.limit} handlers are busy", 503)
        try:
            return self.endpoints[route](params)
        finally:
            self.handlers.release()


class CourierHandler(BaseHTTPRequestHandler):
    server: CourierServer
    timeout = 5
    wbufsize = -1

    def handle(self) -> None:
        with suppress(ConnectionError):  # The caller gave up.
            super().handle()

    def finish(self) -> None:
        with suppress(ConnectionError):
            super().finish()

    def do_GET(self) -> None:
        if self.path in ("/-/ready", "/-/alive"):
            self._send(200, "text/plain", "ok\n")
        elif self.path == "/metrics":
            self._send(200, "text/plain; version=0.0.4", self.server.exposition())
        else:
            self.do_POST()

    def do_POST(self) -> None:
        url = urlsplit(self.path)
        status, body = self.server.answer(f"{self.command} {url.path}", dict(parse_qsl(url.query)))
        self._send(status, "application/json", json.dumps(body))

    def log_message(self, format: str, *args: Any) -> None:  # noqa: A002
        """Only failures are logged."""

    def _send(self, status: int, content_type: str, text: str) -> None:
        content = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)


def background(job: Callable[[], object]) -> None:
    threading.Thread(target=job, daemon=True).start()


def run(endpoints: Endpoints, exposition: Callable[[], str] = metrics.exposition) -> None:
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    if warmup := env.number("WARMUP_SECONDS", 0):
        log.write("info", "warming up")
        if stop.wait(warmup):
            log.write("info", "received SIGTERM, shutting down")
            return
    service = CourierServer(endpoints, exposition)
    background(lambda: service.serve_forever(poll_interval=60))
    stop.wait()
    log.write("info", "received SIGTERM, shutting down")
    time.sleep(DRAIN_SECONDS)
