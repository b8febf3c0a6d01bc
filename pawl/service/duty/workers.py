"""Takes jobs from the queue. A namespace's are done in order, under the claim that commands take too."""

from concurrent.futures import Future, ThreadPoolExecutor

from pawl.domain.errors import LockLostError, StoppingError
from pawl.ledger.audit import EventKind
from pawl.ledger.jobs import Job, Task
from pawl.ledger.locks import Lock, claim_scope
from pawl.service.duty.chores import described, log_failure
from pawl.service.duty.station import Station
from pawl.service.duty.tasks import perform

LONGEST_BACKOFF = 60
FAILURES_TO_TELL = 3


class Workers:
    """A pool of threads that take jobs from the queue, one namespace to a thread."""

    def __init__(self, station: Station) -> None:
        self._station = station
        self._pool = ThreadPoolExecutor(2 * station.settings.workers, thread_name_prefix="worker")
        self._busy: dict[str, Future[None]] = {}

    def dispatch(self) -> None:
        station = self._station
        for namespace in [namespace for namespace, work in self._busy.items() if work.done()]:
            self._busy.pop(namespace).result()
        for job in station.ledger.jobs.due(station.cluster):
            # Taking a change back cannot wait for other repairs to end, so it has workers in reserve.
            limit = station.settings.workers * (2 if job.kind in (Task.UNDO, Task.SETTLE) else 1)
            if job.namespace not in self._busy and len(self._busy) < limit:
                self._busy[job.namespace] = self._pool.submit(self._work_on, job.namespace)

    def finish(self) -> None:
        """Waits for each worker to undo any transaction that it has open."""
        self._pool.shutdown()

    def _work_on(self, namespace: str) -> None:
        station, jobs = self._station, self._station.ledger.jobs
        claim = station.ledger.locks.try_acquire(station.cluster, claim_scope(namespace), station.config.timing.lease)
        if claim is None:
            jobs.yield_to_others(station.cluster, namespace)
            return
        with claim:
            while not station.stopping.is_set() and (due := jobs.due(station.cluster, namespace)):
                if not self._attempt(claim, due[0]):
                    return  # An outage may have cost the claim, so the next job takes it anew.

    def _attempt(self, claim: Lock, job: Job) -> bool:
        ledger = self._station.ledger
        try:
            wait = perform(self._station, claim, job)
        except StoppingError:
            return False
        except LockLostError:
            raise
        except Exception as error:  # noqa: BLE001 - The job is tried again, and people are told.
            log_failure(job.kind, error, namespace=job.namespace)
            ledger.jobs.postpone(job, min(2**job.failures, LONGEST_BACKOFF), failed=True)
            if job.failures + 1 == FAILURES_TO_TELL:
                detail = f"Pawl cannot {job.kind} there, and keeps trying: {described(error)}"
                ledger.audit.tell(None, f"namespace/{job.namespace}", EventKind.STUCK, detail, cluster=job.cluster)
            return False
        if wait:
            ledger.jobs.postpone(job, wait)
        else:
            ledger.jobs.finish(job)
        return True
