"""Takes the measurements that a change will be compared with."""

from pawl.domain.plans import Preview, RefusedPlanError
from pawl.domain.signals import Kind
from pawl.sensing.evidence import Evidence
from pawl.sensing.telemetry import Metrics
from pawl.sensing.yardstick import Yardstick, yardstick_for
from pawl.transaction.site import Site


def take_baseline(site: Site, evidence: Evidence, preview: Preview) -> Yardstick:
    telemetry, timing = site.senses.telemetry, site.config.timing
    metrics = telemetry.read(evidence.view) if telemetry else Metrics()
    return yardstick_for(evidence, metrics, preview, longest_lookback=(timing.deadline - timing.hold) / 2)


def with_caveats(site: Site, evidence: Evidence, preview: Preview, by_person: bool) -> Preview:
    """Adds what a person should know about the measurement. An agent's plan that could show no gain is refused."""
    yardstick = take_baseline(site, evidence, preview)
    blind = [r.key for r in yardstick.readings if r.value is None and r.kind is not Kind.CAPACITY]
    caveats = [
        *(f"{key} looks back too far to judge this change in time, and is left out" for key in yardstick.left_out),
        *(f"{key} has no data now: unless it gets some, the change will be undone" for key in blind),
    ]
    if not any(baseline.own and baseline.reading.violated for baseline in yardstick.baselines.values()):
        futile = "no symptom can be measured that this change could cure"
        if not by_person:
            raise RefusedPlanError("; ".join([futile, *caveats]), preview)
        caveats.append(f"{futile}, so it will be undone")
    return preview.model_copy(update={"warnings": [*preview.warnings, *caveats]})
