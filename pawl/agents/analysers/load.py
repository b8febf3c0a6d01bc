"""A workload that is well, and has more work than it can do."""

import math
import re
from collections.abc import Iterator

from pawl.actions.k8s.scale import Scale
from pawl.agents.case import SLOWNESS, Case, cause, has_data
from pawl.domain.objects import Ref
from pawl.domain.plans import Cause
from pawl.sensing.history import is_a_repair
from pawl.sensing.needs import usual_replicas
from pawl.sensing.workloads import wanted_replicas

SURGE = 1.8
MAX_FACTOR = 4
_SATURATED = re.compile(r"\b429\b|overload|too many requests|queue (is )?full|\bshed|\bbusy|saturat", re.IGNORECASE)


def analyse_load(case: Case) -> Iterator[Cause]:
    """Finds a Deployment whose pods are healthy, but too few for its traffic."""
    growth = case.evidence.traffic_growth or 1
    for workload in case.view.all("Deployment") if case.evidence.metric_symptoms else []:
        ref, present = Ref.of(workload), wanted_replicas(workload)
        slow = [complaint for complaint in case.blame_on(workload) if SLOWNESS.search(complaint.text)]
        if (
            not (slow and present and case.view.services_of(workload))
            or case.is_overdue(workload)
            or has_data(workload)
            or case.is_on_an_ailing_node(workload)
        ):
            continue
        usual, source = usual_replicas(case.evidence, workload)
        if usual > present and not is_a_repair(workload, ("spec", "replicas")):
            count, confidence, why = usual, 0.8, f"it had {usual} in {source}"
        elif growth >= SURGE:
            count, confidence = math.ceil(present * min(growth, MAX_FACTOR)), 0.7
            why = f"traffic has surged to {growth:.1f} times what it was"
        else:
            # A timeout alone has too many other causes.
            saturated = any(_SATURATED.search(complaint.text) for complaint in slow)
            count, confidence, why = 2 * present, 0.42 if saturated else 0.3, "calls to it time out or are shed"
        yield cause(
            ref,
            f"{ref} seems overloaded, with too few replicas: {why}",
            confidence,
            slow[:2],
            [(f"scale {ref} from {present} to {count}", Scale(replicas=count).on(ref))],
            explains=[ref],
        )
