"""Everything that the service does by itself, and whether all of it works."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Self

from pawl.domain.errors import PawlError
from pawl.ledger.database import new_id
from pawl.service.duty.chores import Chore
from pawl.service.duty.housekeeping import keep_house
from pawl.service.duty.notifying import Destination, Notifier
from pawl.service.duty.station import Station, log
from pawl.service.duty.triage import triage
from pawl.service.duty.watcher import Watcher
from pawl.service.duty.workers import Workers
from pawl.service.upkeep import prune_a_batch

QUEUE_POLL = 0.25
OUTBOX_POLL = 0.5
HOUSEKEEPING_POLL = 1
PRUNING_POLL = 3_600
LONGEST_SILENCE = 900
"""Seconds that a notice may wait before the service counts as unable to reach anyone."""
TIME_TO_END = 20
TIME_FOR_LAST_NOTICES = 10


class Roster:
    """Starts the service's loops, and stops them in order."""

    def __init__(self, station: Station, destinations: Sequence[Destination], beat: Callable[[], None] | None) -> None:
        self.station, self._id, self._workers = station, new_id("svc"), Workers(station)
        self.notifiers = [Notifier(station, destination) for destination in destinations]
        chore, retention = partial(Chore, stopping=station.stopping), station.settings.retention
        self.chores = [
            chore("triage", QUEUE_POLL, partial(triage, station)),
            chore("dispatch", QUEUE_POLL, self._workers.dispatch),
            chore("watcher", station.settings.watcher.interval, Watcher(station).sweep),
            chore("housekeeping", HOUSEKEEPING_POLL, partial(keep_house, station, self._id)),
            chore("pruning", PRUNING_POLL, partial(prune_a_batch, station.ledger, retention, station.cluster)),
        ]
        self._work_loops = list(self.chores)
        self._notifier_loops = [
            Chore(f"notify {n.name}", OUTBOX_POLL, n.drain, station.leaving) for n in self.notifiers
        ]
        self.chores += self._notifier_loops
        if beat and (heartbeat := station.settings.heartbeat):
            self._work_loops.append(chore("heartbeat", heartbeat.interval, partial(self._heartbeat_if_healthy, beat)))

    def __enter__(self) -> Self:
        for chore in (*self._work_loops, *self._notifier_loops):
            chore.thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.station.stopping.set()
        _join(self._work_loops)
        self._workers.finish()
        try:
            self._await_last_notices()
        finally:
            self.station.leaving.set()
            _join(self._notifier_loops)
        self.station.ledger.jobs.go_off_duty(self._id)
        log.info("stopped")

    def _await_last_notices(self) -> None:
        """Gives the notifiers time to empty the outbox.

        No service may follow this one, and a Slack card must not go on showing a change that has been undone.
        """
        deadline = time.monotonic() + TIME_FOR_LAST_NOTICES
        while time.monotonic() < deadline and any(notifier.has_news() for notifier in self.notifiers):
            time.sleep(QUEUE_POLL)

    def _heartbeat_if_healthy(self, beat: Callable[[], None]) -> None:
        """Sends the heartbeat only if every loop works and notices get through, so that its absence alerts the team."""
        # Wait for every loop's first pass, or a service in a crash loop would send a heartbeat at each start.
        while not all(chore.has_run for chore in self.chores):
            if self.station.stopping.wait(QUEUE_POLL):
                return
        outbox = self.station.ledger.outbox
        troubles = [
            *(f"{chore.name}: {trouble}" for chore in self.chores if (trouble := chore.trouble)),
            *(f"{n.name} takes no notices" for n in self.notifiers if outbox.undelivered(n.name)[1] > LONGEST_SILENCE),
        ]
        if troubles:
            raise PawlError(f"it is withheld, because {troubles[0]}")
        beat()


def _join(chores: Sequence[Chore]) -> None:
    for chore in chores:
        chore.thread.join(TIME_TO_END)
