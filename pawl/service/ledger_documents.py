"""The JSON of what the ledger holds."""

from collections.abc import Iterable

from pawl.domain.cases import Grounds
from pawl.domain.objects import Json, Value
from pawl.domain.redaction import redact, redact_text, redact_texts
from pawl.ledger.alerts import StoredAlert
from pawl.ledger.diagnoses import Diagnosis
from pawl.ledger.incidents import Incident
from pawl.ledger.proposals import Proposal
from pawl.ledger.transactions import Record
from pawl.service.documents import attempt_document, cause_document, preview_document, report_document
from pawl.service.overview import Status, Story


def status_document(status: Status) -> Json:
    return {
        "halts": plain_documents(status.halts),
        "proposals": list(map(proposal_document, status.proposals)),
        "transactions": list(map(record_document, status.transactions)),
        "incidents": list(map(incident_document, status.incidents)),
        "calls": plain_documents(status.calls),
        "snoozes": plain_documents(status.snoozes),
        "breakers": plain_documents(status.breakers),
        "expired_unseen": status.expired_unseen,
        "pauses": plain_documents(status.pauses),
    }


def story_document(story: Story) -> Json:
    return {
        **incident_document(story.incident),
        **report_document(story.report),
        "proposals": list(map(proposal_document, story.proposals)),
        "audit": plain_documents(story.audit),
        "diagnoses": list(map(diagnosis_document, story.diagnoses)),
        "alerts": list(map(alert_document, story.alerts)),
        "calls": plain_documents(story.calls),
        "snooze": story.snooze and story.snooze.model_dump(mode="json"),
        "pause": story.pause and story.pause.model_dump(mode="json"),
        "undoable": story.undoable,
    }


def incident_document(incident: Incident) -> Json:
    report = incident.report
    return {
        **incident.model_dump(mode="json", exclude={"report"}),
        "reason": redact_text(report.reason) if report and report.outcome is incident.outcome else "",
        "causes": list(map(cause_document, report.causes)) if report else [],
    }


def proposal_document(proposal: Proposal) -> Json:
    grounds = proposal.grounds or Grounds()
    return {
        **redact_texts(proposal.model_dump(mode="json", exclude={"preview", "grounds"})),
        "change": preview_document(proposal.preview),
        "confidence": proposal.preview.plan.confidence,
        "symptoms": list(map(redact_text, grounds.symptoms)),
        "causes": list(map(cause_document, grounds.causes)),
        "past_cases": redact_texts(grounds.past_cases.model_dump()),
        "needs_approval": grounds.needs_approval,
    }


def record_document(record: Record) -> Json:
    return {"incident": record.incident, "namespace": record.namespace, **attempt_document(record.attempt)}


def diagnosis_document(diagnosis: Diagnosis) -> Json:
    summary = diagnosis.finding.summary if diagnosis.finding else "no cause was found"
    return {**diagnosis.model_dump(mode="json", exclude={"finding"}), "summary": redact_text(summary)}


def alert_document(alert: StoredAlert) -> Json:
    texts = {"labels": redact(alert.labels), "annotations": redact(alert.annotations), "name": redact_text(alert.name)}
    return {**alert.model_dump(mode="json"), **texts, "drill": alert.drill or None}


def plain_documents(values: Iterable[Value]) -> list[Json]:
    return [redact_texts(value.model_dump(mode="json")) for value in values]
