"""The pull requests of approved proposals. Each is stored before it is opened, and kept due until it has ended."""

import time

from pydantic import Field

from pawl.domain.errors import RefusedError
from pawl.domain.git import PullRequestStatus, Stage
from pawl.domain.objects import Json, Value
from pawl.domain.plans import Write
from pawl.domain.redaction import redact_text
from pawl.domain.reports import Report
from pawl.domain.states import IN_THE_CLUSTER
from pawl.evidence.baseline import Baseline
from pawl.ledger.audit import announce
from pawl.ledger.database import Connection, Store, document, transactional
from pawl.ledger.incidents import store_outcome
from pawl.ledger.locks import Lock
from pawl.ledger.outbox import end_pages, open_page

_RECORDS = """
    SELECT r.*, p.incident, p.transaction, namespace, due_at IS NOT NULL AS is_followed,
        ARRAY(SELECT write FROM journal j WHERE j.transaction = p.transaction AND j.state = ANY(%s) ORDER BY position)
            AS writes
    FROM pull_requests r JOIN proposals p ON p.id = r.proposal JOIN incidents i ON i.id = p.incident"""
_HERE = "cluster = coalesce(%s, cluster) AND namespace = coalesce(%s, namespace)"
_ITS_CALLS = "incident = %s AND subject = %s"


class Progress(Value):
    """What Pawl remembers between two looks at a pull request."""

    number: int = 0
    merge_commit: str = ""
    since: float = Field(default_factory=time.time)
    """When it reached its present stage, in seconds since the epoch."""
    doubted_since: float = 0
    """Since when it has seemed to conflict or to be stale."""
    baseline: Baseline | None = None
    """The latest from before the change could act."""
    fingerprint: str = ""
    """A hash, as of the baseline, of the live fields that the sync will change."""
    synced_at: float = 0
    """When the sync changed those fields."""
    last_sync: str = ""
    """The reconciler's latest sync before the pause ended."""
    symptoms: dict[str, float] = {}
    """The size of each that its approver knew of, or that a person has been called for since."""
    worse_since: float = 0
    waits_for_a_schedule: bool = False
    """Whether all that the synced change awaits is a CronJob's next run."""


class PullRequestRecord(Value):
    proposal: str
    incident: str
    namespace: str
    transaction: str | None
    """The one that has made the repair live, under a pause."""
    status: PullRequestStatus
    progress: Progress
    is_followed: bool


def begin_pull_request(db: Connection, proposal: str, progress: Progress) -> None:
    status = PullRequestStatus(proposal=proposal)
    query = "INSERT INTO pull_requests VALUES (%s, %s, %s) ON CONFLICT DO NOTHING"
    db.execute(query, [proposal, document(status), document(progress)])


class PullRequests(Store):
    @transactional
    def begin(self, db: Connection, lock: Lock, proposal: str, progress: Progress) -> None:
        """Uses up the proposal's approval for a pull request."""
        lock.hold(db)
        usable = "id = %s AND (state = 'approved' AND expires_at > now() OR state = 'used')"
        if not db.execute(f"UPDATE proposals SET state = 'used' WHERE {usable}", [proposal]).rowcount:
            raise RefusedError(f"the approval of {proposal} has expired or has been withdrawn")
        begin_pull_request(db, proposal, progress)

    @transactional
    def update(
        self, db: Connection, lock: Lock, record: PullRequestRecord, wait: float, report: Report | None, call: bool
    ) -> None:
        """Stores it together with all that follows from it: the notice, the incident's report, and the call."""
        status, key = record.status, (record.incident, record.proposal)
        lock.hold(db)
        [row] = db.execute("SELECT status FROM pull_requests WHERE proposal = %s", [record.proposal]).fetchall()
        db.execute(
            """UPDATE pull_requests SET status = %s, progress = %s, due_at = now() + %s * interval '1 second'
               WHERE proposal = %s""",
            [document(status), document(record.progress), wait if record.is_followed else None, record.proposal],
        )
        stored = PullRequestStatus.model_validate(row["status"])
        # A refusal that needs a person may follow a failure that did not.
        if _gist(status) != _gist(stored) or (call and status.problem != stored.problem):
            announce(db, *key, status.event, str(status))
            if status.stage is not stored.stage:
                end_pages(db, f"the pull request {status.stage.meaning}", _ITS_CALLS, *key)
            if report:
                store_outcome(db, report)
            if call:
                open_page(db, *key, status.event, str(status))
            latest = f"UPDATE calls SET reason = %s WHERE ended_by IS NULL AND {_ITS_CALLS}"
            db.execute(latest, [redact_text(str(status)), *key])
        if not record.is_followed and not status.stage.needs_a_person:
            end_pages(db, str(status), _ITS_CALLS, *key)

    @transactional
    def call_for_overdue(self, db: Connection, cluster: str, patience: float) -> None:
        """Calls a person each `patience` seconds for which one lasts. It needs neither the forge nor the cluster.

        Nobody is needed while a synced change only waits for a CronJob's next run.
        """
        overdue = "due_at IS NOT NULL AND cluster = %s AND called_at <= now() - %s * interval '1 second'"
        for record in _where(db, overdue, cluster, patience):
            status = record.status
            if record.progress.waits_for_a_schedule and status.stage is Stage.SYNCED and not status.paused:
                continue
            db.execute("UPDATE pull_requests SET called_at = now() WHERE proposal = %s", [record.proposal])
            open_page(db, record.incident, record.proposal, record.status.event, str(record.status))

    @transactional
    def of(self, db: Connection, incident: str) -> list[PullRequestRecord]:
        return _where(db, "p.incident = %s", incident)

    @transactional
    def followed(
        self, db: Connection, cluster: str | None = None, namespace: str | None = None
    ) -> list[PullRequestRecord]:
        return _where(db, f"due_at IS NOT NULL AND {_HERE}", cluster, namespace)

    @transactional
    def due(self, db: Connection, cluster: str, namespace: str | None = None) -> list[PullRequestRecord]:
        return _where(db, f"due_at <= now() AND {_HERE}", cluster, namespace)


def _where(db: Connection, condition: str, *params: object) -> list[PullRequestRecord]:
    rows = db.execute(f"{_RECORDS} WHERE {condition} ORDER BY created_at", [[*IN_THE_CLUSTER], *params])
    return list(map(_record, rows))


def _record(row: Json) -> PullRequestRecord:
    """Only the journal says whether a sync is paused, since an undo resumes it too."""
    paused = [str(write.target) for write in map(Write.model_validate, row["writes"]) if write.pauses_sync]
    return PullRequestRecord.model_validate(row | {"status": row["status"] | {"paused": paused}})


def _gist(status: PullRequestStatus) -> object:
    """What is worth a notice when it changes."""
    return status.model_dump(exclude={"problem", "url"}), bool(status.problem)
