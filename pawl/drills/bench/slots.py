"""Shares the lab between problems, also across processes, and clears away what a dead process left in it."""

import secrets
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from pawl.drills.bench.clearing import Footprint, clear, footprint_of
from pawl.drills.bench.stage import StoppedError
from pawl.drills.lab import Lab

SLOTS = 4
POLL = 0.3


@contextmanager
def namespace_in(lab: Lab, alone: bool, stopping: threading.Event) -> Iterator[str]:
    """Waits for a free slot, or for all if `alone`, and yields a namespace name that gives no hint of the problem.

    Everything named after it is removed afterwards.
    """
    directory = lab.directory / "slots"
    directory.mkdir(exist_ok=True)
    with ExitStack() as held:
        records = _reserve(lab, directory, SLOTS if alone else 1, stopping, held)
        footprint = footprint_of(lab, f"team-{secrets.token_hex(3)}", alone)
        for record in records:
            record.with_suffix(".partial").write_text(footprint.model_dump_json())
            record.with_suffix(".partial").replace(record)
        try:
            yield footprint.namespace
        finally:
            _clear_recorded(lab, records[0])


def _reserve(lab: Lab, directory: Path, count: int, stopping: threading.Event, held: ExitStack) -> list[Path]:
    """Locks `count` slots, and returns the files for their clean-up records. It cleans up after dead holders too."""
    # A waiter holds this lock, so that nobody overtakes it. Otherwise a problem that needs every slot would starve.
    with ExitStack() as queue_lock:
        while not _try_lock(directory / "door.lock", queue_lock):
            _pause(stopping)
        records: list[Path] = []
        while True:
            for record in (directory / f"{slot}.json" for slot in range(SLOTS)):
                with ExitStack() as briefly:
                    if record not in records and _try_lock(record.with_suffix(".lock"), briefly):
                        _clear_recorded(lab, record)
                        if len(records) < count:
                            records.append(record)
                            held.push(briefly.pop_all())
            if len(records) == count:
                return records
            _pause(stopping)


def _clear_recorded(lab: Lab, record: Path) -> None:
    if record.exists():
        recorded = record.read_text()
        clear(lab, Footprint.model_validate_json(recorded))
        for copy in record.parent.glob("*.json"):
            with suppress(FileNotFoundError):  # Another slot's holder has just finished.
                if copy.read_text() == recorded:
                    copy.unlink()


def _try_lock(path: Path, stack: ExitStack) -> bool:
    try:
        stack.enter_context(FileLock(path, timeout=0))
    except Timeout:
        return False
    return True


def _pause(stopping: threading.Event) -> None:
    if stopping.wait(POLL):
        raise StoppedError("interrupted")
