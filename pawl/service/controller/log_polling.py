"""Decides when to read the logs of namespaces in which only a log would show that calls fail.

Logs cannot be watched, so these namespaces are polled in turn, within a fixed share of the CPU.
"""

import time
from collections.abc import Callable, Collection, Iterator

SHARE_OF_A_CORE = 0.015
SHORTEST_TURN = 60
"""Seconds before the same namespace's logs are read again."""


class LogPolling:
    def __init__(self, clock: Callable[[], float] = time.monotonic, cpu: Callable[[], float] = time.process_time):
        self._clock, self._cpu = clock, cpu
        self._read_at: dict[str, float] = {}
        self._credit, self._credited_at = 0.0, clock()

    def note(self, namespace: str, needs_logs: bool) -> None:
        """Notes that a namespace has just been observed, for whatever reason."""
        self._read_at.pop(namespace, None)
        if needs_logs:
            self._read_at[namespace] = self._clock()

    def turns(self, quiet: Collection[str]) -> Iterator[str]:
        """Yields the `quiet` namespaces that there is CPU time for, the longest unread first.

        The CPU time that the caller uses between two of them counts against the budget. Namespaces that are not quiet
        are forgotten, since each is either gone or observed anyway.
        """
        now = self._clock()
        earned = (now - self._credited_at) * SHARE_OF_A_CORE
        self._credit, self._credited_at = min(self._credit + earned, SHORTEST_TURN * SHARE_OF_A_CORE), now
        self._read_at = {name: at for name, at in self._read_at.items() if name in quiet}
        for namespace, read_at in list(self._read_at.items()):
            if self._credit <= 0 or now - read_at < SHORTEST_TURN:
                return
            began = self._cpu()
            yield namespace
            self._credit -= self._cpu() - began
