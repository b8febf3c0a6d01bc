"""Keeps each customer's cart in the store."""

import os
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from .client import UpstreamError
from .server import Query, Routes

CART_SECONDS = 600


def routes() -> Routes:
    address = os.environ["STORE_ADDR"]
    host, port = address.split(":")
    store = redis.Redis(
        host,
        int(port),
        username=os.environ["STORE_USER"],
        password=os.environ["STORE_PASSWORD"],
        socket_timeout=2,
        socket_connect_timeout=2,
        retry=Retry(NoBackoff(), 1),
    )

    def add_item(query: Query) -> dict[str, Any]:
        key = f"cart:of:{query['customer']}"
        commands = store.pipeline(transaction=False)
        commands.incr("cart:sequence")
        commands.hincrby(key, query["sku"])
        commands.expire(key, CART_SECONDS)
        try:
            sequence, quantity, _ = commands.execute()
        except redis.RedisError as error:
            raise UpstreamError(f"redis://{address}: {error}") from error
        return {"id": sequence, "quantity": quantity}

    return {"POST /items": add_item}
