"""Analysers of a caller that cannot find its server: DNS, a missing Service, a wrong address or a stale IP."""

import re
from collections.abc import Iterator
from dataclasses import replace

from pawl.actions.k8s.missing_objects import Expose, Recreate
from pawl.actions.k8s.pod_template import DnsSet
from pawl.actions.k8s.services import ServicePortSet
from pawl.actions.k8s.workloads import Restart
from pawl.agents.analysers.changes import (
    Correction,
    about,
    differences,
    earlier_values,
    lately_changed,
    setting_cause,
    template_cause,
)
from pawl.agents.analysers.matching import closest, only_meant, only_shorter_form, similarity, the_only
from pawl.agents.context import DiagnosisContext, cause, has_data
from pawl.domain.objects import Json, Ref, dig, labels_of, name_of, pod_spec_of, selector_keys
from pawl.domain.plans import Cause
from pawl.evidence.container_settings import Address, Argument, addresses_in, addresses_of
from pawl.evidence.history import edited_at, format_time
from pawl.evidence.loaded_config import loaded_between
from pawl.evidence.networking import declared_ports, is_proxied
from pawl.evidence.workloads import live_pods_of

NO_SUCH_NAME = re.compile(
    r"not known|no such host|name resolution|ENOTFOUND|EAI_AGAIN|NXDOMAIN|UnknownHost|gaierror|host not found"
    r"|(?:not|n't|unable to|failed to) (?:be )?resolve|\blookup \S+ on ",
    re.IGNORECASE,
)
DNS_SETTINGS = about("dnsPolicy", "dnsConfig", "hostNetwork", "hostAliases")


def analyse_dns(context: DiagnosisContext) -> Iterator[Cause]:
    """Finds pods whose DNS settings keep them from resolving the cluster's Services."""
    view = context.view
    for workload in filter(context.logged_by, view.workloads):
        if any(address.service_in(view.namespace) for address in addresses_of(view, workload)):
            yield from _dns_cause(context, workload)


def _dns_cause(context: DiagnosisContext, workload: Json) -> Iterator[Cause]:
    ref, spec = Ref.of(workload), pod_spec_of(workload)
    policy = spec.get("dnsPolicy", "ClusterFirst")
    right = "ClusterFirstWithHostNet" if spec.get("hostNetwork") else "ClusterFirst"
    bypasses_the_cluster = policy not in (right, "ClusterFirstWithHostNet")
    changed = lately_changed(context, workload, DNS_SETTINGS)
    unresolved = [line for line in context.logged_by(workload) if NO_SUCH_NAME.search(line)]
    if sum([bypasses_the_cluster, changed, bool(unresolved)]) < 2:
        return
    action = DnsSet.model_validate({"policy": right, **({"config": None} if policy == "None" else {})})
    own = ", with a DNS configuration of its own" if "dnsConfig" in spec else ""
    yield template_cause(
        context,
        workload,
        f"{ref} {'cannot' if unresolved else 'may not'} resolve the names of Services: its DNS policy is {policy}{own}",
        0.55 + 0.3 * bool(unresolved) + 0.1 * changed,
        [f"{ref} logged: {line}" for line in unresolved[:1]],
        DNS_SETTINGS,
        [(f"have {ref} use the cluster's DNS", action.on(ref))],
    )


_LOGGED_HOST = re.compile(
    r"""(?://|@|lookup |host=?['" ]|ENOTFOUND |\s(?=[a-z0-9.-]+:\d))([a-z][a-z0-9.-]{1,200})(?::(\d{2,5}))?"""
)


