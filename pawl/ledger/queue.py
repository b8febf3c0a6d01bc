"""The service's work queue, and which services are alive to take jobs from it."""

from enum import StrEnum

from pawl.domain.objects import Value
from pawl.domain.redaction import redact_text
from pawl.ledger.audit import PAWL
from pawl.ledger.database import Connection, Store, transactional

PAUSE_BETWEEN_INVESTIGATIONS = 1
"""Seconds. Without a pause, an alert storm would keep a worker investigating and starve the intake of alerts."""
STUCK_AFTER_FAILURES = 3
"""A job that has failed this often counts as stuck, and people are told."""
_THIS_JOB = "cluster = %s AND namespace = %s AND kind = %s AND subject = %s"


class JobKind(StrEnum):
    """The kinds of job, in the order in which a namespace's jobs are done."""

    UNDO = "undo"
    """Undo the incident, proposal or transaction that `subject` names."""
    RESUME = "resume"
    """Resume the run that `subject` names."""
    STEP = "step"
    """Resume that run for one node only."""
    SETTLE = "settle"
    """Recover what a dead process left, record commits that have been reverted, and follow pull requests."""
    REVIEW = "review"
    """Investigate the namespace, including its known incidents."""
    LOOK = "look"
    """Investigate for alerts, leaving known incidents alone. For both, `subject` is a drill's id or empty."""


class Job(Value):
    cluster: str
    namespace: str
    kind: JobKind
    subject: str = ""
    actor: str = PAWL
    asked: int = 1
    failures: int = 0

    @property
    def key(self) -> tuple[str, str, str, str]:
        return self.cluster, self.namespace, self.kind, self.subject


def enqueue(db: Connection, job: Job) -> bool:
    """Queues a job, and returns False if it was queued already.

    A person who asks for a job that Pawl had queued becomes its actor.
    """
    stored = db.execute(
        """INSERT INTO jobs AS old VALUES (%s, %s, %s, %s, %s)
           ON CONFLICT (cluster, namespace, kind, subject) DO UPDATE
           SET asked = old.asked + 1, actor = coalesce(nullif(old.actor, %s), excluded.actor) RETURNING asked""",
        [*job.key, redact_text(job.actor), PAWL],
    )
    return bool(stored.fetchall()[0]["asked"] == 1)


class JobQueue(Store):
    @transactional
    def add(self, db: Connection, job: Job) -> bool:
        return enqueue(db, job)

    def due(self, cluster: str, namespace: str | None = None) -> list[Job]:
        rows = self._database.rows(
            """SELECT * FROM jobs WHERE cluster = %s AND namespace = coalesce(%s, namespace) AND due_at <= now()
               ORDER BY due_at""",
            *(cluster, namespace),
        )
        return sorted(map(Job.model_validate, rows), key=lambda job: list(JobKind).index(job.kind))

    def finish(self, job: Job) -> None:
        """Removes a job, unless it was asked for again while it ran."""
        self._database.rows(f"DELETE FROM jobs WHERE {_THIS_JOB} AND asked = %s", *job.key, job.asked)
        if job.kind is JobKind.LOOK:
            self.postpone(job, PAUSE_BETWEEN_INVESTIGATIONS)

    def postpone(self, job: Job, seconds: float, failed: bool = False) -> None:
        self._database.rows(
            f"UPDATE jobs SET due_at = now() + %s * interval '1 second', failures = failures + %s WHERE {_THIS_JOB}",
            *(seconds, int(failed), *job.key),
        )

    def yield_to_others(self, cluster: str, namespace: str) -> None:
        """Moves a namespace's jobs to the back of the queue, because another process is working there."""
        query = "UPDATE jobs SET due_at = greatest(due_at, now()) WHERE cluster = %s AND namespace = %s"
        self._database.rows(query, cluster, namespace)

    def count(self, cluster: str) -> int:
        return int(self._database.rows("SELECT count(*) FROM jobs WHERE cluster = %s", cluster)[0]["count"])

    def mark_alive(self, service: str, cluster: str, seconds: float) -> None:
        """Records that a service is alive for the next `seconds`."""
        self._database.rows(
            """INSERT INTO services VALUES (%s, %s, now() + %s * interval '1 second')
               ON CONFLICT (id) DO UPDATE SET alive_until = excluded.alive_until""",
            *(service, cluster, seconds),
        )

    def mark_stopped(self, service: str) -> None:
        self._database.rows("DELETE FROM services WHERE id = %s OR alive_until < now()", service)

    def is_served(self, cluster: str | None = None) -> bool:
        query = "SELECT 1 FROM services WHERE cluster = coalesce(%s, cluster) AND alive_until > now()"
        return bool(self._database.rows(query, cluster))
