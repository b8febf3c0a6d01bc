"""Prices a parcel from the tariffs in the database."""

import hashlib
import time
from collections import deque

from . import env, web
from .database import DatabaseClient
from .errors import ServiceError

ROUTE_TABLE_BYTES = 2 << 20


class Rating:
    def __init__(self) -> None:
        self._service_time = env.duration("CARRIER_LOOKUP_MS", 0)
        self._rounds = env.number("SIGNING_ROUNDS", 200)
        self._routes: deque[bytes] = deque(maxlen=env.number("ROUTE_CACHE_ENTRIES", 0))
        self._database = DatabaseClient()

    def quote(self, params: web.Params) -> web.Body:
        depot, reference = params["depot"], params["reference"].encode()
        pence = self._database.do("HGET", "tariff:standard", depot)
        if pence is None:
            raise ServiceError(f"no tariff for depot {depot!r} in tariff:standard", 500)
        time.sleep(self._service_time)  # Stands for a call to the carrier.
        if self._routes.maxlen:
            self._routes.append(reference.ljust(ROUTE_TABLE_BYTES))
        signature = hashlib.pbkdf2_hmac("sha256", pence.encode(), reference, self._rounds)
        return {"pence": int(pence), "signature": signature[:8].hex()}


def main() -> None:
    web.run({"GET /v1/quotes": Rating().quote})
