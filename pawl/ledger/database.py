"""Connections to PostgreSQL that outlast a restart of the server."""

import functools
import logging
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import psycopg
from psycopg.abc import Params
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import DictRow, dict_row
from psycopg.types.json import Json
from psycopg_pool import ConnectionPool
from pydantic import BaseModel
from pydantic_core import to_jsonable_python
from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, stop_after_delay, wait_fixed

from pawl.domain.errors import LedgerError, UsageError

Connection = psycopg.Connection[DictRow]
P = ParamSpec("P")
T = TypeVar("T")
Model = TypeVar("Model", bound=BaseModel)


class UnpipelinedCursor(psycopg.Cursor[Any]):
    """Waits for the answer to each statement.

    PostgreSQL counts a session as active until its pipeline ends, so no timeout would free a paused process's rows.
    """

    def executemany(self, query: Any, params_seq: Iterable[Params], *, returning: bool = False) -> None:
        if returning:
            raise psycopg.NotSupportedError("only the last statement's rows could be returned")
        for params in params_seq:
            self.execute(query, params)


SCHEMA = "pawl"
OUTAGE_PATIENCE: ContextVar[float] = ContextVar("outage_patience", default=60)
"""For how many seconds `durable` retries. Code that has a caller waiting for an answer sets it lower."""
CONNECT_TIMEOUT = 5
CONNECTION = {
    "row_factory": dict_row,
    "cursor_factory": UnpipelinedCursor,
    "autocommit": True,
    "prepare_threshold": None,
    "keepalives_idle": 10,
    "tcp_user_timeout": 20_000,
    "application_name": "pawl",
}
# A process paused inside a database transaction must not keep its row locks from its successor.
SESSION = f"""
    SET search_path = {SCHEMA}; SET statement_timeout = '30s'; SET idle_in_transaction_session_timeout = '5s';
    SET synchronous_commit = on
"""


def durable(operation: Callable[P, T]) -> Callable[P, T]:
    """Retries an operation through a database outage.

    A commit may have succeeded without its reply arriving, so the operation has to be idempotent.
    """

    @functools.wraps(operation)
    def retried(*args: P.args, **kwargs: P.kwargs) -> T:
        transient = retry_if_exception_type((psycopg.OperationalError, psycopg.errors.IdleInTransactionSessionTimeout))
        # Always try twice: a pause of this process can use up the time and end its session while PostgreSQL is fine.
        stop = stop_after_delay(OUTAGE_PATIENCE.get()) & stop_after_attempt(2)
        retrying = Retrying(retry=transient, stop=stop, wait=wait_fixed(0.3), reraise=True)
        try:
            return retrying(operation, *args, **kwargs)
        except psycopg.Error as error:
            raise LedgerError(f"PostgreSQL failed: {first_line(error)}") from error

    return retried


def settings_for(url: str) -> dict[str, Any]:
    return {**CONNECTION, "connect_timeout": conninfo_to_dict(url).get("connect_timeout", CONNECT_TIMEOUT)}


class Database:
    """A pool of connections to Pawl's schema."""

    def __init__(self, url: str, connections: int = 4, restart: Callable[[], str] | None = None) -> None:
        """`restart` starts a server that has died, and returns its connection string."""
        try:
            settings = settings_for(url)
            psycopg.connect(url, **settings).close()
        except psycopg.ProgrammingError as error:
            # The library's message quotes the URL, password included.
            raise UsageError("PAWL_DATABASE_URL is not a PostgreSQL connection string") from error
        except psycopg.Error as error:
            raise LedgerError(f"cannot reach PostgreSQL: {first_line(error)}") from error
        # The pool logs every failed reconnection. `durable` reports the one that matters.
        logging.getLogger("psycopg").setLevel(logging.ERROR)
        self.pool: ConnectionPool[Connection] = ConnectionPool(
            url,
            connection_class=_restarting(restart) if restart else Connection,
            kwargs=settings,
            configure=_configure,
            check=ConnectionPool.check_connection,
            min_size=1,
            max_size=connections,
            timeout=3,
            reconnect_timeout=2,
            open=True,
        )

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        with self.pool.connection() as connection, connection.transaction():
            yield connection

    @durable
    def rows(self, query: str, *params: Any) -> list[DictRow]:
        with self.pool.connection() as connection:
            cursor = connection.execute(query, params)
            return cursor.fetchall() if cursor.description else []

    def load(self, model: type[Model], query: str, *params: Any) -> list[Model]:
        """Runs a query, and returns each row as an instance of `model`."""
        return [model.model_validate(row) for row in self.rows(query, *params)]

    def close(self) -> None:
        self.pool.close()


class Store:
    """The base of each part of the ledger, such as the incidents or the journal."""

    def __init__(self, database: Database) -> None:
        self._database = database


AnyStore = TypeVar("AnyStore", bound=Store)


def transactional(method: Callable[Concatenate[AnyStore, Connection, P], T]) -> Callable[Concatenate[AnyStore, P], T]:
    """Runs a store's method in one database transaction, and retries it as `durable` does.

    The method gets the connection as its first argument, which callers leave out.
    """

    @durable
    def in_transaction(store: AnyStore, /, *args: P.args, **kwargs: P.kwargs) -> T:
        with store._database.transaction() as db:
            return method(store, db, *args, **kwargs)

    return functools.update_wrapper(in_transaction, method)


def lock_until_commit(db: Connection, name: str) -> None:
    """Makes database transactions that name the same lock run one after the other."""
    db.execute("SELECT pg_advisory_xact_lock(hashtext(%s))", [f"pawl/{name}"])


def new_id(prefix: str) -> str:
    return f"{prefix}-{secrets.token_hex(5)}"


def document(value: object) -> Json:
    """A model, or any other value, as the parameter for a JSON column."""
    return Json(to_jsonable_python(value))


def first_line(error: Exception) -> str:
    return next(iter(str(error).splitlines()), type(error).__name__)


def _restarting(restart: Callable[[], str]) -> type[Connection]:
    class Restarting(Connection):
        @classmethod
        def connect(cls, conninfo: str = "", **settings: Any) -> Self:
            try:
                return super().connect(conninfo, **settings)
            except psycopg.OperationalError:
                return super().connect(restart(), **settings)

    return Restarting


def _configure(connection: Connection) -> None:
    connection.execute(SESSION)
