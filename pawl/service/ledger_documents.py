"""The JSON of what the ledger holds."""

from pawl.domain.objects import Json
from pawl.ledger.proposals import Proposal
from pawl.ledger.transactions import Record
from pawl.service.documents import attempt_document, preview_document, report_document
from pawl.service.overview import Status, Story


def status_document(status: Status) -> Json:
    return {
        "halts": [halt.model_dump(mode="json") for halt in status.halts],
        "proposals": list(map(_proposal, status.proposals)),
        "transactions": list(map(record_document, status.transactions)),
        "incidents": [incident.model_dump(mode="json", exclude={"report"}) for incident in status.incidents],
    }


def story_document(story: Story) -> Json:
    return {
        **report_document(story.report),
        "episode": story.incident.episode,
        "drill": story.incident.drill,
        "proposals": list(map(_proposal, story.proposals)),
        "audit": [event.model_dump(mode="json") for event in story.audit],
    }


def record_document(record: Record) -> Json:
    return {"incident": record.incident, "namespace": record.namespace, **attempt_document(record.attempt)}


def _proposal(proposal: Proposal) -> Json:
    return {**proposal.model_dump(mode="json", exclude={"preview"}), "change": preview_document(proposal.preview)}
