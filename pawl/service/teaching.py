"""Marks diagnoses right or wrong, and reports how well their confidence is calibrated."""

from pawl.domain.cases import Finding, RunKind
from pawl.domain.errors import RefusedError, UsageError
from pawl.domain.objects import Value
from pawl.domain.redaction import printable, redact_text
from pawl.governance.calibration import Reliability, reliability_of
from pawl.ledger.diagnoses import Diagnosis
from pawl.ledger.ledger import Ledger
from pawl.service.by_hand import ref_by_hand
from pawl.service.lookup import incident_of
from pawl.service.views import DiagnosisView


class MarkedDiagnosisView(DiagnosisView):
    """A diagnosis that a person has just marked, and the kind of run that made it."""

    kind: RunKind


class CalibrationView(Value):
    """How often diagnoses were right, beside how sure they were."""

    real: Reliability
    drills: Reliability


def mark(
    ledger: Ledger, subject: str, right: bool, actor: str, cause: str | None = None, note: str = ""
) -> MarkedDiagnosisView:
    """Records a person's verdict on a diagnosis.

    `subject` is a diagnosis, or an incident, which stands for its report's first cause. `cause` is the true cause, as
    KIND/NAME.
    """
    if right and (cause or note):
        raise UsageError("a true cause and its note go with `wrong`")
    if note and not cause:
        raise UsageError("a note describes the true cause, so give that too, as KIND/NAME")
    diagnosis = ledger.diagnoses.get(printable(subject.strip())) or _first_named(ledger, subject)
    incident = incident_of(ledger, diagnosis.incident)
    true_cause = None
    if cause:
        ref, summary = ref_by_hand(cause, incident.namespace), redact_text(note) or "it was at fault"
        true_cause = Finding(ref=ref, summary=summary, by=redact_text(actor))
    ledger.diagnoses.mark(diagnosis, right, actor, true_cause)
    marked = ledger.diagnoses.get(diagnosis.id) or diagnosis
    return MarkedDiagnosisView(**dict(DiagnosisView.of(marked)), kind=ledger.drills.kind_of(incident.drill))


def calibration(ledger: Ledger) -> CalibrationView:
    tallies = ledger.diagnoses.tallies()
    return CalibrationView(
        real=reliability_of([tally for tally in tallies if not tally.drill]),
        drills=reliability_of([tally for tally in tallies if tally.drill]),
    )


def _first_named(ledger: Ledger, subject: str) -> Diagnosis:
    """The latest diagnosis that named the report's first cause, or else the latest of all."""
    incident = incident_of(ledger, subject)
    diagnoses = ledger.diagnoses.of(incident.id)
    if not diagnoses:
        raise RefusedError(f"{incident.id} has no diagnosis to mark")
    shown = [str(cause.ref) for cause in incident.report.causes[:1]] if incident.report else []
    return next((each for each in reversed(diagnoses) if each.cause in shown), diagnoses[-1])
