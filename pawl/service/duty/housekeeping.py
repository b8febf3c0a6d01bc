"""What falls due with time, and what a dead process left behind."""

from pawl.ledger.jobs import Job, Task
from pawl.ledger.locks import claim_scope
from pawl.service.duty.station import Station

ALIVE_FOR = 15


def keep_house(station: Station, service: str) -> None:
    """Does what falls due with time, such as reminders and expiries, and queues what a dead process left."""
    ledger, cluster, settings = station.ledger, station.cluster, station.settings
    ledger.jobs.report_for_duty(service, cluster, ALIVE_FOR)
    ledger.proposals.remind(cluster, settings.remind_before)
    ledger.drills.hush_ended()
    ledger.calls.repeat(cluster, settings.repeat_every)
    ledger.snoozes.expire()
    for job in _orphans(station):
        ledger.jobs.add(job)


def _orphans(station: Station) -> list[Job]:
    """Jobs for the runs and transactions that no process is working on. This replaces any job that a crash lost."""
    ledger, cluster = station.ledger, station.cluster
    runs, records = ledger.incidents.unfinished(cluster), ledger.transactions.unsettled(cluster)
    waiting = {p.run for p in ledger.proposals.pending(cluster) if not p.drill or _is_open(station, p.drill)}
    waiting |= {pause.run for pause in ledger.pauses.all()}
    held = ledger.locks.held(cluster)
    found = [
        *((r.namespace, Task.SETTLE, "") for r in records if (cluster, r.scope) not in held),
        *(
            (run.namespace, Task.SETTLE, "") if run.by_hand else (run.namespace, Task.RESUME, run.id)
            for run in runs
            if run.id not in waiting and (run.incident or not ledger.storms.holds_back(cluster))
        ),
    ]
    return [
        Job(cluster=cluster, namespace=namespace, kind=task, subject=subject)
        for namespace, task, subject in found
        if (cluster, claim_scope(namespace)) not in held and station.settings.covers(namespace)
    ]


def _is_open(station: Station, drill: str) -> bool:
    found = station.ledger.drills.get(drill)
    return found is not None and found.is_open
