"""The results file. It is rewritten whole after each row, so a stopped run keeps what it measured."""

import json
import statistics
import threading
from collections import Counter
from pathlib import Path

from pawl.domain.objects import Json

COUNTED = ("applied", "kept", "undone", "false_resolved", "incidents", "calls", "minutes")


class Results:
    def __init__(self, path: Path, about: Json) -> None:
        """`about` goes into each new row, since the file may hold rows of several runs."""
        self._path, self._about, self._lock = path, about, threading.Lock()
        stored = json.loads(path.read_text()) if path.exists() else {"rows": [], "failures": []}
        self._rows: dict[tuple[str, int], Json] = {(row["part"], row["number"]): row for row in stored["rows"]}
        self._failures: list[Json] = stored["failures"]

    def missing(self, part: str, count: int) -> list[int]:
        return [number for number in range(count) if (part, number) not in self._rows]

    def forget(self, part: str) -> None:
        self._rows = {key: row for key, row in self._rows.items() if row["part"] != part}
        self._failures = [failure for failure in self._failures if failure["part"] != part]

    def record(self, part: str, number: int, row: Json) -> None:
        with self._lock:
            self._rows[part, number] = {"part": part, "number": number, **row, **self._about}
            self._write()
        print(part, number, json.dumps({key: row[key] for key in (*COUNTED, "seconds") if key in row}), flush=True)

    def record_failure(self, part: str, error: Exception) -> None:
        """Records a failure of the measurement itself.

        It counts neither for Pawl nor against it, and stays in the file.
        """
        with self._lock:
            self._failures.append({"part": part, "error": f"{type(error).__name__}: {error}"})
            self._write()
        print(part, "could not be measured:", error, flush=True)

    def summary(self) -> Json:
        parts = sorted({part for part, _ in self._rows})
        return {part: _summarise([row for row in self._rows.values() if row["part"] == part]) for part in parts}

    def _write(self) -> None:
        rows = [self._rows[key] for key in sorted(self._rows)]
        document = {"summary": self.summary(), "failures": self._failures, "rows": rows}
        partial = self._path.with_suffix(".partial")
        partial.write_text(json.dumps(document, indent=2) + "\n")
        partial.replace(self._path)


def _summarise(rows: list[Json]) -> Json:
    summary: Json = {"runs": len(rows)} | {key: sum(row[key] for row in rows) for key in COUNTED if key in rows[0]}
    if "attempts" in rows[0]:  # A useless change that only ran out of time proves less than one that was judged.
        summary["verdicts"] = Counter(attempt["verdict"] or "none" for row in rows for attempt in row["attempts"])
    if "seconds" not in rows[0]:
        return summary
    seconds = [row["seconds"] for row in rows if row["seconds"] is not None]
    return summary | {
        "timed": len(seconds),
        "median_seconds": round(statistics.median(seconds), 1) if seconds else None,
        "max_seconds": max(seconds, default=None),
    }
