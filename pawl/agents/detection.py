"""Decides whether a namespace is healthy, and lists its symptoms."""

from collections.abc import Collection

from pawl.agents.focus import focus_notes
from pawl.agents.unproven_changes import unproven_changes
from pawl.domain.objects import Ref
from pawl.domain.reports import Detection
from pawl.domain.signals import Reading, SignalKind, Weights, severity
from pawl.domain.states import Outcome
from pawl.domain.verdict import looks_cured
from pawl.evidence.capacity import capacity_readings
from pawl.evidence.coverage import can_be_judged, coverage_of, doubtful_starts, gaps_in, retrying_runs
from pawl.evidence.evidence import Evidence
from pawl.evidence.expectations import expectations, unused_address_notes
from pawl.evidence.health import health_notes, just_refused_a_node
from pawl.evidence.log_signals import calls_may_pass
from pawl.evidence.workloads import recovers_by_itself, status_of


def detect(
    evidence: Evidence,
    weights: Weights,
    cured: Collection[str] = (),
    aside: Collection[str] = (),
    of_callers: Collection[Reading] = (),
) -> Detection:
    """Finds the symptoms in the evidence, worst first.

    `cured` holds the keys of signals that a verdict has just found healthy. Their query windows may still include the
    fault, which is then not taken for a symptom. `aside` holds the keys of symptoms to leave out.
    `of_callers` are the symptoms in other namespaces that have a cause in this one.
    """
    view = evidence.view
    capacity = capacity_readings(view, expectations(evidence))
    readings = [*evidence.metrics.readings.values(), *(r for r in capacity if can_be_judged(view, r.subject))]
    statuses = {Ref.of(workload): status_of(view, workload) for workload in view.workloads}
    starting = {
        ref: status
        for ref, status in statuses.items()
        if status.rolling and not status.problems and can_be_judged(view, ref)
    }
    # An alert on the same requests may have fired only since, at the end of its `for`.
    lingering = [r for r in readings if r.violated and r.interval and (r.key in cured or (cured and r.requests))]
    echoes = [r for r in lingering if (evidence.is_fading(r) if r.requests else looks_cured(r))]

    def is_dip(reading: Reading) -> bool:
        return reading.kind is SignalKind.CAPACITY and reading.subject in starting

    def is_symptom(reading: Reading) -> bool:
        still_serves = is_dip(reading) and reading.subject is not None and starting[reading.subject].serving > 0
        return reading.violated and not still_serves and reading not in echoes and reading.key not in aside

    def is_passing(reading: Reading) -> bool:
        workload = view.objects.get(reading.subject) if reading.subject else None
        may_recover = workload is not None and (
            recovers_by_itself(view, workload) or just_refused_a_node(view, workload)
        )
        recovering = reading.kind is SignalKind.CAPACITY and bool(may_recover)
        return is_dip(reading) or recovering or evidence.is_fading(reading) or calls_may_pass(evidence, reading)

    symptoms = [*filter(is_symptom, readings), *(each for each in of_callers if each.key not in aside)]
    symptoms.sort(key=lambda reading: -severity([reading], weights))
    blind = missing_data_notes(evidence)
    retrying = [] if symptoms else retrying_runs(view)
    unproven = [*retrying, *unproven_changes(evidence)] if cured or not symptoms else []
    notes = [
        *evidence.notes,
        *blind,
        *(f"{echo.key} is within its limit since the repair, and its window has yet to catch up" for echo in echoes),
        *(f"{ref} is rolling out" for ref in starting),
        *health_notes(view),
        *map(str, unproven),
        *unused_address_notes(evidence),
        *focus_notes(evidence, symptoms),
        *([] if view.pod_owners or blind else [f"the namespace {view.namespace} has no workload or pod"]),
    ]
    # After a cure that was measured, someone else's rollout casts no doubt on it.
    doubts, coverage = [] if symptoms or cured else doubtful_starts(view), coverage_of(evidence)
    is_in_doubt = blind or doubts or any(gap.bars_health for gap in unproven)
    return Detection(
        outcome=Outcome.UNHEALTHY if symptoms else Outcome.UNKNOWN if is_in_doubt else Outcome.HEALTHY,
        severity=severity(symptoms, weights),
        symptoms=symptoms,
        passing=bool(symptoms or starting or retrying) and not of_callers and all(map(is_passing, symptoms)),
        notes=notes,
        coverage=coverage.model_copy(update={"gaps": [*coverage.gaps, *doubts, *unproven]}),
    )


def needs_more_requests(evidence: Evidence, found: Detection, seconds: float) -> bool:
    """Whether the fault is newer than `seconds`, and has failed too few requests for a cure to show in that time."""
    trends = [evidence.metrics.trends.get(symptom.key) for symptom in found.symptoms]
    is_new = evidence.onset is not None and evidence.view.taken_at - evidence.onset < seconds
    return is_new and bool(trends) and all(trend and not trend.could_show_a_cure(seconds) for trend in trends)


def missing_data_notes(evidence: Evidence) -> list[str]:
    """A note for each core kind or signal that cannot be read, and so keeps the namespace from being healthy."""
    gaps = [*gaps_in(evidence.view), *evidence.gaps]
    unread = [f"{gap}, and what was not examined is not healthy" for gap in gaps if gap.bars_health]
    return unread + [
        f"{_what_is_missing(reading)}, and missing data is not health"
        for reading in evidence.metrics.readings.values()
        if reading.value is None and (reading.kind is SignalKind.SLO or not reading.alert)
    ]


def _what_is_missing(reading: Reading) -> str:
    return reading.summary if reading.kind is SignalKind.CHECK else f"{reading.key} has no fresh data"
