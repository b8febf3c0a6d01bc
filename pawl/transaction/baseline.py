"""Takes the measurements that a change will be compared with."""

from collections.abc import Iterator

from pawl.config import Timing
from pawl.domain.effects import is_readable
from pawl.domain.objects import Ref, pod_spec_of
from pawl.domain.plans import Preview, RefusedPlanError
from pawl.domain.signals import Kind
from pawl.sensing.check_readings import FOR_A_BASELINE
from pawl.sensing.evidence import Evidence
from pawl.sensing.reach import Reach
from pawl.sensing.telemetry import Metrics
from pawl.sensing.view import View
from pawl.sensing.yardstick import Yardstick, doubtful_ports, yardstick_for
from pawl.transaction.site import Site

HOW_TO_MEASURE = (
    "make the change yourself, or give Pawl what it lacks: a check or SLO that fails with the fault, or time"
)


def take_baseline(site: Site, evidence: Evidence, preview: Preview) -> Yardstick:
    """Reads the metrics and runs the checks that a change will be compared with."""
    senses, timing, view, reach = site.senses, site.config.timing, evidence.view, Reach.of(evidence, preview)
    metrics = Metrics()
    if telemetry := senses.telemetry:
        metrics = telemetry.read(view, every_slo=reach.everywhere)
        metrics = telemetry.with_trends(view, metrics, evidence.own_work, timing.hold, of_all=True)
    services = [ref for ref in reach.changed if ref.kind == "Service"]
    checks = senses.check(view, FOR_A_BASELINE, services, doubtful_ports(view, reach, preview))
    return yardstick_for(evidence, metrics.including(checks), preview, timing)


def with_caveats(site: Site, evidence: Evidence, preview: Preview, by_person: bool) -> Preview:
    """Adds what a person should know about the measurement. An agent's plan that could show no gain is refused."""
    baseline, timing = take_baseline(site, evidence, preview), site.config.timing
    caveats = list(_caveats(baseline, evidence.view, timing))
    if futile := why_futile(baseline, timing):
        if not by_person:
            raise RefusedPlanError("; ".join([futile, *caveats, HOW_TO_MEASURE]), preview)
        caveats.append(f"{futile}, so it will be undone")
    return preview.model_copy(update={"warnings": [*preview.warnings, *caveats], "symptoms": baseline.proposed_for})


def why_futile(baseline: Yardstick, timing: Timing) -> str | None:
    """Why no measurement could show a gain in time, so that the change would surely be undone. Otherwise None."""
    if not baseline.symptoms:
        return "no symptom can be measured that this change could cure"
    # Traffic may well rise once the fault is gone.
    if not any(symptom.trend.could_show_a_cure(2 * timing.deadline) for symptom in baseline.symptoms):
        thin = baseline.symptoms[0]
        return (
            f"{thin.reading.key} has too few requests to tell a cure from chance by the deadline "
            f"({thin.trend.requests})"
        )
    if baseline.least_time >= timing.deadline:
        return (
            f"the fault comes and goes, or its pods are backing off: a cure would take {baseline.least_time:.0f} s to "
            f"show, and timing.deadline is {timing.deadline:g} s"
        )
    return None


def _caveats(baseline: Yardstick, view: View, timing: Timing) -> Iterator[str]:
    for key, base in baseline.baselines.items():
        if base.slow:
            yield f"{key} looks back too far to show a gain in time, and is watched only for harm"
        elif not is_readable(base.reading) and base.reading.kind is not Kind.CAPACITY:
            yield f"{key} has no data now: unless it gets some, the change will be undone"
    if (hold := max((symptom.hold for symptom in baseline.symptoms), default=0)) > timing.hold:
        yield f"the fault comes and goes, so the symptoms have to stay gone for {hold:.0f} s"
    for workload in (w for w in view.workloads if Ref.of(w) in baseline.reach.changed):
        grace = pod_spec_of(workload).get("terminationGracePeriodSeconds", 0)
        if baseline.least_time < timing.deadline <= baseline.least_time + grace:
            yield (
                f"the old pods of {Ref.of(workload)} may take {grace} s to go, and the hold starts only then: "
                f"if they do, timing.deadline ({timing.deadline:g} s) passes and the change is undone"
            )
