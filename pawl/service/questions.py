"""Answers what a person asks in their own words: a complaint about a namespace, or a question about an incident.

Neither changes the cluster or the ledger.
"""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from pawl.agents.complaints import NO_MODEL, checked_ask, unused_words_notes
from pawl.agents.context import DiagnosisContext
from pawl.agents.llm import loop
from pawl.agents.llm.session import ModelSession
from pawl.domain.conversation import EvidenceItem, EvidenceKind, Usage
from pawl.domain.errors import ClusterError, ModelError, OverloadedError, RefusedError, UsageError
from pawl.domain.redaction import redact_text
from pawl.domain.reports import Report
from pawl.domain.states import Outcome
from pawl.evidence.cluster_state import ClusterState, namespace_uid, read_cluster_state
from pawl.evidence.evidence import Evidence
from pawl.evidence.history import History
from pawl.ledger.ledger import Ledger, open_ledger
from pawl.orchestrator.forks import checkpoints_of
from pawl.service.connections import cluster_context_of
from pawl.service.diagnosis import examine
from pawl.service.forks.context import latest_run
from pawl.service.options import Options
from pawl.service.postmortem import postmortem
from pawl.service.queries import incident_of
from pawl.service.views import AnswerView, ReportView
from pawl.transaction.context import ClusterContext

MAX_AT_ONCE = 2
RECORD_CHARACTERS = 16_000
EVIDENCE_CHARACTERS = 24_000
_free_slots = threading.BoundedSemaphore(MAX_AT_ONCE)


def investigate(ctx: ClusterContext, namespace: str, complaint: str) -> ReportView:
    """What `pawl diagnose --ask` does, with the history that the ledger has."""
    ask = checked_ask(complaint)
    with _question_slot():
        try:
            evidence = ctx.collector.gather(namespace, _history_of(ctx, namespace))
        except ClusterError as error:
            return ReportView.of(Report(namespace=namespace, outcome=Outcome.UNKNOWN, reason=str(error)))
        return ReportView.of(examine(ctx.collector, ctx.model, evidence, ask))


def answer(ctx: ClusterContext, subject: str, question: str) -> AnswerView:
    """Answers from the incident's record, and from all that a model was shown during it."""
    ask, incident = checked_ask(question), incident_of(ctx.ledger, subject)
    if incident.cluster != ctx.cluster:
        raise RefusedError(f"{incident.id} is in another cluster: ask that cluster's Pawl")
    with _question_slot():
        evidence = _objects_now(ctx, incident.namespace)
        if ctx.model is None:
            notes = [NO_MODEL, *evidence.notes] if evidence.notes else unused_words_notes(ctx.collector, evidence, ask)
            return AnswerView(incident=incident.id, answer=None, citations=[], notes=notes, model=Usage())
        reading = ModelSession(ctx.collector, DiagnosisContext(evidence, []), ask=ask)
        # Markdown's escapes would only be in the way of a quotation.
        story = re.sub(r"\\(.)", r"\1", postmortem(ctx.ledger, incident.id))
        record = reading.redactor.exhibit("record", EvidenceKind.STATE, [story], room=RECORD_CHARACTERS)
        advice = loop.consult(ctx.model, replace(reading, record=[record, *_evidence_of(ctx.ledger, incident.id)]))
    if advice.failure:
        raise ModelError(f"the model gave no answer: {advice.failure}")
    notes = evidence.notes + ([] if advice.citations else ["the model quoted nothing that it had been shown"])
    return AnswerView(
        incident=incident.id, answer=advice.summary, citations=advice.citations, notes=notes, model=advice.usage
    )


def answer_from_the_command_line(options: Options, subject: str, question: str) -> AnswerView:
    """Connects as the incident's latest run did."""
    checked_ask(question)
    with open_ledger() as ledger:
        return answer(cluster_context_of(options, ledger, latest_run(ledger, subject)), subject, question)


@contextmanager
def _question_slot() -> Iterator[None]:
    """A question holds a thread for as long as the model takes, so only a few are answered at once."""
    if not _free_slots.acquire(blocking=False):
        raise OverloadedError(f"Pawl is answering {MAX_AT_ONCE} questions already. Ask again shortly")
    try:
        yield
    finally:
        _free_slots.release()


def _objects_now(ctx: ClusterContext, namespace: str) -> Evidence:
    """An incident's record outlives its namespace, and can be asked about while the cluster is down."""
    try:
        return Evidence(read_cluster_state(ctx.kube, namespace), history=_history_of(ctx, namespace))
    except (ClusterError, UsageError) as error:
        return Evidence(ClusterState(namespace, {}), notes=[redact_text(f"the namespace cannot be read now: {error}")])


def _history_of(ctx: ClusterContext, namespace: str) -> History:
    return ctx.ledger.histories.load(ctx.cluster, namespace, namespace_uid(ctx.kube, namespace)).history


def _evidence_of(ledger: Ledger, incident: str) -> Iterator[EvidenceItem]:
    """What the model was shown in the incident's latest conversation, as far as there is room."""
    ends = (checkpoints_of(ledger.database, run.id)[-1:] for run in reversed(ledger.incidents.runs_of(incident)))
    conversation = next(filter(None, (point.state.advice.conversation for end in ends for point in end)), None)
    room = EVIDENCE_CHARACTERS
    for exhibit in conversation.exhibits if conversation else []:
        if (room := room - len(str(exhibit))) > 0:
            yield exhibit.model_copy(update={"id": f"{exhibit.id}, at the time"})
