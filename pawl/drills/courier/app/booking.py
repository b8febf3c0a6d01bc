"""Books a parcel: finds its depot, has it priced, numbers it and waits for its label."""

import json
import os
import time

from . import env, log, web
from .database import DatabaseClient
from .depots import Depots
from .errors import ServiceError
from .upstream import Upstream

LOCK = "lock:manifest"
LOCK_POLL_SECONDS = 0.03
KEEP_SECONDS = 120
LOG_EVERY = 40


class Bookings:
    def __init__(self) -> None:
        timeout, retries = env.duration("UPSTREAM_TIMEOUT_MS", 2000), env.number("UPSTREAM_RETRIES", 0)
        self._rating = Upstream(f"http://{env.text('RATING_HOST')}:{env.number('RATING_PORT')}", timeout, retries)
        journal = env.text("JOURNAL_URL", "")
        self._journal = Upstream(journal, timeout, retries) if journal else None
        self._lock_hold, self._lock_wait = env.duration("LOCK_HOLD_MS", 0), env.duration("LOCK_WAIT_MS", 1000)
        self._label_wait = env.duration("LABEL_WAIT_MS", 1000)
        self._queue = env.text("LABEL_QUEUE")
        self._depots = Depots()
        self._database = DatabaseClient()

    def book(self, params: web.Params) -> web.Body:
        destination, reference = params.get("to", "leeds"), os.urandom(6).hex()
        depot = self._depots.serving(destination)
        quote = self._rating.call("GET", "/v1/quotes", depot=depot, reference=reference)
        number = self._next_number(reference)
        booking = {"reference": reference, "number": number, "depot": depot, "pence": quote["pence"]}
        booking["label"] = self._label(reference, depot)
        if self._journal:
            booking["copies"] = self._journal.call("POST", "/v1/entries", entry=reference)["copies"]
        self._database.do("SET", f"booking:{reference}", json.dumps(booking), "EX", KEEP_SECONDS)
        if number % LOG_EVERY == 0:
            log.write("info", "parcel booked", **booking)
        return booking

    def _next_number(self, reference: str) -> int:
        deadline = time.monotonic() + self._lock_wait
        lease_ms = round(1000 * self._lock_hold) + 500
        while not self._database.do("SET", LOCK, reference, "NX", "PX", lease_ms):
            if time.monotonic() > deadline:
                raise ServiceError(f"unable to acquire {LOCK} within {self._lock_wait} s", 503)
            time.sleep(LOCK_POLL_SECONDS)
        try:
            time.sleep(self._lock_hold)
            return int(self._database.do("INCR", "booking:sequence"))
        finally:
            self._database.do("DELIFEQ", LOCK, reference)

    def _label(self, reference: str, depot: str) -> str:
        job = {"reference": reference, "depot": depot, "expires": time.time() + self._label_wait}
        waiting = self._database.do("RPUSH", self._queue, json.dumps(job))
        reply = self._database.do("BLPOP", f"label:{reference}", self._label_wait)
        if not reply:
            raise ServiceError(f"no result from {self._queue} after {self._label_wait} s (depth={waiting})", 504)
        return str(reply[1])


def main() -> None:
    web.run({"POST /v1/bookings": Bookings().book})
