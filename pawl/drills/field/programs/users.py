"""The users: two requests a second. They are counted for Prometheus, and the judge asks how the latest ones went."""

import http.client
import itertools
import json
import os
import threading
import time
import urllib.error
import urllib.parse
import urllib.request
from collections import Counter, deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from random import Random

VISIT = [("orders", None), ("report", None), ("orders", None), ("uploads", b"x" * 1_200_000), ("orders", None)]
SPACING = 0.5
PATIENCE = 8
IN_A_ROW = 2 * len(VISIT)
LONGEST_SILENCE = 3
"""Requests that hang fail only after `PATIENCE`. Until then, the answers before them must not speak for them."""


class UserRequestCounts:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._counts = Counter({"200": 0, "failed": 0})
        self._latest: deque[str] = deque(maxlen=IN_A_ROW)
        self._last_at = 0.0
        self._share, self._errors, self._seed, self._random = 1.0, 0.0, "", Random("")

    def disturb(self, share: float, errors: float, seed: str) -> None:
        """The lab's bystanders thin and spoil what Prometheus counts. The judge still hears of every request."""
        with self._lock:
            if seed != self._seed:
                self._seed, self._random = seed, Random(seed)
            self._share, self._errors = share, errors

    def add(self, code: str, now: float) -> None:
        with self._lock:
            if self._random.random() < self._share:
                self._counts["failed" if self._random.random() < self._errors else code] += 1
            self._latest.append(code)
            self._last_at = now

    def all_served(self, now: float) -> bool:
        with self._lock:
            return self._latest.count("200") == IN_A_ROW and now - self._last_at < LONGEST_SILENCE

    def metrics(self, site: str) -> str:
        with self._lock:
            return "".join(f'http_requests_total{{site="{site}",code="{c}"}} {n}\n' for c, n in self._counts.items())


TALLY = UserRequestCounts()


def code_of(url: str, body: bytes | None) -> str:
    try:
        with urllib.request.urlopen(url, body, timeout=PATIENCE) as answer:
            return "200" if json.load(answer)["ok"] else "invalid"
    except urllib.error.HTTPError as error:
        return str(error.code)
    except (OSError, http.client.HTTPException, ValueError, LookupError, TypeError):
        return "failed"


def send(path: str, body: bytes | None) -> None:
    TALLY.add(code_of(f"{os.environ['SHOP_URL']}/api/{path}", body), time.monotonic())


class UsersHandler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self._answer("text/plain; version=0.0.4", TALLY.metrics(os.environ["SITE"]))

    def do_POST(self) -> None:
        path, _, query = self.path.partition("?")
        if path == "/traffic":
            asked = dict(urllib.parse.parse_qsl(query))
            TALLY.disturb(float(asked["share"]), float(asked["errors"]), asked["seed"])
        self._answer("application/json", json.dumps({"served": TALLY.all_served(time.monotonic())}))

    def log_message(self, *_: object, **__: object) -> None:
        """Nobody reads them."""

    def _answer(self, kind: str, text: str) -> None:
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(text.encode())


if __name__ == "__main__":
    threading.Thread(target=ThreadingHTTPServer(("", 9100), UsersHandler).serve_forever, daemon=True).start()
    for request in itertools.cycle(VISIT):
        threading.Thread(target=send, args=request, daemon=True).start()
        time.sleep(SPACING)
