"""Analyser of references that lead nowhere: names, keys, ports and addresses, in objects of any kind."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

from pawl.actions.k8s.missing_objects import Create, Expose
from pawl.actions.k8s.pod_template import SourceSet
from pawl.agents.analysers.corrections import containers_in, setting
from pawl.agents.analysers.differences import settings_in
from pawl.agents.analysers.listeners import OWN_PORT, listeners
from pawl.agents.analysers.matching import mistyped, only_meant, only_shorter_form, quotes, resembles, the_only
from pawl.agents.analysers.reverts import with_reruns
from pawl.agents.candidates import Candidate, Finding, Repair
from pawl.agents.context import INSTALL_SECONDS, DiagnosisContext, has_data
from pawl.domain.diff import Path, read
from pawl.domain.objects import WORKLOAD_KINDS, Json, Ref, command_of, dig, labels_of, name_of, selector_keys
from pawl.domain.reports import a_few_of
from pawl.evidence.capacity import key_of
from pawl.evidence.container_settings import Address, addresses_of, settings_of
from pawl.evidence.expectations import needed_addresses
from pawl.evidence.health import health_of
from pawl.evidence.logs import NO_SUCH_HOST, UNANSWERED
from pawl.evidence.networking import declared_ports, is_proxied, probed_ports, serving_ports, templates_behind
from pawl.evidence.pod_warnings import CRASH, missing_key_in
from pawl.evidence.pods import created_at
from pawl.evidence.reference_fields import Reference, Resolution, values_at
from pawl.evidence.references import graph_objects, pod_spec_in

STANDARD_PORTS = ("80", "443")
NEVER_BY_LIKENESS = ("PersistentVolume", "PersistentVolumeClaim", "Secret", "ServiceAccount", "Role", "ClusterRole")
"""One of these with a like name holds other data or other rights."""
MAX_AT_ONCE = 3
_AS_A_HOST = r"""(//|@|lookup |ENOTFOUND |(host|address|name|upstream)=? ?['"]){}(\.{}\b|(?![\w.-]))"""


def analyse_broken_references(context: DiagnosisContext) -> Iterator[Candidate]:
    for obj in graph_objects(context.view):
        found = [explain(context, each, said) for each, said in _that_matter(context, obj)]
        repairs = list({repr(each.repairs[0][1:]): each.repairs[0] for each in found if each.repairs}.values())
        if len(repairs) > 1 and not pod_spec_in(obj)[1]:  # A route may serve only once all its references are whole.
            texts, calls = [each[0] for each in repairs[:MAX_AT_ONCE]], (each[1:] for each in repairs[:MAX_AT_ONCE])
            found[0] = replace(found[0], repairs=[(", and ".join(texts), *(call for each in calls for call in each))])
        yield from found


def _that_matter(context: DiagnosisContext, obj: Json) -> Iterator[tuple[Reference, str]]:
    """The object's broken references that bear on a failure, each with the line that shows it, if one does."""
    references, health = context.evidence.dependencies.references_of(Ref.of(obj)), health_of(context.view, obj)
    if context.runs_pods(obj):
        for each in references:
            if not each.optional and each.resolution is not Resolution.RESOLVES:
                shown = _of_an_address if each.target.group_kind == "Service" else _of_a_pod
                yield from shown(context, obj, each)
        yield from _hosts_in_text(context, obj, references)
    elif health.is_degraded and obj["kind"] != "Service":
        yield from ((each, "") for each in health.broken or references if each.is_broken)


def _of_a_pod(context: DiagnosisContext, obj: Json, reference: Reference) -> Iterator[tuple[Reference, str]]:
    """Running pods outlive much of what they were started with, so it counts only if Kubernetes says that it lacks.

    Kubernetes also knows of what Pawl may not read, though a Secret may have been made since.
    """
    target, warnings = reference.target, [e for e in context.pod_warnings(obj) if e.reason not in (CRASH, "Unhealthy")]
    for warning, (path, key) in product(warnings, _keys_in(reference)):
        if missing_key_in(context.view, warning) == (target, key):
            others = (each for each in context.evidence.dependencies.references if each.target == target)
            known = reference.candidates or tuple({used for each in others for _, used in _keys_in(each)} - {key})
            yield replace(reference, path=path, wanted=key, part="key", candidates=known), str(warning)
            return
    lines, health = [*map(str, warnings), *context.logged_by(obj)], health_of(context.view, obj)
    if reference.is_broken:
        probed = map(str, context.pod_warnings(obj, "Unhealthy") if reference.part == "port" else ())
        said = next((line for line in (*lines, *probed, health.reason) if quotes(line, reference.wanted)), "")
        is_a_symptom = any(each.key == key_of("next pod", reference.source) for each in context.symptoms)
        if said or is_a_symptom or (health.is_degraded and (target == reference.source or "volumes" in reference.path)):
            yield reference, said
    elif target.name not in (context.evidence.secret_times or {}):
        missing = f'{target.kind.lower()} "{reference.wanted}" not found'
        yield from [(reference, line) for line in lines if missing in line.lower()][:1]


def _keys_in(reference: Reference) -> list[tuple[Path, str]]:
    """The keys that a reference asks of its target, each with its path."""
    if reference.part:
        return [(reference.path, reference.wanted)]
    return [each for at in ("key", "items[].key") for each in values_at(reference.context, at, reference.path[:-1])]


def _of_an_address(context: DiagnosisContext, obj: Json, broken: Reference) -> Iterator[tuple[Reference, str]]:
    """An address may be one that the program never uses, so it takes a failed call or a symptom."""
    logged = context.logged_by(obj)
    said = next((line for line in logged if quotes(line, broken.target.name) or f":{broken.wanted}" in line), "")
    is_in_use = any(map((UNANSWERED if broken.part else NO_SUCH_HOST).search, logged))
    is_a_symptom = any(symptom.subject == broken.source for symptom in context.symptoms)
    if is_a_symptom and not health_of(context.view, obj).is_degraded:
        is_in_use = is_in_use or broken in needed_addresses(context.evidence, obj)
    if broken.is_broken and (said or is_in_use):
        yield broken, said


def _hosts_in_text(
    context: DiagnosisContext, obj: Json, configured: list[Reference]
) -> Iterator[tuple[Reference, str]]:
    """The missing Services with a workload's name that only a log or a file has as a host."""
    view, seen, lines = context.view, {each.target for each in configured}, context.logged_by(obj)
    files = settings_of(view, obj) if context.evidence.dependencies.errors_logged_by(Ref.of(obj)) else []
    written = [line for each in files if not each.container for line in settings_in(each.value).values()]
    for name in map(name_of, view.workloads if lines else ()):
        target, host = Ref.to("Service", view.namespace, name), _AS_A_HOST.format(re.escape(name), view.namespace)
        if target in seen or not view.lacks(target):
            continue
        said = [line for line in lines if NO_SUCH_HOST.search(line) and re.search(host, line)]
        with_a_port = rf"(?<=\s){re.escape(name)}:\d+\b"
        said += [f"a file of it has {address}" for line in written for address in re.findall(with_a_port, line)]
        others = tuple(map(name_of, view.all("Service")))
        broken = Reference(Ref.of(obj), (), target, name, resolution=Resolution.BROKEN, candidates=others)
        yield from ((broken, line) for line in said[:1])


def explain(context: DiagnosisContext, broken: Reference, said: str = "") -> Candidate:
    """Names the end of a reference that is at fault, with its repair if there is one value that it could mean."""
    source, (at_fault, repairs) = broken.source, _end_at_fault(context, broken, said)
    summary = str(broken) if broken.path else f"{source} calls {broken.target}, which does not exist"
    servers = context.evidence.dependencies.direct(broken.target) if broken.part == "port" else set()
    summary = summary if broken.holder == source else f"{source} fails because {summary}"
    sign = f"{source} logged: {said}" if said in context.logged_by(context.view.objects[source]) else said or summary
    evidence = [sign, broken.candidates and f"{broken.field or 'the host'} could be {a_few_of(broken.candidates)}"]
    step = f"correct {broken.field or 'the address'} of {broken.holder}, or bring back what it refers to"
    repairs, failing = [with_reruns(context, [source], each) for each in repairs], [source, *servers]
    return Candidate(at_fault, summary, Finding.BROKEN_REFERENCE, evidence, repairs, step, failing, quoted=bool(said))


def _end_at_fault(context: DiagnosisContext, broken: Reference, said: str) -> tuple[Ref, list[Repair]]:
    view, target, meant = context.view, broken.target, _meant(context, broken)
    if _has_lost_it(context, broken):
        return target, []
    if target == broken.source and broken.part == "port" and (repairs := _naming_the_port(context, broken)):
        return target, repairs
    if meant and _offers_an_odd_port(context, broken, meant):
        path, text = ("spec", "ports", f"[port={meant}]", "port"), f"have {target} offer port {broken.wanted}"
        return target, setting(context, target, path, int(broken.wanted), text)
    if workload := _unexposed(context, broken, meant):
        return target, [_exposing(context, broken, workload, said)] if target.namespace == view.namespace else []
    alike = meant if meant and target.group_kind == "ConfigMap" else mistyped(target.name, broken.candidates)
    like = None if broken.part else view.find(target.group_kind, alike or "")
    # Of two names for one thing, the one that came later is the mistake.
    is_misnamed = like and created_at(like) > created_at(view.objects.get(broken.holder, like)) + INSTALL_SECONDS
    if like and is_misnamed and meant and target.group_kind == "ConfigMap":
        content = {key: like[key] for key in ("data", "binaryData") if key in like}
        return target, [(f"create {target} as a copy of {Ref.of(like)}", Create(manifest=content).on(target))]
    if broken.path and (meant := meant or _only_one_there(context, broken)):
        return broken.holder, _corrected(context, broken, meant)
    # An account has only the rights that bindings give to its name. Kubernetes makes the default one.
    if target.group_kind == "ServiceAccount" and target.name != "default" and not like:
        return target, [(f"create {target}", Create(manifest={}).on(target))]
    is_lost = target.group_kind in ("ConfigMap", "Secret", "ServiceAccount", "Role") and (is_misnamed or not like)
    used = (each.target.name for each in context.evidence.dependencies.references if each.target.kind == "Secret")
    is_lost &= not (target.kind == "Secret" and not broken.part and mistyped(target.name, used))
    return target if is_lost or not broken.path else broken.holder, []


def _naming_the_port(context: DiagnosisContext, broken: Reference) -> list[Repair]:
    """A probe's port is the container's only one, or where it is set to listen, unless its present name is in use."""
    obj, path = context.view.objects[broken.source], (*broken.path[:-3], "ports")
    container = read(obj, path[:-1]) or {"name": ""}
    text = f"give {broken.source} the port {broken.wanted} that it is asked at"
    listening = the_only(found["port"] for _, found in listeners(context, obj, container["name"]) if found["port"])
    ports = container.get("ports") or ([{"containerPort": int(listening), "protocol": "TCP"}] if listening else [])
    asked = [e for service in context.view.services_of(obj) for _, e in values_at(service, "spec.ports[].targetPort")]
    if any(port.get("name") in (*asked, *probed_ports([{"spec": pod_spec_in(obj)[1]}])) for port in ports):
        return []
    is_plain = len(ports) == 1 and (broken.wanted in asked or "name" not in ports[0])
    return setting(context, broken.source, path, [ports[0] | {"name": broken.wanted}], text) if is_plain else []


def _only_one_there(context: DiagnosisContext, broken: Reference) -> str | None:
    """For a route or an autoscaler, the target that has its own name, or else the only one of that kind."""
    if broken.part or broken.target.kind in NEVER_BY_LIKENESS or pod_spec_in(context.view.objects[broken.source])[1]:
        return None
    names = _without_data(context, broken.candidates) if broken.target.kind == "Service" else broken.candidates
    namesake = the_only(each for each in names if resembles(each, broken.source.name))
    return namesake or (the_only(names) if len(broken.candidates) == 1 else None)


def _without_data(context: DiagnosisContext, services: Sequence[str]) -> list[str]:
    """A database with a similar name may hold other data, and is not for requests from outside."""
    view = context.view
    behind = {name: view.workloads_behind(view.find("Service", name) or {"spec": {}}) for name in services}
    return [name for name, workloads in behind.items() if workloads and not any(map(has_data, workloads))]


def _has_lost_it(context: DiagnosisContext, broken: Reference) -> bool:
    """Whether the target was deleted, or has changed under a reference that worked. Only its record can mend it."""
    history, now = context.evidence.history, context.view.objects.get(broken.holder, {})
    has_worked = read(history.last_good(broken.holder) or {}, broken.path) == read(now, broken.path)
    return bool(history.last_good(broken.target)) and (has_worked or not broken.part)


def _offers_an_odd_port(context: DiagnosisContext, broken: Reference, offered: str) -> bool:
    """Whether the port that is called is a standard one or the pods' own, and the Service's is neither and unused."""
    service, graph = context.view.objects.get(broken.target), context.evidence.dependencies
    if not (service and broken.part == "port" and broken.wanted.isdigit() and service["kind"] == "Service"):
        return False
    usual = {
        *STANDARD_PORTS,
        *(str(e["containerPort"]) for e in serving_ports(templates_behind(context.view, service))),
    }
    is_used = any(each.target == broken.target and each.wanted == offered for each in graph.references)
    return broken.wanted in usual and offered not in usual and not is_used


def _meant(context: DiagnosisContext, broken: Reference) -> str | None:
    """The one value that the reference could mean."""
    view, wanted, target, candidates = context.view, broken.wanted, broken.target, broken.candidates
    if broken.part == "port":
        ports = dig(view.objects.get(target), "spec", "ports", default=[])
        leading_there = [str(e["port"]) for e in ports if wanted.isdigit() and str(e.get("targetPort")) == wanted]
        of_its_form = [each for each in candidates if each.isdigit() == wanted.isdigit()]
        return the_only(leading_there) or mistyped(wanted, candidates) or the_only(of_its_form)
    if broken.part:
        return mistyped(wanted, candidates)
    if target.kind in NEVER_BY_LIKENESS:
        return None
    if target.group_kind == "ConfigMap":  # One that is in use holds another's settings.
        unused = [each for each in candidates if not context.evidence.dependencies.consumers_of(each)]
        return mistyped(target.name, unused) or the_only(each for each in unused if _could_serve(context, broken, each))
    if target.group_kind != "Service":
        return mistyped(target.name, candidates)
    return only_meant(target.name, candidates) or only_shorter_form(target.name, _without_data(context, candidates))


def _could_serve(context: DiagnosisContext, broken: Reference, name: str) -> bool:
    """Whether a ConfigMap that no pod uses shows that it is the missing one.

    It has the keys that are asked for by name or by path, or a variable with the port that the pods declare.
    """
    view, obj = context.view, context.view.objects[broken.source]
    data: dict[str, str] = dig(view.find("ConfigMap", name), "data", default={})
    if asked := {key for _, key in _keys_in(broken)}:
        return asked <= data.keys()
    containers = [container for _, container in containers_in(obj)]
    if "envFrom" in broken.path:
        ports = [str(port["containerPort"]) for container in containers for port in container.get("ports", [])]
        return any(OWN_PORT.fullmatch(key) and value in ports for key, value in data.items())
    words = [*(each.value for each in settings_of(view, obj)), *(word for e in containers for word in command_of(e))]
    return any(word.endswith(f"/{key}") for word in words for key in data)


def _address_in(context: DiagnosisContext, broken: Reference) -> Address | None:
    text = read(context.view.objects.get(broken.holder, {}), broken.path)
    if not (isinstance(text, str) and broken.source in context.view.objects):
        return None
    for address in addresses_of(context.view, context.view.objects[broken.source]):
        is_it = broken.wanted in (address.host, str(address.dialled_port)) and text.endswith(address.setting.value)
        if is_it and broken.target in [host.service for host in address.services]:
            return address
    return None


def _corrected(context: DiagnosisContext, broken: Reference, meant: str) -> list[Repair]:
    holder, wanted = broken.holder, broken.wanted
    summary = f"change {wanted} to {meant} in {broken.field} of {holder}, which is all that it can mean"
    value = read(context.view.objects.get(holder, {}), broken.path)
    if holder.group_kind in WORKLOAD_KINDS and broken.target.group_kind == "ConfigMap" and not broken.part:
        return [(summary, SourceSet(kind="configmap", old=wanted, new=meant).on(holder))]
    if address := _address_in(context, broken):
        ports = ((each, port) for each in context.view.all("Service") for port in each["spec"].get("ports", []))
        others = [name_of(service) for service, port in ports if port["port"] == address.port]
        if not broken.part:
            new = address.rewritten(meant, address.port)
        elif wanted in STANDARD_PORTS or not others:
            new = address.rewritten(broken.target.name, int(meant))
        elif host := only_meant(address.setting.name, _without_data(context, others)):
            # The setting is named after another Service, which has this port.
            new = address.rewritten(host, address.port)
            summary = f"change {broken.target.name} to {host} in {broken.field} of {holder}, since that has the port"
        else:
            return []  # It may be the host that is wrong.
        return setting(context, holder, broken.path, value.removesuffix(address.setting.value) + new, summary)
    return setting(context, holder, broken.path, type(value)(meant), summary) if str(value) == wanted else []


def _unexposed(context: DiagnosisContext, broken: Reference, meant: str | None) -> Json | None:
    """The workload that a missing Service is for: its namesake, or else the only one without data that has none."""
    view, name = context.evidence.neighbours.get(broken.target.namespace, context.evidence).view, broken.target.name
    if broken.part or broken.target != Ref.to("Service", view.namespace, name):
        return None
    upstream = context.evidence.dependencies.affected_by([broken.source])
    servers = [e for e in view.workloads if Ref.of(e) not in upstream and _port_of(e)]
    bare = [each for each in servers if not any(map(is_proxied, view.services_of(each)))]
    # A namesake whose Service only mistypes the name has a misnamed one.
    for workload in servers if meant else bare:
        if name_of(workload) == name:
            return workload
    stateless = [each for each in bare if not (has_data(each) or view.services_of(each))]
    return stateless[0] if len(stateless) == 1 and broken.path and not meant else None


def _port_of(workload: Json) -> Json:
    """The first port that its pods declare for requests, or else one that they are probed at. Empty if none."""
    pods = [workload["spec"]["template"]]
    probed = ({"containerPort": each} for each in probed_ports(pods) if not declared_ports(pods))
    return next(iter([*serving_ports(pods), *probed]), {})


def _exposing(context: DiagnosisContext, broken: Reference, workload: Json, said: str) -> Repair:
    template, address, name = workload["spec"]["template"], _address_in(context, broken), broken.target.name
    own, labels = _port_of(workload), labels_of(template)
    logged = re.search(rf"{re.escape(name)}[a-z0-9.-]*:(\d+)", said)
    asked = [address and address.dialled_port, dig(broken.context, "port", "number"), logged and int(logged[1])]
    action = Expose(
        selector={key: labels[key] for key in selector_keys(workload["spec"]["selector"]) if key in labels},
        port=next(filter(None, asked), 80 if f"http://{name}" in said else own["containerPort"]),
        target_port=own.get("name") or own["containerPort"],
        **({"port_name": port_name} if (port_name := dig(broken.context, "port", "name")) else {}),
    )
    return f"create {broken.target} for the pods of {Ref.of(workload)}", action.on(broken.target)
