"""Is the namespace healthy?"""

from pawl.domain.objects import Ref
from pawl.domain.reports import Detection
from pawl.domain.signals import Kind, Reading, Weights, is_fading, severity
from pawl.domain.states import Outcome
from pawl.sensing.capacity import capacity_readings
from pawl.sensing.evidence import Evidence
from pawl.sensing.needs import expectations
from pawl.sensing.workloads import status_of


def detect(evidence: Evidence, weights: Weights) -> Detection:
    view = evidence.view
    readings = [*evidence.metrics.readings.values(), *capacity_readings(view, expectations(evidence))]
    statuses = {Ref.of(workload): status_of(view, workload) for workload in view.workloads}
    starting = {ref: status for ref, status in statuses.items() if status.rolling and not status.troubles}

    def is_dip(reading: Reading) -> bool:
        return reading.kind is Kind.CAPACITY and reading.subject in starting

    def is_symptom(reading: Reading) -> bool:
        still_serves = is_dip(reading) and reading.subject is not None and starting[reading.subject].serving > 0
        return reading.violated and not still_serves

    symptoms = sorted(filter(is_symptom, readings), key=lambda reading: -severity([reading], weights))
    blind = [
        reading for reading in readings if reading.value is None and (reading.kind is Kind.SLO or not reading.alert)
    ]
    lasting = [s for s in symptoms if not is_dip(s) and not is_fading(s, evidence.past_of(s.key))]
    notes = [
        *evidence.notes,
        *(f"{reading.key} has no fresh data, and missing data is not health" for reading in blind),
        *(f"{ref} is rolling out" for ref in starting),
        *([] if view.workloads else [f"the namespace {view.namespace} has no Deployment, StatefulSet or DaemonSet"]),
    ]
    return Detection(
        outcome=Outcome.UNHEALTHY if symptoms else Outcome.UNKNOWN if blind else Outcome.HEALTHY,
        severity=severity(symptoms, weights),
        symptoms=symptoms,
        passing=bool(symptoms or starting) and not lasting,
        notes=notes,
    )
