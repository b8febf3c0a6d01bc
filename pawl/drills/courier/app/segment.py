"""A journal member's data file: one entry a line, each with its checksum."""

import threading
import zlib
from collections.abc import Iterable
from pathlib import Path


class ChecksumError(Exception):
    """The file is not what was written."""


def _record(entry: bytes) -> bytes:
    return b"%08x %b\n" % (zlib.crc32(entry), entry)


class Segment:
    def __init__(self, path: Path) -> None:
        self._lock = threading.Lock()
        self.entries: set[str] = set()
        path.touch()
        for number, line in enumerate(path.read_bytes().splitlines(keepends=True), 1):
            entry = line[9:-1]
            if line != _record(entry):
                raise ChecksumError(f"{path}: corrupt record {number}: crc mismatch")
            self.entries.add(entry.decode())
        self._file = path.open("ab", buffering=0)

    def add(self, entries: Iterable[str]) -> None:
        with self._lock:
            new = set(entries) - self.entries
            self._file.write(b"".join(_record(entry.encode()) for entry in new))
            self.entries = self.entries | new  # A new set, so that readers need no lock.
