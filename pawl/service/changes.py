"""The timeline of changes, for a person. It never writes to the cluster, and starts no database."""

import os

from pawl.domain.objects import Json
from pawl.domain.redaction import redact_text
from pawl.home import home
from pawl.ledger.embedded import EmbeddedServer
from pawl.ledger.ledger import open_ledger
from pawl.sensing.history import Snapshot
from pawl.sensing.senses import Senses
from pawl.sensing.timeline import Edit, timeline
from pawl.sensing.view import cluster_identity, namespace_uid
from pawl.service.diagnosing import senses_for
from pawl.service.documents import change_document, timestamp
from pawl.service.options import Options

NO_SNAPSHOT = "no known-good snapshot was at hand, so a deleted object or an overwritten value may be missing here"
NO_SECRETS = "Secrets were not looked at: `secret_times: true` adds their names and times"


def changes(options: Options, namespace: str, seconds: float) -> Json:
    senses = senses_for(options)
    snapshot = _snapshot(senses, namespace, namespace_uid(senses.kube, namespace))
    evidence = senses.with_secret_times(senses.gather(namespace, snapshot))
    edits = timeline(evidence)
    recent = [edit for edit in edits if edit.at is None or edit.at >= evidence.view.taken_at - seconds]
    unlooked = evidence.secret_times is None and not senses.config.secret_times
    return {
        "namespace": namespace,
        "symptoms_since": timestamp(evidence.onset),
        "changes": [_document(edit, evidence.onset) for edit in recent],
        "older": len(edits) - len(recent),
        "notes": [*map(redact_text, evidence.notes), *[NO_SNAPSHOT] * (not snapshot), *[NO_SECRETS] * unlooked],
    }


def _snapshot(senses: Senses, namespace: str, uid: str) -> Snapshot | None:
    embedded = EmbeddedServer(home())
    if not (os.environ.get("PAWL_DATABASE_URL") or (embedded.exists and embedded.is_running())):
        return None
    with open_ledger() as ledger:
        return ledger.snapshots.latest(senses.config.cluster_id or cluster_identity(senses.kube), namespace, uid)


def _document(edit: Edit, onset: float | None) -> Json:
    return {
        **edit.target.model_dump(),
        "what": edit.what,
        "at": timestamp(edit.at),
        "seconds_before_symptoms": round(onset - edit.at) if onset and edit.at else None,
        "author": edit.author,
        "source": edit.source,
        "fields": list(map(change_document, edit.changes)),
    }
