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
    """Waits for room, and gives a name that says nothing of the problem. All that bears it is removed afterwards."""
    directory = lab.directory / "slots"
    directory.mkdir(exist_ok=True)
    with ExitStack() as held:
        notes = _reserve(lab, directory, SLOTS if alone else 1, stopping, held)
        footprint = footprint_of(lab, f"team-{secrets.token_hex(3)}", alone)
        for note in notes:
            note.with_suffix(".partial").write_text(footprint.model_dump_json())
            note.with_suffix(".partial").replace(note)
        try:
            yield footprint.namespace
        finally:
            _clear_noted(lab, notes[0])


def _reserve(lab: Lab, directory: Path, count: int, stopping: threading.Event, held: ExitStack) -> list[Path]:
    # Whoever waits keeps the door shut, or a problem that needs every slot would never get them.
    with ExitStack() as door:
        while not _try_lock(directory / "door.lock", door):
            _pause(stopping)
        notes: list[Path] = []
        while True:
            for note in (directory / f"{slot}.json" for slot in range(SLOTS)):
                with ExitStack() as briefly:
                    if note not in notes and _try_lock(note.with_suffix(".lock"), briefly):
                        _clear_noted(lab, note)
                        if len(notes) < count:
                            notes.append(note)
                            held.push(briefly.pop_all())
            if len(notes) == count:
                return notes
            _pause(stopping)


def _clear_noted(lab: Lab, note: Path) -> None:
    if note.exists():
        noted = note.read_text()
        clear(lab, Footprint.model_validate_json(noted))
        for copy in note.parent.glob("*.json"):
            with suppress(FileNotFoundError):  # Another slot's holder has just finished.
                if copy.read_text() == noted:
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
