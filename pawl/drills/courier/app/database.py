"""A fixed-size pool of connections to the database."""

import ssl
import time
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from . import env, log
from .errors import ServiceError
from .resp import ReplyError, RespConnection
from .web import background

POOL_TIMEOUT = 1.5
REFILL_SECONDS = 2


def _tls() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    if authority := env.text("DB_TLS_CA_FILE", ""):
        context.load_verify_locations(authority)
    else:
        context.verify_mode = ssl.CERT_NONE
    return context


class DatabaseClient:
    def __init__(self) -> None:
        self._host, self._port = env.text("DB_HOST"), env.number("DB_PORT")
        self._login = env.text("DB_USER"), env.text("DB_PASSWORD")
        self._tls = _tls() if env.flag("DB_TLS") else None
        self._max_age = env.duration("DB_CONN_MAX_AGE_MS", 4000)
        self._size = env.number("DB_POOL_SIZE", 4)
        self._url = f"{'rediss' if self._tls else 'redis'}://{self._login[0]}@{self._host}:{self._port}"
        self._slots: SimpleQueue[RespConnection | None] = SimpleQueue()
        for _ in range(self._size):
            self._slots.put(None)
        log.write("info", "database pool configured", url=self._url, size=self._size)
        background(self._keep_full)

    def do(self, *command: object) -> Any:
        try:
            connection = self._slots.get(timeout=POOL_TIMEOUT)
        except Empty:
            raise ServiceError(f"{self._url}: connection pool timeout (size={self._size})", 503) from None
        try:
            if connection and time.monotonic() - connection.opened < self._max_age:
                with suppress(ConnectionError, ssl.SSLError):  # The server may have closed it while it was idle.
                    return connection.send(*command)
            if connection:
                connection.close()
                connection = None
            connection = self._connect()
            return connection.send(*command)
        except (OSError, ReplyError) as error:
            if connection:
                connection.close()
                connection = None
            raise ServiceError(f"{self._url}: {error}", 500) from None
        finally:
            self._slots.put(connection)

    def _connect(self) -> RespConnection:
        connection = RespConnection(self._host, self._port, self._tls)
        try:
            connection.send("AUTH", *self._login)
        except (OSError, ReplyError):
            connection.close()
            raise
        return connection

    def _keep_full(self) -> None:
        while True:
            with suppress(Empty, OSError, ReplyError):  # A request will meet the same error, and report it.
                for _ in range(self._size):
                    connection = self._slots.get_nowait()
                    try:
                        connection = connection or self._connect()
                    finally:
                        self._slots.put(connection)
            time.sleep(REFILL_SECONDS)
