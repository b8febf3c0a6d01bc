"""A caller that cannot find what it calls: the Service is gone, or the address is wrong."""

import re
from collections.abc import Iterator

from pawl.actions.k8s.expose import Expose
from pawl.actions.k8s.recreate import Recreate
from pawl.actions.k8s.service_port_set import ServicePortSet
from pawl.agents.analysers.dns import NO_SUCH_NAME
from pawl.agents.case import Case, Repair, cause
from pawl.agents.likeness import closest, likeness
from pawl.agents.mending import about_variable, assigning, differences, template_cause
from pawl.domain.objects import Json, Ref, dig, name_of
from pawl.domain.plans import Cause
from pawl.sensing.capacity import is_proxied
from pawl.sensing.history import formers_of
from pawl.sensing.ports import declared_ports
from pawl.sensing.settings import Address, addresses_of


def analyse(case: Case) -> Iterator[Cause]:
    view = case.view
    for workload in filter(case.said_by, view.workloads):
        said = case.said_by(workload)
        unresolved = [line for line in said if NO_SUCH_NAME.search(line)]
        for address in addresses_of(view, workload):
            name = address.service_in(view.namespace)
            naming = [line for line in said if re.search(rf"(?<![\w.-]){re.escape(address.host)}(?![\w-])", line)]
            if name and (service := view.find("Service", name)):
                yield from _port(case, workload, address, service, naming)
            elif name and (naming or unresolved):
                yield from _dangling(case, workload, address, name, (naming or unresolved)[0])


def _dangling(case: Case, workload: Json, address: Address, name: str, line: str) -> Iterator[Cause]:
    view, ref, snapshot = case.view, Ref.of(workload), case.evidence.snapshot
    missing, setting = Ref(kind="Service", namespace=view.namespace, name=name), address.setting
    evidence = [f"{setting.name} in {setting.holder} names {address.host}", f"{ref} logged: {line}"]
    if snapshot and snapshot.find(missing):
        repair = f"create {missing} again, from the known-good snapshot", Recreate().on(missing)
        yield cause(missing, f"{missing} was deleted, and {ref} calls it", 0.95, evidence, [repair], explains=[ref])
        return
    upstream = case.evidence.dependencies.affected_by([ref])
    bare = [w for w in view.workloads if not view.services_of(w) and Ref.of(w) not in upstream and _ports(w)]
    services = {
        name_of(s): s for s in view.all("Service") if s not in view.services_of(workload) and s["spec"].get("ports")
    }
    uncalled = [other for other, s in services.items() if not case.evidence.dependencies.callers_of(Ref.of(s)) - {ref}]
    meant = [*closest(name, services), *closest(setting.name, uncalled)]
    likest = max(bare, key=lambda w: likeness(name, name_of(w)), default=None)
    if likest and not _was_changed(case, workload, address) and (not meant or closest(name, [name_of(likest)])):
        port = _ports(likest)[0]
        action = Expose(
            selector=dig(likest, "spec", "selector", "matchLabels", default={}),
            port=address.port or 80,
            target_port=port.get("name") or port["containerPort"],
        )
        repair = f"create {missing} for the pods of {Ref.of(likest)}", action.on(missing)
        evidence.append(f"no Service leads to {Ref.of(likest)}")
        yield cause(missing, f"{missing} does not exist, and {ref} calls it", 0.8, evidence, [repair], explains=[ref])
        return
    derived: list[Repair] = [
        (f"point {setting.name} at service/{other}", assigning(setting, address.rewritten(other, address.port)))
        for other in meant[:1]
    ]
    summary = f"{setting.name} in {setting.holder} points {ref} at the host {address.host}, which does not exist"
    yield _misaddressed(case, workload, address, summary, evidence, derived)


def _port(case: Case, workload: Json, address: Address, service: Json, naming: list[str]) -> Iterator[Cause]:
    ref, called, setting = Ref.of(workload), Ref.of(service), address.setting
    ports = [port["port"] for port in service["spec"].get("ports", [])]
    wanted = address.port or (80 if f"http://{address.host}" in setting.value else None)
    if not (naming and ports and wanted and is_proxied(service)) or wanted in ports:
        return
    evidence = [f"{called} offers port {', '.join(map(str, ports))}", f"{ref} logged: {naming[0]}"]
    for former in formers_of(service, case.evidence.snapshot):
        if len(ports) == 1 and wanted in [port.get("port") for port in dig(former.obj, "spec", "ports", default=[])]:
            repair = (
                f"return {called} to port {wanted}, from {former.source}",
                ServicePortSet(new_port=wanted).on(called),
            )
            summary = f"{called} no longer offers port {wanted}, which {ref} calls"
            yield cause(called, summary, 0.92, evidence, [repair], explains=[ref])
            return
    derived: list[Repair] = [
        (f"point {setting.name} at port {port}", assigning(setting, address.rewritten(called.name, port)))
        for port in ports[:2]
    ]
    summary = f"{setting.name} in {setting.holder} points {ref} at port {wanted}, which {called} does not offer"
    yield _misaddressed(case, workload, address, summary, evidence, derived)


def _misaddressed(
    case: Case, workload: Json, address: Address, summary: str, evidence: list[str], derived: list[Repair]
) -> Cause:
    setting, next_step = address.setting, "find the address that was meant, or whether its Service was deleted"
    confidence = 0.85 if derived or _was_changed(case, workload, address) else 0.55
    if setting.holder.kind != "ConfigMap":
        concern = about_variable(setting.name)
        return template_cause(case, workload, summary, confidence, evidence, concern, derived, next_step)
    recorded: list[Repair] = [
        (f"return {setting.key} in {setting.holder} to its value in {source}", assigning(setting, old))
        for old, source in _earlier_values(case, address)
    ]
    return cause(setting.holder, summary, confidence, evidence, [*recorded, *derived], next_step, [setting.workload])


def _was_changed(case: Case, workload: Json, address: Address) -> bool:
    if address.setting.holder.kind == "ConfigMap":
        return bool(_earlier_values(case, address))
    return bool(differences(case, workload, lambda change: address.host in str(change.new)))


def _earlier_values(case: Case, address: Address) -> list[tuple[str, str]]:
    setting = address.setting
    formers = formers_of(case.view.objects[setting.holder], case.evidence.snapshot)
    values = [(dig(former.obj, "data", setting.key), former.source) for former in formers]
    return [(value, source) for value, source in values if isinstance(value, str) and value != setting.value]


def _ports(workload: Json) -> list[Json]:
    return declared_ports([workload["spec"]["template"]])
