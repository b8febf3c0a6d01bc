"""A web service that quotes a price. Its environment says what it needs for that."""

import json
import logging
import os
import signal
import socketserver
import ssl
import sys
import urllib.error
import urllib.request
from collections import Counter
from http.server import BaseHTTPRequestHandler
from pathlib import Path

ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
PRICES = {"EUR": 1250}
ANSWERED = Counter({200: 0, 500: 0, 502: 0})


class UpstreamError(Exception):
    pass


def fetch(request: urllib.request.Request, context: ssl.SSLContext | None = None) -> bytes:
    try:
        with urllib.request.urlopen(request, timeout=2, context=context) as response:
            return bytes(response.read())
    except urllib.error.HTTPError as error:
        body = error.read().decode()
        said = json.loads(body).get("message", "") if body.startswith("{") else body
        raise UpstreamError(f"GET {request.full_url}: {error.code} {error.reason}: {said}") from error
    except OSError as error:
        raise UpstreamError(f"GET {request.full_url}: {getattr(error, 'reason', error)}") from error


def price() -> int:
    if url := os.environ.get("PRICES_URL"):
        return int(json.loads(fetch(urllib.request.Request(url)))["price"])
    if name := os.environ.get("PRICES_CONFIGMAP"):
        api, namespace = os.environ["KUBERNETES_SERVICE_HOST"], (ACCOUNT / "namespace").read_text()
        headers = {"Authorization": f"Bearer {(ACCOUNT / 'token').read_text()}"}
        request = urllib.request.Request(
            f"https://{api}/api/v1/namespaces/{namespace}/configmaps/{name}", None, headers
        )
        return int(json.loads(fetch(request, ssl.create_default_context(cafile=ACCOUNT / "ca.crt")))["data"]["mug"])
    return PRICES[os.environ.get("CURRENCY", "EUR")]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.path == "/healthz":
            self.reply(200, "ok")
        elif self.path == "/metrics":
            self.reply(200, "".join(f'http_requests_total{{code="{code}"}} {n}\n' for code, n in ANSWERED.items()))
        elif self.path == "/price":
            self.quote()
        else:
            self.reply(404, "not found")

    def do_POST(self) -> None:
        self.do_GET()

    def quote(self) -> None:
        answer: dict[str, object]
        try:
            code, answer = 200, {"price": price()}
            logging.info("%s /price 200", self.command)
        except UpstreamError as error:
            code, answer = 502, {"message": "bad gateway"}
            logging.error("%s /price 502: %s", self.command, error)
        except Exception:
            code, answer = 500, {"message": "internal error"}
            logging.exception("Exception on /price [%s]", self.command)
        ANSWERED[code] += 1
        self.reply(code, json.dumps(answer))

    def reply(self, code: int, body: str) -> None:
        self.send_response_only(code)
        self.send_header("Content-Type", "application/json" if body.startswith("{") else "text/plain; version=0.0.4")
        self.end_headers()
        self.wfile.write(body.encode())


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    logging.basicConfig(level=os.environ.get("LOG_LEVEL", "INFO"), format="%(asctime)s %(levelname)s %(message)s")
    for page in range(300):
        logging.debug("loaded tariff page %d: %s", page, {f"zone-{zone}": page + zone for zone in range(120)})
    workers = os.environ.get("WORKERS", "2")
    if not workers.isdigit():
        logging.critical("WORKERS must be a whole number, and is %r", workers)
        sys.exit(1)
    cache = b"x" * (int(os.environ.get("CACHE_MB", "0")) << 20)
    socketserver.ThreadingTCPServer.allow_reuse_address = socketserver.ThreadingTCPServer.daemon_threads = True
    with socketserver.ThreadingTCPServer(("", int(os.environ.get("PORT", "8080"))), Handler) as server:
        logging.info("listening with %s workers and %d bytes of cache", workers, len(cache))
        server.serve_forever()


if __name__ == "__main__":
    main()
