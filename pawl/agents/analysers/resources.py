"""A container that is killed for its memory, or held back by its CPU limit."""

import re
from collections.abc import Iterator
from decimal import Decimal
from statistics import median_high

from kubernetes.utils import parse_quantity

from pawl.actions.k8s.resources_set import ResourcesSet
from pawl.agents.case import SLOWNESS, Case, Repair
from pawl.agents.likeness import peers_of
from pawl.agents.mending import Concern, lately_changed, template_cause
from pawl.domain.objects import Json, Ref, containers_of, dig, pod_spec_of
from pawl.domain.plans import Cause

MEBIBYTE = 2**20
TINY_CPU = Decimal("0.1")
_OUT_OF_MEMORY = re.compile(r"OOM-?Killed|memory limit too low|cannot allocate memory", re.IGNORECASE)


def analyse_resources(case: Case) -> Iterator[Cause]:
    """Finds a container that is OOM-killed, or throttled by its CPU limit."""
    for workload in case.view.workloads:
        for container in containers_of(pod_spec_of(workload)):
            yield from _memory(case, workload, container)
            yield from _cpu(case, workload, container)


def _memory(case: Case, workload: Json, container: Json) -> Iterator[Cause]:
    ref, name, limit = Ref.of(workload), container["name"], _limit(container, "memory")
    kills = [a for a in case.ailments(workload) if _OUT_OF_MEMORY.search(a.message) and a.container in ("", name)]
    if not (kills and limit):
        return
    usual, lowered = _usual(case, workload, container, "memory"), _lowered(name, "memory")
    if case.is_on_an_ailing_node(workload) and not lately_changed(case, workload, lowered):
        return  # A node that is short of memory kills containers within their limits too.
    sizes = sorted({max(usual, 2 * limit), max(usual, 4 * limit, Decimal(128 * MEBIBYTE))})
    derived: list[Repair] = [
        (
            f"raise the memory limit of {ref} to {amount}, which only buys time if it leaks",
            ResourcesSet(container=name, memory_limit=amount).on(ref),
        )
        for amount in (f"{int(size) // MEBIBYTE}Mi" for size in sizes)
    ]
    # If the limit once sufficed, the cause is whatever made the program grow, and raising it may only buy time.
    confidence = 0.92 if lately_changed(case, workload, lowered) else 0.8 if 2 * limit < usual else 0.5
    summary = f"{name} in {ref} is OOM-killed at its memory limit of {container['resources']['limits']['memory']}"
    yield template_cause(case, workload, summary, confidence, kills[:1], _any_of(name, "memory"), derived)


def _cpu(case: Case, workload: Json, container: Json) -> Iterator[Cause]:
    ref, name, limit = Ref.of(workload), container["name"], _limit(container, "cpu")
    if not limit:
        return
    behind = [
        c for s in case.view.services_of(workload) for c in case.evidence.dependencies.complaints_about(Ref.of(s))
    ]
    slow = [str(c) for c in [*case.blame_on(workload), *behind] if SLOWNESS.search(c.text)]
    slow += map(str, case.ailments(workload, "Unhealthy"))
    if not (slow or case.evidence.metric_symptoms):
        return
    lowered = lately_changed(case, workload, _lowered(name, "cpu"))
    if not (lowered or (slow and not case.is_on_an_ailing_node(workload))):
        return
    usual = _usual(case, workload, container, "cpu")
    stands_out = limit <= TINY_CPU and (not usual or 4 * limit <= usual)
    if not (lowered or stands_out):
        return
    amount = f"{int(1000 * max(usual, 4 * limit, Decimal('0.5')))}m"
    yield template_cause(
        case,
        workload,
        f"{name} in {ref} seems throttled by its CPU limit of {container['resources']['limits']['cpu']}",
        0.45 + 0.2 * bool(slow) + 0.2 * bool(lowered),
        slow[:2],
        _any_of(name, "cpu"),
        [(f"raise the CPU limit of {ref} to {amount}", ResourcesSet(container=name, cpu_limit=amount).on(ref))],
    )


def _limit(container: Json, resource: str) -> Decimal:
    return Decimal(parse_quantity(dig(container, "resources", "limits", resource, default="0")))


def _usual(case: Case, workload: Json, container: Json, resource: str) -> Decimal:
    limits = [limit for peer in peers_of(case.view, workload, container) if (limit := _limit(peer, resource))]
    return median_high(limits) if limits else Decimal(0)


def _any_of(container: str, resource: str) -> Concern:
    return lambda c: f"[name={container}]" in c.path and "resources" in c.path and c.path[-1] in (resource, "resources")


def _lowered(container: str, resource: str) -> Concern:
    def is_lower(old: object, new: object) -> bool:
        return isinstance(new, str | int | float) and (
            old is None or parse_quantity(str(new)) < parse_quantity(str(old))
        )

    return lambda c: (
        _any_of(container, resource)(c)
        and (c.path[-1] == "resources" or (c.path[-2] == "limits" and is_lower(c.old, c.new)))
    )
