"""Steady customers, and what they experience."""

import random
import time
from contextlib import suppress
from functools import partial

from . import env, log, metrics, web
from .errors import ServiceError
from .upstream import Upstream

OPENING_SECONDS = 20
DESTINATIONS = ("leeds", "bristol", "glasgow", "norwich")
OUTCOMES = metrics.Counter("courier_customer_bookings_total", "outcome", ("booked", "slow", "failed"))


class Customers:
    def __init__(self) -> None:
        self._gateway = Upstream(env.text("TARGET_URL"), env.duration("TIMEOUT_MS", 4000), env.number("RETRIES", 0))
        self._interval = 1 / env.number("ARRIVALS_PER_SECOND")
        self._tolerance = env.duration("SLOW_AFTER_MS", 2000)
        self._share, self._errors, self._seed = 1.0, 0.0, ""
        self._random = random.Random(self._seed)

    def set_traffic(self, params: web.Params) -> web.Body:
        """The lab's bystanders set which share of the customers come, and which share of their requests are lost."""
        if params["seed"] != self._seed:
            self._seed, self._random = params["seed"], random.Random(params["seed"])
        self._share, self._errors = float(params["share"]), float(params["errors"])
        return {}

    def arrive(self) -> None:
        self._await_opening()
        while True:  # They arrive on time, however long the earlier ones wait.
            if self._random.random() < self._share:
                web.background(partial(self._visit, lost=self._random.random() < self._errors))
            time.sleep(self._interval)

    def _await_opening(self) -> None:
        """A courier that is still starting is not failing, but one that never opens is."""
        deadline = time.monotonic() + OPENING_SECONDS
        successes = 0
        while successes < 3 and time.monotonic() < deadline:
            streak, successes = successes, 0
            with suppress(ServiceError):
                self._book()
                successes = streak + 1
            time.sleep(0.05 if successes else 0.4)

    def _book(self) -> None:
        if "label" not in self._gateway.call("POST", "/parcels", to=random.choice(DESTINATIONS)):
            raise ServiceError("the response has no label")

    def _visit(self, lost: bool) -> None:
        started = time.monotonic()
        try:
            if lost:
                raise ServiceError("the request was lost on its way")
            self._book()
        except (ServiceError, ValueError) as error:
            log.write("error", "booking failed", error=error)
            OUTCOMES.add("failed")
            return
        waited = time.monotonic() - started
        if waited > self._tolerance:
            log.write("warn", "booking was slow", duration_ms=round(1000 * waited))
        OUTCOMES.add("slow" if waited > self._tolerance else "booked")


def main() -> None:
    customers = Customers()
    web.background(customers.arrive)
    web.run({"POST /traffic": customers.set_traffic})