def analyse_missing_service(context: DiagnosisContext) -> Iterator[Cause]:
    """Finds a Service that is called and does not exist, where the caller has the address built in.

    An address in a setting may also be mistyped, and is left to `analyse_addresses`.
    """
    view, history = context.view, context.evidence.history
    configured = {
        a.service_in(view.namespace) for w in filter(context.logged_by, view.workloads) for a in addresses_of(view, w)
    }
    seen = {*configured, *map(name_of, view.all("Service"))}
    for caller in view.workloads:
        for line in filter(NO_SUCH_NAME.search, context.logged_by(caller)):
            for host, port in _LOGGED_HOST.findall(line):
                name, *domain = host.partition(".svc")[0].split(".")
                if name not in seen and domain in ([], [view.namespace]):
                    seen.add(name)
                    yield from _called(context, caller, name, int(port or 0), line)
                    yield from _old_address(context, caller, host, line)
    for earlier_version in history.good_objects if context.evidence.metric_symptoms else []:
        if (
            earlier_version["kind"] == "Service"
            and name_of(earlier_version) not in seen
            and view.workloads_behind(earlier_version)
        ):
            missing, orphans = (
                Ref.of(earlier_version),
                [w for w in view.workloads_behind(earlier_version) if not view.services_of(w)],
            )
            summary = f"{missing} was deleted, and its pods still run"
            evidence = [
                "a known-good version of it is on record",
                *(f"no Service leads to {Ref.of(w)}" for w in orphans),
            ]
            yield deleted_service_cause(missing, summary, 0.7 if orphans else 0.35, evidence, [])


def _old_address(context: DiagnosisContext, caller: Json, host: str, line: str) -> Iterator[Cause]:
    """Finds pods that call a host which no setting names now, and that started before an address was edited."""
    view, ref = context.view, Ref.of(caller)
    for setting in (address.setting for address in addresses_of(view, caller) if address.setting.holder != ref):
        edited = edited_at(view.objects[setting.holder], ("data", setting.key))
        spans = [loaded_between(pod, setting.holder.name, view.taken_at) for pod in live_pods_of(view, caller)]
        if any(span and span[1] < edited for span in spans):
            yield cause(
                ref,
                f"pods of {ref} started before {setting.key} in {setting.holder} was edited, and still call {host}",
                0.8,
                [f"{ref} logged: {line}", f"no setting names {host} now", f"the edit was at {format_time(edited)}"],
                [] if has_data(caller) else [(f"restart {ref}, so that its pods load it", Restart().on(ref))],
                next_step=f"have them load it: `kubectl -n {ref.namespace} rollout restart {ref}`",
                explains=[ref],
            )
            return


def deleted_service_cause(
    missing: Ref, summary: str, confidence: float, evidence: list[str], callers: list[Ref]
) -> Cause:
    """A cause whose repair creates a deleted Service again from its known-good version."""
    repair = f"create {missing} again, from its known-good version", Recreate().on(missing)
    return cause(missing, summary, confidence, evidence, [repair], explains=callers)


def unexposed_workload_cause(missing: Ref, workload: Json, port: int, caller: Ref, evidence: list[str]) -> Cause:
    """A cause whose repair creates the missing Service in front of `workload`."""
    own = declared_ports([workload["spec"]["template"]])[0]
    keys, labels = selector_keys(workload["spec"]["selector"]), labels_of(workload["spec"]["template"])
    action = Expose(
        selector={key: labels[key] for key in keys if key in labels},
        port=port or own["containerPort"],
        target_port=own.get("name") or own["containerPort"],
    )
    return cause(
        missing,
        f"{missing} does not exist, and {caller} calls it",
        0.8,
        [*evidence, f"no Service leads to {Ref.of(workload)}"],
        [(f"create {missing} for the pods of {Ref.of(workload)}", action.on(missing))],
        explains=[caller],
    )


def unreachable_from(context: DiagnosisContext, caller: Ref) -> list[Json]:
    """The workloads that declare a port, have no Service, and do not themselves depend on the caller."""
    view, upstream = context.view, context.evidence.dependencies.affected_by([caller])
    bare = [w for w in view.workloads if not view.services_of(w) and Ref.of(w) not in upstream]
    return [workload for workload in bare if declared_ports([workload["spec"]["template"]])]


