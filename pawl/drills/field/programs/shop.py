# Flask and psycopg2 exist only in the image.
# mypy: disable-error-code="import-not-found, import-untyped, untyped-decorator"
"""The API. It catches nothing, so the logs hold Flask's, psycopg2's and redis-py's own words."""

import functools
import json
import os
import threading
import urllib.request
import uuid
from typing import Any

import flask
import psycopg2.pool
import redis

app, env, opening = flask.Flask(__name__), os.environ, threading.Lock()
cache = redis.Redis.from_url(env["REDIS_URL"], socket_timeout=5)


@functools.cache
def pool() -> Any:
    size = int(env["DB_POOL_SIZE"])
    return psycopg2.pool.ThreadedConnectionPool(
        size, size, host=env["DB_HOST"], user=env["DB_USER"], password=env["DB_PASSWORD"], connect_timeout=5
    )


def query(sql: str) -> Any:
    with opening:
        connections = pool()
    connection = connections.getconn()
    try:
        with connection, connection.cursor() as cursor:
            cursor.execute(sql)
            return cursor.fetchone()[0]
    except psycopg2.Error:
        pool.cache_clear()  # The server has gone, and its other connections with it.
        raise
    finally:
        connections.putconn(connection)


@app.get("/api/orders")
def orders() -> dict[str, object]:
    count = query("SELECT count(*) FROM orders")
    cache.setex(f"page:{uuid.uuid4()}", 120, os.urandom(100 * count))
    names = [name for name in ("PRICING_URL", "SEARCH_URL") if name in env]
    asked = {name: json.load(urllib.request.urlopen(env[name], timeout=5)) for name in names}
    return {"ok": True, "orders": count, "price": asked["PRICING_URL"]["price"]}


@app.get("/api/report")
def report() -> dict[str, object]:
    query("SELECT pg_sleep(count(*) / 1000.0) FROM orders")  # A stand-in for a query that slows as the table grows.
    return {"ok": True}


@app.post("/api/uploads")
def upload() -> dict[str, object]:
    return {"ok": True, "bytes": len(flask.request.get_data())}


@app.get("/healthz")
def healthz() -> str:
    return "ok"
