"""The timeline of `pawl changes`. It never writes to the cluster, and creates no database."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from datetime import datetime
from typing import Self

from pydantic import Field

from pawl.agents.selection import Selection
from pawl.domain.objects import Ref, Value
from pawl.domain.redaction import redact_text
from pawl.evidence.changes import Happened, TimelineEntry, timeline
from pawl.evidence.cluster_state import cluster_identity, namespace_uid
from pawl.evidence.collector import Collector
from pawl.evidence.evidence import Evidence
from pawl.home import home
from pawl.ledger.embedded import EmbeddedServer
from pawl.ledger.histories import StoredHistory
from pawl.ledger.ledger import Ledger, open_ledger
from pawl.service.diagnosis import CONCURRENCY, collector_for
from pawl.service.options import Options
from pawl.service.selection import Targets, select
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


def changes(options: Options, targets: Targets, seconds: float) -> list[TimelineView]:
    """For each namespace, what changed in the last `seconds`, and every change whose time is unknown."""
    collector = collector_for(options)
    namespaces = select(collector.kube, Targets(targets.namespaces))
    with _existing_ledger() as ledger, ThreadPoolExecutor(CONCURRENCY) as pool:
        histories = (_stored(collector, ledger, name).history for name in namespaces if ledger and targets.words)
        recorded = [ref for history in histories for ref in history.versions if ref.namespace in namespaces]
        chosen = select(collector.kube, targets, recorded) if targets.is_narrowed else namespaces
        return list(pool.map(lambda name: _timeline_of(collector, ledger, name, chosen[name], seconds), chosen))


def _timeline_of(
    collector: Collector, ledger: Ledger | None, namespace: str, selected: list[Ref], seconds: float
) -> TimelineView:
    evidence, was_recorded = _gather(collector, ledger, namespace)
    evidence = collector.with_secret_times(evidence)
    related = Selection(evidence, selected).related if selected else None
    edits = [edit for edit in timeline(evidence) if related is None or edit.target in related]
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


def _existing_ledger() -> AbstractContextManager[Ledger | None]:
    """The ledger, if there is one. An embedded database that has stopped still holds the journal, so it is started."""
    return open_ledger() if os.environ.get("PAWL_DATABASE_URL") or EmbeddedServer(home()).exists else nullcontext()


def _gather(collector: Collector, ledger: Ledger | None, namespace: str) -> tuple[Evidence, bool]:
    """Reads the namespace, and records it if there is a ledger. Also says whether it had a history."""
    if ledger is None:
        return collector.gather(namespace), False
    stored = _stored(collector, ledger, namespace)
    own_work = ledger.transactions.recent_work(stored.cluster, namespace)
    evidence = collector.gather(namespace, stored.history, own_work=own_work)
    return ledger.histories.record(stored, evidence), bool(stored.history.read_at)


def _stored(collector: Collector, ledger: Ledger, namespace: str) -> StoredHistory:
    cluster = cluster_identity(collector.kube, collector.config.cluster_id)
    return ledger.histories.load(cluster, namespace, namespace_uid(collector.kube, namespace), OLDER_VERSIONS_BYTES)
