"""Counters in Prometheus' text format."""

import threading
from collections.abc import Iterable

_lock = threading.Lock()
_series: dict[str, float] = {}


class Counter:
    def __init__(self, name: str, label: str, known: Iterable[object] = ()) -> None:
        self._name, self._label = name, label
        for value in known:  # A rate misses the first events of a series that did not start at zero.
            self.add(value, 0)

    def add(self, value: object, amount: float = 1) -> None:
        key = f'{self._name}{{{self._label}="{value}"}}'
        with _lock:
            _series[key] = _series.get(key, 0) + amount


def exposition() -> str:
    with _lock:
        return "".join(f"{key} {value}\n" for key, value in sorted(_series.items()))
