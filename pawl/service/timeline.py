"""The timeline of `pawl changes`. It never writes to the cluster, and starts no database."""

import os
from datetime import datetime
from typing import Self

from pydantic import Field

from pawl.domain.objects import Ref, Value
from pawl.domain.redaction import redact_text
from pawl.evidence.changes import Happened, TimelineEntry, timeline
from pawl.evidence.cluster_state import cluster_identity, namespace_uid
from pawl.evidence.collector import Collector
from pawl.evidence.evidence import Evidence
from pawl.home import home
from pawl.ledger.embedded import EmbeddedServer
from pawl.ledger.ledger import open_ledger
from pawl.service.diagnosis import collector_for
from pawl.service.options import Options
from pawl.service.views import FieldChangeView, to_the_second

NO_HISTORY = "Pawl had no history of this namespace, so a deleted object or an overwritten value may be missing here"
OLDER_VERSIONS_BYTES = 50_000_000
NO_SECRETS = "Secrets were not looked at: `secret_times: true` adds their names and times"


class ObjectChangeView(Ref):
    """One change to an object: when, by whom, and each field's old and new value."""

    what: Happened
    at: datetime | None
    between: list[datetime] | None = Field(
        default=None, description="Where `at` is unknown: the last reading without the change, and the first with it."
    )
    seconds_before_symptoms: int | None
    author: str | None
    source: str
    fields: list[FieldChangeView]

    @classmethod
    def of_edit(cls, edit: TimelineEntry, onset: float | None) -> Self:
        return cls(
            **dict(edit.target),
            what=edit.what,
            at=to_the_second(edit.at),
            between=list(filter(None, map(to_the_second, edit.between))) if edit.between else None,
            seconds_before_symptoms=round(onset - edit.at) if onset and edit.at else None,
            author=edit.author,
            source=edit.source,
            fields=list(map(FieldChangeView.of, edit.changes)),
        )


class TimelineView(Value):
    """What changed in a namespace, beside the start of the symptoms."""

    namespace: str
    symptoms_since: datetime | None
    changes: list[ObjectChangeView]
    older: int = Field(description="How many changes lie further back.")
    notes: list[str]


def changes(options: Options, namespace: str, seconds: float) -> TimelineView:
    """What changed in the namespace in the last `seconds`, and every change whose time is unknown."""
    collector = collector_for(options)
    evidence, was_recorded = _gather(collector, namespace)
    evidence = collector.with_secret_times(evidence)
    edits = timeline(evidence)
    recent = [edit for edit in edits if edit.latest is None or edit.latest >= evidence.view.taken_at - seconds]
    notes = list(map(redact_text, evidence.notes))
    if not was_recorded:
        notes.append(NO_HISTORY)
    if left_out := evidence.history.left_out:
        notes.append(f"the {left_out} oldest versions were too many to read, so their changes are merged or missing")
    if evidence.secret_times is None and not collector.config.secret_times:
        notes.append(NO_SECRETS)
    return TimelineView(
        namespace=namespace,
        symptoms_since=to_the_second(evidence.onset),
        changes=[ObjectChangeView.of_edit(edit, evidence.onset) for edit in recent],
        older=len(edits) - len(recent),
        notes=notes,
    )


def _gather(collector: Collector, namespace: str) -> tuple[Evidence, bool]:
    """Reads the namespace, and records it if a database is already running. Also says whether it had a history."""
    uid, embedded = namespace_uid(collector.kube, namespace), EmbeddedServer(home())
    if not (os.environ.get("PAWL_DATABASE_URL") or (embedded.exists and embedded.is_running())):
        return collector.gather(namespace), False
    with open_ledger() as ledger:
        cluster = collector.config.cluster_id or cluster_identity(collector.kube)
        stored = ledger.histories.load(cluster, namespace, uid, OLDER_VERSIONS_BYTES)
        own_work = ledger.transactions.recent_work(cluster, namespace)
        evidence = collector.gather(namespace, stored.history, own_work=own_work)
        return ledger.histories.record(stored, evidence), bool(stored.history.read_at)
