"""Lists, starts and stops the loops of `pawl serve`. The housekeeping loop and the heartbeat are defined here."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Self

from pawl.config.settings import Level
from pawl.domain.errors import PawlError
from pawl.domain.states import Outcome
from pawl.ledger.database import new_id
from pawl.ledger.incidents import Incident
from pawl.ledger.locks import runs_scope
from pawl.ledger.queue import Job, JobKind
from pawl.ledger.responders import Responder, ResponderKind
from pawl.service.controller.alerts import triage
from pawl.service.controller.context import ControllerContext, log
from pawl.service.controller.loop import Loop
from pawl.service.controller.notifier import Destination, Notifier
from pawl.service.controller.reconciler import Workers
from pawl.service.controller.watcher import NamespaceWatcher
from pawl.service.maintenance import prune_a_batch

ALIVE_FOR = 15
"""Seconds for which the service counts as running after each round of housekeeping."""
SWEEPS_TO_SETTLE = 2


def run_housekeeping(controller: ControllerContext, service: str) -> None:
    """Does what falls due with time, such as reminders and expiries, and queues what a dead process left."""
    ledger, cluster, settings = controller.ledger, controller.cluster, controller.settings
    ledger.jobs.mark_alive(service, cluster, ALIVE_FOR)
    ledger.proposals.remind(cluster, settings.remind_before)
    ledger.drills.end_stale_pages()
    ledger.pages.repeat(cluster, settings.repeat_every)
    ledger.snoozes.expire()
    ledger.pull_requests.call_for_overdue(cluster, controller.config.timing.pull_request_patience)
    for job in _orphans(controller):
        ledger.jobs.add(job)
    _page_for_unhandled_incidents(controller)


def _page_for_unhandled_incidents(controller: ControllerContext) -> None:
    """Pages a person for each lasting incident that neither Pawl nor a person is handling.

    Namespaces whose autonomy level is `observe` are left out.
    """
    responders, settings = controller.ledger.responders, controller.settings
    grace = SWEEPS_TO_SETTLE * settings.watcher.interval
    for incident in responders.without_a_responder(controller.cluster, settings.take_over_for, grace):
        is_observed = controller.config.autonomy.level_of(incident.namespace, "*") is Level.OBSERVE
        if settings.covers(incident.namespace) and not is_observed:
            responders.call_a_person(incident, _reason_to_page(incident, responders.of([incident.id]).get(incident.id)))


def _reason_to_page(incident: Incident, last: Responder | None) -> str:
    report = incident.report
    left = report.reason if report and report.outcome in (Outcome.ESCALATED, Outcome.IMPROVED) else ""
    why = left or "the symptoms last, and Pawl has not been able to deal with them"
    return f"it has not ended since {last.name} took it: {why}" if last and last.kind is ResponderKind.PERSON else why


def _orphans(controller: ControllerContext) -> list[Job]:
    """Jobs for the runs, transactions and pull requests that no process is working on, so a crash loses none."""
    ledger, cluster = controller.ledger, controller.cluster
    runs, records = ledger.incidents.unfinished(cluster), ledger.transactions.unsettled(cluster)
    waiting = {p.run for p in ledger.proposals.pending(cluster) if not ledger.drills.has_ended(p.drill)}
    waiting |= {pause.run for pause in ledger.pauses.all()}
    held = ledger.locks.held(cluster)
    found = [
        *((each.namespace, JobKind.SETTLE, "") for each in ledger.pull_requests.due(cluster)),
        *((r.namespace, JobKind.SETTLE, "") for r in records if (cluster, r.scope) not in held),
        *(
            (run.namespace, JobKind.SETTLE, "") if run.by_hand else (run.namespace, JobKind.RESUME, run.id)
            for run in runs
            if run.id not in waiting and (run.incident or not ledger.storms.is_halting(cluster))
        ),
    ]
    return [
        Job(cluster=cluster, namespace=namespace, kind=kind, subject=subject)
        for namespace, kind, subject in found
        if (cluster, runs_scope(namespace)) not in held and controller.settings.covers(namespace)
    ]


QUEUE_POLL = 0.25
OUTBOX_POLL = 0.5
HOUSEKEEPING_POLL = 1
PRUNING_POLL = 3_600
LONGEST_SILENCE = 900
"""Seconds that a notice may wait before the service counts as unable to reach anyone."""
TIME_TO_END = 20
TIME_FOR_LAST_NOTICES = 10


class Manager:
    """Starts the service's loops, and stops them in order."""

    def __init__(
        self, controller: ControllerContext, destinations: Sequence[Destination], beat: Callable[[], None] | None
    ) -> None:
        self.controller, self._id, self._workers = controller, new_id("svc"), Workers(controller)
        self.notifiers = [Notifier(controller, destination) for destination in destinations]
        loop, retention = partial(Loop, stopping=controller.stopping), controller.settings.retention
        self.loops = [
            loop("triage", QUEUE_POLL, partial(triage, controller)),
            loop("dispatch", QUEUE_POLL, self._workers.dispatch),
            loop("watcher", controller.settings.watcher.interval, NamespaceWatcher(controller).sweep),
            loop("housekeeping", HOUSEKEEPING_POLL, partial(run_housekeeping, controller, self._id)),
            loop("pruning", PRUNING_POLL, partial(prune_a_batch, controller.ledger, retention, controller.cluster)),
        ]
        self._work_loops = list(self.loops)
        self._notifier_loops = [
            Loop(f"notify {n.name}", OUTBOX_POLL, n.drain, controller.notifiers_stopping) for n in self.notifiers
        ]
        self.loops += self._notifier_loops
        if beat and (heartbeat := controller.settings.heartbeat):
            self._work_loops.append(loop("heartbeat", heartbeat.interval, partial(self._heartbeat_if_healthy, beat)))

    def __enter__(self) -> Self:
        for loop in (*self._work_loops, *self._notifier_loops):
            loop.thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.controller.stopping.set()
        _join(self._work_loops)
        self._workers.finish()
        try:
            self._await_last_notices()
        finally:
            self.controller.notifiers_stopping.set()
            _join(self._notifier_loops)
        self.controller.ledger.jobs.mark_stopped(self._id)
        log.info("stopped")

    def _await_last_notices(self) -> None:
        """Gives the notifiers time to empty the outbox.

        No service may follow this one, and a Slack card must not go on showing a change that has been undone.
        """
        deadline = time.monotonic() + TIME_FOR_LAST_NOTICES
        while time.monotonic() < deadline and any(notifier.has_due_notices() for notifier in self.notifiers):
            time.sleep(QUEUE_POLL)

    def _heartbeat_if_healthy(self, beat: Callable[[], None]) -> None:
        """Sends the heartbeat only if every loop works and notices get through, so that its absence alerts the team."""
        # Wait for every loop's first pass, or a service in a crash loop would send a heartbeat at each start.
        while not all(loop.has_run for loop in self.loops):
            if self.controller.stopping.wait(QUEUE_POLL):
                return
        outbox = self.controller.ledger.outbox
        troubles = [
            *(f"{loop.name}: {trouble}" for loop in self.loops if (trouble := loop.trouble)),
            *(f"{n.name} takes no notices" for n in self.notifiers if outbox.undelivered(n.name)[1] > LONGEST_SILENCE),
        ]
        if troubles:
            raise PawlError(f"it is withheld, because {troubles[0]}")
        beat()


def _join(loops: Sequence[Loop]) -> None:
    for loop in loops:
        loop.thread.join(TIME_TO_END)