def _called(context: DiagnosisContext, caller: Json, name: str, port: int, line: str) -> Iterator[Cause]:
    ref, history = Ref.of(caller), context.evidence.history
    missing, evidence = Ref(kind="Service", namespace=ref.namespace, name=name), [f"{ref} logged: {line}"]
    bare = {name_of(workload): workload for workload in unreachable_from(context, ref)}
    if history.last_good(missing):
        yield deleted_service_cause(missing, f"{missing} was deleted, and {ref} calls it", 0.95, evidence, [ref])
    elif name in bare:  # A log line is weak evidence, so it has to name a workload exactly.
        yield unexposed_workload_cause(
            missing, bare[name], port or (80 if f"http://{name}" in line else 0), ref, evidence
        )
    elif closest(name, bare):
        summary, step = f"{ref} calls {missing}, which does not exist", f"create {missing} again from its source"
        yield cause(missing, summary, 0.55, evidence, next_step=step, explains=[ref])


def analyse_addresses(context: DiagnosisContext) -> Iterator[Cause]:
    """Finds a caller whose configured address names a Service that is gone, or the wrong host or port."""
    view = context.view
    for workload in filter(context.logged_by, view.workloads):
        said = context.logged_by(workload)
        unresolved = [line for line in said if NO_SUCH_NAME.search(line)]
        for address in addresses_of(view, workload):
            name = address.service_in(view.namespace)
            naming = [line for line in said if re.search(rf"(?<![\w.-]){re.escape(address.host)}(?![\w-])", line)]
            signs = naming or unresolved
            if isinstance(address.setting, Argument):  # It is less certain that an argument is an address.
                signs = [line for line in naming if line in unresolved]
            if name and (service := view.find("Service", name)):
                yield from _port_not_offered(context, workload, address, service, naming)
            elif name and signs:
                yield from _missing_host(context, workload, address, name, signs[0])


def _missing_host(context: DiagnosisContext, workload: Json, address: Address, name: str, line: str) -> Iterator[Cause]:
    view, ref, history = context.view, Ref.of(workload), context.evidence.history
    missing, setting = Ref(kind="Service", namespace=view.namespace, name=name), address.setting
    evidence = [f"{setting.name} in {setting.holder} names {address.host}", f"{ref} logged: {line}"]
    if history.last_good(missing):
        yield deleted_service_cause(missing, f"{missing} was deleted, and {ref} calls it", 0.95, evidence, [ref])
        return
    bare = unreachable_from(context, ref)
    services = {
        name_of(s): s for s in view.all("Service") if s not in view.services_of(workload) and s["spec"].get("ports")
    }
    uncalled = [
        other for other, s in services.items() if not context.evidence.dependencies.callers_of(Ref.of(s)) - {ref}
    ]
    # A database with a similar name may hold other data.
    behind = {other: view.workloads_behind(service) for other, service in services.items()}
    stateless = [other for other, workloads in behind.items() if workloads and not any(map(has_data, workloads))]
    by_setting = only_meant(setting.name, {*uncalled} & {*stateless})
    meant = only_meant(name, services) or only_shorter_form(name, stateless) or by_setting
    likest = max(bare, key=lambda w: similarity(name, name_of(w)), default=None)
    # Any workload would answer the call, so one that keeps data has to match the name closely.
    fits = likest and (
        only_meant(name, [name_of(likest)]) if has_data(likest) else not meant or closest(name, [name_of(likest)])
    )
    if likest and fits and not _was_changed(context, workload, address):
        port = address.port or (80 if setting.value.startswith("http://") else 0)
        yield unexposed_workload_cause(missing, likest, port, ref, evidence)
        return
    derived = [(address.rewritten(meant, address.port), f"which names service/{meant}")] if meant else []
    summary = f"{setting.name} in {setting.holder} points {ref} at the host {address.host}, which does not exist"
    yield _misaddressed(context, workload, address, summary, evidence, derived)


