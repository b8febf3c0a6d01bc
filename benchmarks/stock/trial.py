"""What the parts share: a shop in a namespace of its own, Pawl's command line, and the benchmark's own requests."""

import json
import os
import secrets
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import psycopg
import yaml

from benchmarks.proof.crashes.ledgers import empty_ledger
from pawl.domain.errors import PawlError
from pawl.domain.objects import Json
from pawl.drills import bystanders, shop
from pawl.drills.bench.fixture import StoppedError
from pawl.drills.lab import Lab, wait_until

REQUESTS = 20
COMMAND_TIMEOUT = 1500
UNDO_TIMEOUT = 60
ATTEMPT_FIELDS = ("summary", "verdict", "state", "reason")


class CutShortError(PawlError):
    """The benchmark was stopped while Pawl worked. It is recorded, or the slowest runs would vanish unseen."""


@dataclass(frozen=True)
class Answer:
    """What one `pawl run` or `pawl act` printed. The times are by the wall clock, like the audit log's."""

    report: Json
    started: float
    ended: float
    committed: float | None
    """When the ledger recorded the first commit."""

    def as_row(self) -> Json:
        return {
            "outcome": self.report["outcome"],
            "reason": self.report["reason"],
            "attempts": [{field: attempt[field] for field in ATTEMPT_FIELDS} for attempt in self.report["attempts"]],
            "command_seconds": round(self.ended - self.started, 1),
        }


@dataclass(frozen=True)
class Setting:
    lab: Lab
    seed: int
    bystanders: Sequence[str]
    """The bystanders that each namespace gets. The node is starved once, for all namespaces."""
    stopping: threading.Event
    record: Callable[[str, int, Json], None]
    """Stores a row under its part and number."""

    @contextmanager
    def namespace(self) -> Iterator[str]:
        name = f"stock-{secrets.token_hex(3)}"
        try:
            yield name
        finally:
            shop.remove(self.lab, name)

    @property
    def with_full_traffic(self) -> list[str]:
        return [name for name in self.bystanders if name != "thin-traffic"]

    def pause(self, seconds: float) -> None:
        if self.stopping.wait(seconds):
            raise StoppedError("interrupted")

    def wait(self, condition: Callable[[], object], what: str) -> None:
        wait_until(lambda: self.stopping.is_set() or condition(), what, timeout=300, interval=2)
        self.pause(0)

    def served_share(self, namespace: str) -> float:
        """The share of real purchases that succeed now.

        Random errors hit only the load generator's, not these.
        """
        with bystanders.node_unstarved(self.lab):
            return shop.probe(self.lab, namespace, REQUESTS)

    def writes(self, namespace: str, agent: str, since: float, verb: str = "") -> list[float]:
        """When the API server received `agent`'s real writes in the namespace, or only those with `verb`."""
        times = [
            datetime.fromisoformat(event["requestReceivedTimestamp"]).timestamp()
            for event in self.lab.audit_log(containing=namespace)
            if event.get("userAgent", "").startswith(f"{agent}/")
            and event["objectRef"].get("namespace") == namespace
            and verb in ("", event["verb"])
            and "dryRun" not in event["requestURI"]
            and event["responseStatus"]["code"] < 300
        ]
        return sorted(at for at in times if at >= since)

    def pawl(self, namespace: str, arguments: Sequence[str], **settings: object) -> Answer:
        """Run a command that may write, with an empty ledger, so that no trial learns from another."""
        self.pause(0)
        with empty_ledger() as ledger, TemporaryDirectory() as directory:
            config = Path(directory, "pawl.yaml")
            own = {"lock_scope": "namespace", **settings}
            config.write_text(yaml.safe_dump(shop.pawl_config(self.lab, namespace) | own))
            environment = {"KUBECONFIG": str(self.lab.kubeconfig), "PAWL_DATABASE_URL": ledger}
            flags = ["-n", namespace, "--config", str(config), "--yes", "--allow", "guarded", "--json"]
            started = time.time()
            printed, log_patterns = self._run([*arguments, *flags], environment)
            ended = time.time()
            committed = _first_commit(ledger) if printed else None
        if self.stopping.is_set():
            raise CutShortError(
                f"stopped after {ended - started:.0f} s of `pawl {arguments[0]}`: {log_patterns[-800:]}"
            )
        try:
            return Answer(json.loads(printed), started, ended, committed)
        except ValueError as error:
            raise PawlError(f"`pawl {arguments[0]}` printed no report: {log_patterns.strip()[-500:]}") from error

    def _run(self, arguments: list[str], environment: dict[str, str]) -> tuple[str, str]:
        command, pipe = [sys.executable, "-m", "pawl", *arguments], subprocess.PIPE
        deadline = time.monotonic() + COMMAND_TIMEOUT
        with subprocess.Popen(command, env=os.environ | environment, stdout=pipe, stderr=pipe, text=True) as process:
            while not self.stopping.is_set() and time.monotonic() < deadline:
                try:
                    return process.communicate(timeout=1)
                except subprocess.TimeoutExpired:
                    continue
            process.terminate()
            try:
                return process.communicate(timeout=UNDO_TIMEOUT)
            finally:
                process.kill()


def _first_commit(ledger: str) -> float | None:
    query = "SELECT extract(epoch FROM min(closed_at)) FROM pawl.transactions WHERE state = 'committed'"
    with psycopg.connect(ledger, connect_timeout=30) as connection:
        [(at,)] = connection.execute(query).fetchall()
    return at and float(at)
