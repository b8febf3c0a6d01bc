"""A caller that cannot find what it calls: the Service is gone, or the address is wrong."""

import re
from collections.abc import Iterator
from dataclasses import replace

from pawl.actions.k8s.service_port_set import ServicePortSet
from pawl.agents.analysers.dns import NO_SUCH_NAME
from pawl.agents.analysers.missing_service import exposing, recreating, unreachable_from
from pawl.agents.case import Case, cause, has_data
from pawl.agents.likeness import closest, likeness, only_meant, only_shorter_form
from pawl.agents.mending import Correction, differences, earlier_values, setting_cause
from pawl.domain.objects import Json, Ref, dig, name_of
from pawl.domain.plans import Cause
from pawl.sensing.capacity import is_proxied
from pawl.sensing.settings import Address, Argument, addresses_in, addresses_of


def analyse_addresses(case: Case) -> Iterator[Cause]:
    """Finds a caller whose configured address names a Service that is gone, or the wrong host or port."""
    view = case.view
    for workload in filter(case.said_by, view.workloads):
        said = case.said_by(workload)
        unresolved = [line for line in said if NO_SUCH_NAME.search(line)]
        for address in addresses_of(view, workload):
            name = address.service_in(view.namespace)
            naming = [line for line in said if re.search(rf"(?<![\w.-]){re.escape(address.host)}(?![\w-])", line)]
            signs = naming or unresolved
            if isinstance(address.setting, Argument):  # Whether it is an address at all is less sure.
                signs = [line for line in naming if line in unresolved]
            if name and (service := view.find("Service", name)):
                yield from _port_not_offered(case, workload, address, service, naming)
            elif name and signs:
                yield from _missing_host(case, workload, address, name, signs[0])


def _missing_host(case: Case, workload: Json, address: Address, name: str, line: str) -> Iterator[Cause]:
    view, ref, snapshot = case.view, Ref.of(workload), case.evidence.snapshot
    missing, setting = Ref(kind="Service", namespace=view.namespace, name=name), address.setting
    evidence = [f"{setting.name} in {setting.holder} names {address.host}", f"{ref} logged: {line}"]
    if snapshot and snapshot.find(missing):
        yield recreating(missing, f"{missing} was deleted, and {ref} calls it", 0.95, evidence, [ref])
        return
    bare = unreachable_from(case, ref)
    services = {
        name_of(s): s for s in view.all("Service") if s not in view.services_of(workload) and s["spec"].get("ports")
    }
    uncalled = [other for other, s in services.items() if not case.evidence.dependencies.callers_of(Ref.of(s)) - {ref}]
    # A database with a similar name may hold other data.
    behind = {other: view.workloads_behind(service) for other, service in services.items()}
    stateless = [other for other, workloads in behind.items() if workloads and not any(map(has_data, workloads))]
    by_setting = only_meant(setting.name, {*uncalled} & {*stateless})
    meant = only_meant(name, services) or only_shorter_form(name, stateless) or by_setting
    likest = max(bare, key=lambda w: likeness(name, name_of(w)), default=None)
    # Any workload would answer the call, so one that keeps data has to match the name closely.
    fits = likest and (
        only_meant(name, [name_of(likest)]) if has_data(likest) else not meant or closest(name, [name_of(likest)])
    )
    if likest and fits and not _was_changed(case, workload, address):
        port = address.port or (80 if setting.value.startswith("http://") else 0)
        yield exposing(missing, likest, port, ref, evidence)
        return
    derived = [(address.rewritten(meant, address.port), f"which names service/{meant}")] if meant else []
    summary = f"{setting.name} in {setting.holder} points {ref} at the host {address.host}, which does not exist"
    yield _misaddressed(case, workload, address, summary, evidence, derived)


def _port_not_offered(
    case: Case, workload: Json, address: Address, service: Json, naming: list[str]
) -> Iterator[Cause]:
    ref, called, setting = Ref.of(workload), Ref.of(service), address.setting
    ports = [port["port"] for port in service["spec"].get("ports", [])]
    wanted = address.dialled_port
    if not (naming and ports and wanted and is_proxied(service)) or wanted in ports:
        return
    evidence = [f"{called} offers port {', '.join(map(str, ports))}", f"{ref} logged: {naming[0]}"]
    for former in case.records_of(service, ("spec", "ports")):
        if len(ports) == 1 and wanted in [port.get("port") for port in dig(former.obj, "spec", "ports", default=[])]:
            repair = (
                f"return {called} to port {wanted}, from {former.source}",
                ServicePortSet(new_port=wanted).on(called),
            )
            summary = f"{called} no longer offers port {wanted}, which {ref} calls"
            yield cause(called, summary, 0.92, evidence, [repair], explains=[ref])
            return
    meant = [port["port"] for port in service["spec"]["ports"] if port["targetPort"] == wanted] or ports
    derived = [(address.rewritten(called.name, port), f"which {called} offers") for port in meant if len(meant) == 1]
    summary = f"{setting.name} in {setting.holder} points {ref} at port {wanted}, which {called} does not offer"
    yield _misaddressed(case, workload, address, summary, evidence, derived)


def _misaddressed(
    case: Case, workload: Json, address: Address, summary: str, evidence: list[str], corrections: list[Correction]
) -> Cause:
    def leads_somewhere(value: str) -> bool:
        named = addresses_in(replace(address.setting, value=value))
        services = filter(None, (each.service_in(case.view.namespace) for each in named))
        # In a file, the address at fault may be one of many.
        return "\n" in value or all(case.view.find("Service", name) for name in services)

    next_step = "find the address that was meant, or whether its Service was deleted"
    confidence = 0.85 if corrections or _was_changed(case, workload, address) else 0.55
    is_sound = leads_somewhere if corrections else bool
    return setting_cause(case, address.setting, summary, confidence, evidence, corrections, next_step, is_sound)


def _was_changed(case: Case, workload: Json, address: Address) -> bool:
    if address.setting.holder.kind == "ConfigMap":
        return bool(earlier_values(case, address.setting))
    return bool(differences(case, workload, lambda change: address.host in str(change.new)))