def _port_not_offered(
    context: DiagnosisContext, workload: Json, address: Address, service: Json, naming: list[str]
) -> Iterator[Cause]:
    ref, called, setting = Ref.of(workload), Ref.of(service), address.setting
    ports = [port["port"] for port in service["spec"].get("ports", [])]
    wanted = address.dialled_port
    if not (naming and ports and wanted and is_proxied(service)) or wanted in ports:
        return
    evidence = [f"{called} offers port {', '.join(map(str, ports))}", f"{ref} logged: {naming[0]}"]
    for earlier_version in context.earlier_versions(service, ("spec", "ports")):
        if len(ports) == 1 and wanted in [
            port.get("port") for port in dig(earlier_version.obj, "spec", "ports", default=[])
        ]:
            repair = (
                f"return {called} to port {wanted}, from {earlier_version.source}",
                ServicePortSet(new_port=wanted).on(called),
            )
            summary = f"{called} no longer offers port {wanted}, which {ref} calls"
            yield cause(called, summary, 0.92, evidence, [repair], explains=[ref])
            return
    meant = [port["port"] for port in service["spec"]["ports"] if port["targetPort"] == wanted] or ports
    derived = [(address.rewritten(called.name, port), f"which {called} offers") for port in meant if len(meant) == 1]
    summary = f"{setting.name} in {setting.holder} points {ref} at port {wanted}, which {called} does not offer"
    yield _misaddressed(context, workload, address, summary, evidence, derived)


def _misaddressed(
    context: DiagnosisContext,
    workload: Json,
    address: Address,
    summary: str,
    evidence: list[str],
    corrections: list[Correction],
) -> Cause:
    def leads_somewhere(value: str) -> bool:
        named = addresses_in(replace(address.setting, value=value))
        services = filter(None, (each.service_in(context.view.namespace) for each in named))
        # In a file, the address at fault may be one of many.
        return "\n" in value or all(context.view.find("Service", name) for name in services)

    next_step = "find the address that was meant, or whether its Service was deleted"
    confidence = 0.85 if corrections or _was_changed(context, workload, address) else 0.55
    is_sound = leads_somewhere if corrections else bool
    return setting_cause(context, address.setting, summary, confidence, evidence, corrections, next_step, is_sound)


def _was_changed(context: DiagnosisContext, workload: Json, address: Address) -> bool:
    if address.setting.holder.kind == "ConfigMap":
        return bool(earlier_values(context, address.setting))
    return bool(differences(context, workload, lambda change: address.host in str(change.new)))


def analyse_pinned_address(context: DiagnosisContext) -> Iterator[Cause]:
    """Finds a caller that is configured with the IP address that a Service had before it was created again."""
    for workload in filter(context.logged_by, context.view.workloads):
        for address in (each for each in addresses_of(context.view, workload) if each.is_numeric):
            naming = [line for line in context.logged_by(workload) if re.search(rf"{re.escape(address.host)}\b", line)]
            if naming and address.is_a_stale_ip(context.view):
                yield from _stale_ip(context, workload, address, naming[0])


def _stale_ip(context: DiagnosisContext, workload: Json, address: Address, line: str) -> Iterator[Cause]:
    view, ref, setting = context.view, Ref.of(workload), address.setting
    offering = {
        name_of(service): service
        for service in view.all("Service")
        if service not in view.services_of(workload)
        and (address.port or 80) in [port["port"] for port in service["spec"].get("ports", [])]
    }
    uncalled = [name for name, s in offering.items() if not context.evidence.dependencies.callers_of(Ref.of(s))]
    if meant := the_only(closest(setting.name, offering) or uncalled):
        yield setting_cause(
            context,
            setting,
            f"{setting.name} in {setting.holder} points {ref} at the IP {address.host}, which no Service here has",
            0.8,
            [f"{ref} logged: {line}", f"service/{meant} is at {offering[meant]['spec'].get('clusterIP')}"],
            [(address.rewritten(meant, address.port), f"which names service/{meant}")],
        )
