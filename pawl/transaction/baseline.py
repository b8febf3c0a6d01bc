"""Takes the measurements that a change will be compared with."""

from pawl.domain.plans import Preview
from pawl.domain.signals import Kind
from pawl.sensing.evidence import Evidence
from pawl.sensing.telemetry import Metrics
from pawl.sensing.yardstick import Yardstick, yardstick_for
from pawl.transaction.site import Site


def take_baseline(site: Site, evidence: Evidence, preview: Preview) -> Yardstick:
    telemetry, timing = site.senses.telemetry, site.config.timing
    metrics = telemetry.read(evidence.view) if telemetry else Metrics()
    return yardstick_for(evidence, metrics, preview, longest_lookback=(timing.deadline - timing.hold) / 2)


def caveats(yardstick: Yardstick) -> list[str]:
    """What a person should know about the measurement before approving."""
    blind = [r.key for r in yardstick.readings if r.value is None and r.kind is not Kind.CAPACITY]
    return [
        *(f"{key} looks back too far to judge this change in time, and is left out" for key in yardstick.left_out),
        *(f"{key} has no data now: unless it gets some, the change will be undone" for key in blind),
    ]
