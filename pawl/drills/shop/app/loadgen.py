"""Steady customers, and what they experience."""

import logging
import os
import random
import threading
import time
from typing import Any

from prometheus_client import Counter, Histogram

from .client import UpstreamError, call
from .server import REGISTRY, Query, Routes

OPENING_SECONDS = 30
SKUS = ("mug", "kettle", "teapot")
REQUESTS = Counter("http_client_requests", "Requests sent. Code 0 is no answer.", ["code"], registry=REGISTRY)
DURATION = Histogram("http_client_request_duration_seconds", "Waits.", buckets=(0.05, 0.25, 1, 2), registry=REGISTRY)


class TrafficSettings:
    """The lab's bystanders set which share of the customers come, and which share of their requests are lost."""

    def __init__(self) -> None:
        self.share, self.errors, self.seed = 1.0, 0.0, ""
        self.random = random.Random(self.seed)

    def set(self, query: Query) -> dict[str, Any]:
        if query["seed"] != self.seed:
            self.seed, self.random = query["seed"], random.Random(query["seed"])
        self.share, self.errors = float(query["share"]), float(query["errors"])
        return {}


def buy() -> None:
    customer = f"customer-{random.randrange(100)}"
    call("POST", f"{os.environ['FRONTEND_URL']}/buy", timeout=5, customer=customer, sku=random.choice(SKUS))


def visit(lost: bool) -> None:
    try:
        if lost:
            raise UpstreamError(f"POST {os.environ['FRONTEND_URL']}/buy: the request was lost on its way")
        with DURATION.time():
            buy()
    except UpstreamError as error:
        logging.error("%s", error)
        REQUESTS.labels(error.status or 0).inc()
    else:
        REQUESTS.labels(200).inc()


def await_opening() -> None:
    """A shop that is still starting is not failing, but one that never opens is."""
    deadline = time.monotonic() + OPENING_SECONDS
    while time.monotonic() < deadline:
        try:
            buy()
            return
        except UpstreamError as error:
            logging.debug("not open yet: %s", error)
            time.sleep(0.3)


def generate(interval: float, traffic: TrafficSettings) -> None:
    await_opening()
    while True:  # Customers arrive on time, however long the earlier ones wait.
        if traffic.random.random() < traffic.share:
            threading.Thread(target=visit, args=[traffic.random.random() < traffic.errors], daemon=True).start()
        time.sleep(interval)


def routes() -> Routes:
    for code in (0, 200, 500, 502):
        REQUESTS.labels(code)
    interval, traffic = 1 / float(os.environ["REQUESTS_PER_SECOND"]), TrafficSettings()
    threading.Thread(target=generate, args=[interval, traffic], daemon=True).start()
    return {"POST /traffic": traffic.set}
