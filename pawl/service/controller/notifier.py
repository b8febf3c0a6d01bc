"""Delivers the outbox's notices to one destination, retrying each until it arrives."""

import time
from typing import Protocol

from pawl.domain.errors import DeliveryError
from pawl.ledger.outbox import Notice
from pawl.service.controller.context import ControllerContext, log

BATCH = 20
LONGEST_BACKOFF = 60
RENEW_EVERY = 3_600


class Destination(Protocol):
    """Somewhere to send notices, such as Slack or a webhook."""

    @property
    def name(self) -> str:
        """Stays the same across restarts, and differs between clusters. It holds no credential."""

    def deliver(self, notice: Notice) -> None:
        """Raises DeliveryError unless the notice has arrived. It may be given the same one again."""


class Notifier:
    def __init__(self, controller: ControllerContext, destination: Destination) -> None:
        self.name = destination.name
        self._controller, self._destination = controller, destination
        self._subscribe()

    def drain(self) -> bool:
        """Delivers a batch of notices, and returns True if more may be waiting."""
        controller, outbox = self._controller, self._controller.ledger.outbox
        if time.monotonic() > self._subscribed_at + RENEW_EVERY:
            self._subscribe()
        if not self.has_due_notices():
            return False
        turn = controller.ledger.locks.try_acquire(
            controller.cluster, f"notify/{self.name}", controller.config.timing.lease
        )
        if turn is None:
            return False
        with turn:
            for notice in outbox.due(self.name, BATCH):
                turn.check()
                if controller.notifiers_stopping.is_set() or not self._send(notice):
                    return False
        return True

    def has_due_notices(self) -> bool:
        """Whether any notice is due. One that is backing off after a failure is not."""
        outbox = self._controller.ledger.outbox
        outbox.distribute()
        return bool(outbox.due(self.name, 1))

    def _send(self, notice: Notice) -> bool:
        outbox, backoff = self._controller.ledger.outbox, min(2**notice.tries, LONGEST_BACKOFF)
        try:
            self._destination.deliver(notice)
        except DeliveryError as error:
            log.warning("a notice was not delivered: %s", error, extra={"destination": self.name, "notice": notice.id})
            outbox.failed(self.name, notice, str(error), backoff if error.retry_after is None else error.retry_after)
            self._controller.notifiers_stopping.wait(error.retry_after or 0)
            return False
        except Exception as error:
            # Otherwise it would block all other notices.
            outbox.failed(self.name, notice, type(error).__name__, backoff)
            raise
        outbox.delivered(self.name, notice)
        return True

    def _subscribe(self) -> None:
        self._controller.ledger.outbox.subscribe(self.name, self._controller.cluster)
        self._subscribed_at = time.monotonic()
