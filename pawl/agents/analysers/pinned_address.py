"""A caller that has a Service's IP address written in, from before the Service was made again."""

import re
from collections.abc import Iterator

from pawl.agents.case import Case
from pawl.agents.likeness import closest, the_only
from pawl.agents.mending import setting_cause
from pawl.domain.objects import Json, Ref, name_of
from pawl.domain.plans import Cause
from pawl.sensing.settings import Address, addresses_of


def analyse_pinned_address(case: Case) -> Iterator[Cause]:
    """Finds a caller that is configured with the IP address that a Service had before it was created again."""
    for workload in filter(case.said_by, case.view.workloads):
        for address in (each for each in addresses_of(case.view, workload) if each.is_numeric):
            naming = [line for line in case.said_by(workload) if re.search(rf"{re.escape(address.host)}\b", line)]
            if naming and address.is_a_stale_ip(case.view):
                yield from _stale_ip(case, workload, address, naming[0])


def _stale_ip(case: Case, workload: Json, address: Address, line: str) -> Iterator[Cause]:
    view, ref, setting = case.view, Ref.of(workload), address.setting
    offering = {
        name_of(service): service
        for service in view.all("Service")
        if service not in view.services_of(workload)
        and (address.port or 80) in [port["port"] for port in service["spec"].get("ports", [])]
    }
    uncalled = [name for name, s in offering.items() if not case.evidence.dependencies.callers_of(Ref.of(s))]
    if meant := the_only(closest(setting.name, offering) or uncalled):
        yield setting_cause(
            case,
            setting,
            f"{setting.name} in {setting.holder} points {ref} at the IP {address.host}, which no Service here has",
            0.8,
            [f"{ref} logged: {line}", f"service/{meant} is at {offering[meant]['spec'].get('clusterIP')}"],
            [(address.rewritten(meant, address.port), f"which names service/{meant}")],
        )
