"""Finds a process's durable boundaries, the points at which it writes something that outlives it.

It does so by patching the process's database, checkpoint and HTTP libraries.
"""

import functools
import re
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from types import FrameType
from typing import Any, Literal
from urllib.parse import urlsplit

import psycopg
from langgraph.checkpoint.postgres import PostgresSaver
from psycopg.pq import TransactionStatus
from urllib3.connection import HTTPConnection

from pawl.orchestrator.graph import EDGES

Kind = Literal["ledger commit", "checkpoint", "cluster write"]
Side = Literal["before", "during", "after"]

MUTATION = re.compile(r"\s*(insert) into (\w+)|\s*(update) (\w+)|\s*(delete) from (\w+)", re.IGNORECASE)
# A heartbeat repeats several times a second, so every kill already falls between two of them.
RENEWAL = re.compile(r"\s*update locks set expires_at", re.IGNORECASE)
NODES = {(node.__module__, node.__name__) for node in EDGES}
PLUMBING = ("pawl.ledger", "pawl.tools", "pawl.transaction.context", "pawl.transaction.writer")


@dataclass(frozen=True)
class Boundary:
    kind: Kind
    phase: str
    """A node of the graph, or `setup`, `recovery` or `outside the graph`."""
    operation: str
    side: Side = "before"
    repeat: int = 1

    def __str__(self) -> str:
        return f"{self.phase}: {self.side} {self.operation}" + (f" #{self.repeat}" if self.repeat > 1 else "")


class Tracer:
    """Calls `report` at each boundary, and goes on when it returns."""

    def __init__(self, report: Callable[[Boundary], None]) -> None:
        self._report = report
        self._counts: Counter[Boundary] = Counter()
        self._uncommitted: dict[object, list[str]] = {}
        self._unanswered: dict[object, Boundary] = {}
        self._thread = threading.local()

    def install(self) -> None:
        _wrap(psycopg.Cursor, "execute", self._execute)
        _wrap(psycopg.Transaction, "__exit__", self._commit)
        _wrap(HTTPConnection, "request", self._request)
        _wrap(HTTPConnection, "getresponse", self._response)
        _wrap(PostgresSaver, "put", self._put)
        _wrap(PostgresSaver, "put_writes", self._put_writes)
        _wrap(PostgresSaver, "delete_thread", self._delete_thread)

    def _execute(self, execute: Any, cursor: Any, query: Any, *args: Any, **kwargs: Any) -> Any:
        match = isinstance(query, str) and not RENEWAL.match(query) and MUTATION.match(query)
        if not match or getattr(self._thread, "checkpointing", False):
            return execute(cursor, query, *args, **kwargs)
        statement = " ".join(filter(None, match.groups())).lower()
        if cursor.connection.info.transaction_status is TransactionStatus.IDLE:
            with self._around(_here("ledger commit", statement)):
                return execute(cursor, query, *args, **kwargs)
        result = execute(cursor, query, *args, **kwargs)
        if cursor.rowcount:
            self._uncommitted.setdefault(cursor.connection, []).append(statement)
        return result

    def _commit(self, leave: Any, transaction: Any, kind: Any, *args: Any) -> Any:
        statements = self._uncommitted.pop(transaction.connection, [])
        if kind or not statements:
            return leave(transaction, kind, *args)
        # Taking a lock may first clear a lapsed one, and is the same boundary either way.
        statement = "insert locks" if "insert locks" in statements else statements[0]
        with self._around(_here("ledger commit", statement)):
            return leave(transaction, kind, *args)

    def _request(self, send: Any, connection: Any, method: str, url: str, *args: Any, **kwargs: Any) -> None:
        agent = str((kwargs.get("headers") or {}).get("User-Agent", "")).partition("/")[0]
        if method == "GET" or not agent.startswith("pawl") or "dryRun=" in url:
            send(connection, method, url, *args, **kwargs)
            return
        resource = re.sub(r".*/namespaces/[^/]+/", "", urlsplit(url).path)
        boundary = self._unanswered[connection] = self._arrive(_here("cluster write", f"{agent} {method} {resource}"))
        send(connection, method, url, *args, **kwargs)
        self._report(replace(boundary, side="during"))

    def _response(self, receive: Any, connection: Any) -> Any:
        boundary, response = self._unanswered.pop(connection, None), receive(connection)
        if boundary:
            self._report(replace(boundary, side="after"))
        return response

    def _put(self, put: Any, saver: Any, config: Any, checkpoint: Any, *args: Any) -> Any:
        values = checkpoint["channel_values"]
        node, edge = _next_node(values), values.get("investigation", {}).get("edge", "input")
        with self._checkpointing(node, f"checkpoint ({edge or 'start'})"):
            return put(saver, config, checkpoint, *args)

    def _put_writes(self, put: Any, saver: Any, config: Any, writes: Any, task_id: str, task_path: str = "") -> Any:
        node = task_path.rpartition(" ")[2].strip("_")
        with self._checkpointing(node, f"result for the checkpoint (to {_next_node(dict(writes))})"):
            return put(saver, config, writes, task_id, task_path)

    def _delete_thread(self, delete: Any, *args: Any) -> Any:
        with self._checkpointing("outside the graph", "deletion of checkpoints"):
            return delete(*args)

    @contextmanager
    def _checkpointing(self, phase: str, operation: str) -> Iterator[None]:
        self._thread.checkpointing = True
        try:
            with self._around(Boundary("checkpoint", phase, operation)):
                yield
        finally:
            self._thread.checkpointing = False

    @contextmanager
    def _around(self, boundary: Boundary) -> Iterator[None]:
        boundary = self._arrive(boundary)
        yield
        self._report(replace(boundary, side="after"))

    def _arrive(self, boundary: Boundary) -> Boundary:
        self._counts[boundary] += 1
        numbered = replace(boundary, repeat=self._counts[boundary])
        self._report(numbered)
        return numbered


def _wrap(owner: type, name: str, wrapper: Callable[..., Any]) -> None:
    original = getattr(owner, name)

    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    # LangGraph reads the signature to decide which arguments to pass.
    setattr(owner, name, functools.wraps(original)(wrapped))


def _next_node(channels: dict[str, Any]) -> str:
    branches = [name.removeprefix("branch:to:") for name in channels if name.startswith("branch:to:")]
    return branches[0] if branches else "outside the graph"


def _here(kind: Kind, what: str) -> Boundary:
    """Names an operation by the line of Pawl that asked for it, so that the name is the same in every process."""
    frames = [(frame.f_globals["__name__"], frame.f_code.co_name, frame.f_lineno) for frame in _stack()]
    modules = {module for module, _, _ in frames}
    phase = next((name for module, name, _ in frames if (module, name) in NODES), "outside the graph")
    if "pawl.ledger.schema" in modules:
        return Boundary(kind, "setup", what)
    if "pawl.service.recovery" in modules or any(name == "settle" for _, name, _ in frames):
        phase = "recovery"
    callers = [f"{name}:{line}" for module, name, line in frames if not module.startswith(PLUMBING) and name[0] != "<"]
    depth = 2 if "pawl.transaction.executor" in modules or "pawl.transaction.transaction" in modules else 1
    return Boundary(kind, phase, f"{what} in {' > '.join(reversed(callers[:depth]))}")


def _stack() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe()
    while frame:
        if frame.f_globals.get("__name__", "").startswith("pawl."):
            yield frame
        frame = frame.f_back
