"""The benchmark's timeouts on each of the lab's profiles, in seconds. A wait ends as soon as its condition holds."""

from dataclasses import dataclass

from pawl.domain.objects import Json
from pawl.drills.lab import Lab
from pawl.drills.lab.profiles import QUICK, STOCK


@dataclass(frozen=True)
class BenchTimeouts:
    step: float
    """For a step of a problem to take effect, and for its symptom to show."""
    warm_up: float
    """For a warm Pawl to see the application healthy."""
    agent: float
    landing: float
    """For an agent's last change to take effect."""
    start_up: float
    """For the application to serve again, once every pod has been deleted."""
    timing: Json
    """Pawl's own `timing` settings."""


TIMEOUTS = {
    # The kubelet projects a ConfigMap within seconds, and the SLOs look back 10 s.
    QUICK: BenchTimeouts(
        step=90,
        warm_up=30,
        agent=300,
        landing=30,
        start_up=45,
        timing={"hold": 10, "config_propagation": 15, "deadline": 180},
    ),
    # A crashed container waits up to 300 s, a ConfigMap about 90 s, and the SLOs look back 300 s.
    STOCK: BenchTimeouts(step=480, warm_up=300, agent=1_800, landing=330, start_up=240, timing={}),
}


def timeouts_of(lab: Lab) -> BenchTimeouts:
    return TIMEOUTS[lab.profile]
