"""The scenarios: what Pawl is doing when it is killed."""

from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.proof.boundaries import Boundary


@dataclass(frozen=True)
class Scenario:
    name: str
    command: tuple[str, ...]
    fault: str | None
    """With a fault, Pawl has the shop's SLO and must end by committing a repair. Without, it must keep nothing."""
    phases: tuple[str, ...]
    """Where a kill at a random moment may be aimed."""
    sweeps: Callable[[Boundary], bool]


def _depends_on_the_plan(boundary: Boundary) -> bool:
    per_write = "journal" in boundary.operation or boundary.kind == "cluster write"
    return per_write and "pawl-lease" not in boundary.operation


REPAIR = Scenario(
    name="repair",
    command=("run",),
    fault="target-port",
    phases=("detect", "propose", "gates", "execute", "verify", "commit"),
    sweeps=lambda _: True,
)
HARM = Scenario(
    name="harm",
    command=("act", "k8s.service_port_set", "service/payment", "--set", "target_port=9090"),
    fault=None,
    phases=("gates", "execute", "verify", "undo"),
    sweeps=lambda boundary: boundary.phase != "setup",
)
TWO_WRITES = Scenario(
    name="two-writes",
    command=(
        *("act", "k8s.configmap_flag_set", "configmap/catalog-products"),
        *("--set", "key=products.json", "--set", "value=broken", "--set", "restart=true"),
    ),
    fault=None,
    phases=("execute", "undo"),
    sweeps=_depends_on_the_plan,
)
SCENARIOS = (REPAIR, HARM, TWO_WRITES)
