"""How long the benchmark waits, on each of the lab's profiles. All are seconds, and none is spent unless needed."""

from dataclasses import dataclass

from pawl.domain.objects import Json
from pawl.drills.lab import Lab
from pawl.drills.lab.profiles import QUICK, STOCK


@dataclass(frozen=True)
class Limits:
    step: float
    """For a step of a problem to take effect, and for its symptom to show."""
    healthy_look: float
    """For a warm Pawl to see the application healthy."""
    agent: float
    landing: float
    """After an agent's last step, in which it may still take effect."""
    start_up: float
    """For the application to serve again, once every pod has been deleted."""
    timing: Json
    """Pawl's own `timing` settings."""


LIMITS = {
    # The kubelet projects a ConfigMap within seconds, and the SLOs look back 10 s.
    QUICK: Limits(
        step=90,
        healthy_look=30,
        agent=300,
        landing=30,
        start_up=45,
        timing={"hold": 10, "config_propagation": 15, "deadline": 180},
    ),
    # A crashed container waits up to 300 s, a ConfigMap about 90 s, and the SLOs look back 300 s.
    STOCK: Limits(step=480, healthy_look=300, agent=1_800, landing=330, start_up=240, timing={}),
}


def limits_of(lab: Lab) -> Limits:
    return LIMITS[lab.profile]
