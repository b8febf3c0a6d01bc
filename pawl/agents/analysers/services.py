"""Analyser of a Service that does not lead to its pods, for its selector or its target port."""

import re
from collections.abc import Iterator, Sequence

from pawl.agents.analysers.corrections import containers_in, setting
from pawl.agents.analysers.failing_path import labels_of_controllers
from pawl.agents.analysers.matching import mistyped, only_meant, resembles
from pawl.agents.candidates import Candidate, Finding
from pawl.agents.context import DiagnosisContext
from pawl.domain.diff import Path, read
from pawl.domain.objects import Json, Ref, dig, labels_of, name_of
from pawl.domain.signals import SignalKind
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.history import edited_at, is_a_repair
from pawl.evidence.logs import RECENT, LogPattern
from pawl.evidence.networking import (
    AUXILIARY_PORT,
    declared_ports,
    is_proxied,
    is_served,
    probed_ports,
    routes_to_pods,
    serving_behind,
    serving_ports,
    templates_behind,
    unserved_ports,
)
from pawl.evidence.reference_fields import values_at
from pawl.evidence.references import owners_behind
from pawl.evidence.workloads import wanted_replicas

SELECTOR = ("spec", "selector")
_NO_LISTENER = re.compile(
    r"refused|reset|unreachable|(not|n't|unable to|failed to) connect|connect(ion|\(\))? (fail|error|timed)",
    re.IGNORECASE,
)


def analyse_services(context: DiagnosisContext) -> Iterator[Candidate]:
    for service in filter(routes_to_pods, context.candidates("Service")):
        if not context.could_explain(ref := Ref.of(service)):
            continue
        selecting = list(_selector(context, service)) if _calls_may_fail(context, ref) else []
        yield from selecting
        if is_proxied(service) and not any(each.repairs for each in selecting):
            for at, port in values_at(service, "spec.ports[]"):
                yield from _target(context, service, (*at, "targetPort"), port)


def _calls_may_fail(context: DiagnosisContext, ref: Ref) -> bool:
    """Whether the Service is a symptom, its callers log failures, or requests fail that enter by it."""
    graph = context.evidence.dependencies
    if graph.errors_logged_about(ref) or any(symptom.subject == ref for symptom in context.symptoms):
        return True
    if callers := [each for each in graph.callers_of(ref) if each in context.evidence.logs.read]:
        return any(map(graph.errors_logged_by, callers))
    return any(symptom.kind is not SignalKind.CAPACITY for symptom in context.symptoms)


def _selector(context: DiagnosisContext, service: Json) -> Iterator[Candidate]:
    view, graph, ref = context.view, context.evidence.dependencies, Ref.of(service)
    selector, behind = service["spec"]["selector"], view.workloads_behind(service)
    if is_a_repair(service, SELECTOR) or (owners_behind(view, service) and not behind):
        return
    running, logged = [each for each in behind if wanted_replicas(each)], graph.errors_logged_about(ref)
    managed, is_empty = sorted(selector.keys() & labels_of_controllers(view)), not view.pods_behind(service)
    meant = None if managed else _meant_backend(context, service, running)
    step = f"find which pods {ref} is meant for, or whether their workload was deleted"
    if managed and logged and is_empty:
        what, step = f"matches no pod, and a controller manages its {', '.join(managed)}", "ask that controller why"
    elif is_empty and not (managed or behind) and (meant or logged or graph.callers_of(ref)):
        what = "matches no pod"
    elif meant and (strays := [str(Ref.of(each)) for each in running if each is not meant]):
        what = f"matches the pods of {', '.join(strays)}, which do not serve it"
    else:
        return
    summary, failing = f"the selector of {ref}, {_spelt(selector)}, {what}", [ref, *(e.workload for e in logged)]
    labels = _singling_out(view, meant, selector) if meant else {}
    text = f"set the selector of {ref} to {_spelt(labels)}"
    repairs = setting(context, ref, SELECTOR, labels, text) if labels else []
    evidence = [*map(str, logged[:2])] or [summary]
    if is_empty and not (managed or meant) and (lost := _lost_workload(view, service)):
        ref, summary = lost, f"{summary}, and nothing here is named {lost.name}: its workload seems to be missing"
    yield Candidate(ref, summary, Finding.BROKEN_REFERENCE, evidence, repairs, step, failing, quoted=bool(logged))


def _lost_workload(view: ClusterState, service: Json) -> Ref | None:
    """The workload that a selector names by the usual label, if no name or label here is like that."""
    selector, workloads = service["spec"]["selector"], view.workloads
    name = selector.get("app.kubernetes.io/name") or selector.get("app")
    names = (each for own in workloads for each in (name_of(own), *labels_of(own["spec"]["template"]).values()))
    if not name or any(resembles(name, each) for each in names):
        return None
    return Ref.to("Deployment" if is_proxied(service) else "StatefulSet", view.namespace, name)


def _meant_backend(context: DiagnosisContext, service: Json, running: list[Json]) -> Json | None:
    """The one workload that the Service is for. It has no other Service, and is named alike or alone serves it."""
    view, selector = context.view, service["spec"]["selector"]

    def is_free(workload: Json) -> bool:
        return not any(is_proxied(each) and each is not service for each in view.services_of(workload))

    def serves(workload: Json) -> bool:
        ports = service["spec"].get("ports", [])
        return all(is_served(each["targetPort"], [workload["spec"]["template"]]) for each in ports)

    def is_named(workload: Json) -> bool:
        template = workload["spec"]["template"]
        names = [(name_of(workload), each) for each in (name_of(service), *selector.values())]
        names += [(own, selector[key]) for key, own in labels_of(template).items() if selector.get(key, own) != own]
        if serves(workload):
            return any(resembles(*pair) for pair in names)
        # One that declares no port may be a worker, so it takes the very name.
        return not declared_ports([template]) and any(own == other or only_meant(own, [other]) for own, other in names)

    fitting = [each for each in running if is_free(each) and serves(each)]
    # One that is selected, and has no other Service, shows that it is the port which is wrong.
    if not fitting and not any(view.services_of(each) == [service] for each in running):
        upstream = context.evidence.dependencies.affected_by([Ref.of(service)])
        free = [e for e in view.workloads if wanted_replicas(e) and Ref.of(e) not in upstream and is_free(e)]
        named = list(filter(is_named, free))
        fitting = [each for each in named if name_of(each) == name_of(service)] or named
        fitting = fitting or [each for each in free if not running and serves(each)]
    return fitting[0] if len(fitting) == 1 else None


def _singling_out(view: ClusterState, workload: Json, selector: dict[str, str]) -> dict[str, str]:
    """The selector nearest to the present one that picks this workload alone."""
    labels = labels_of(workload["spec"]["template"])
    keys = (typed if typed in labels else mistyped(typed, labels) for typed in selector)
    corrected = {key: labels[key] for key in keys if key}
    narrowed = [corrected | {key: value} for key, value in labels.items()]
    options = [corrected, dig(workload, "spec", "selector", "matchLabels", default={}), *narrowed]
    return next((each for each in options if view.workloads_behind({"spec": {"selector": each}}) == [workload]), {})


def _spelt(selector: dict[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in selector.items())


def _target(context: DiagnosisContext, service: Json, path: Path, port: Json) -> Iterator[Candidate]:
    view, ref, target, pods = context.view, Ref.of(service), port["targetPort"], templates_behind(context.view, service)
    about = context.evidence.dependencies.errors_logged_about(ref) if serving_behind(view, service) else []
    logged, declared = [each for each in about if _is_for(each, service, port)], declared_ports(pods)
    refused = any(_NO_LISTENER.search(each.text) for each in logged)
    is_wrong = port in unserved_ports(view, service)
    if isinstance(target, int):  # Pods may listen on a number that they don't declare.
        known = [*(each["containerPort"] for each in declared), *probed_ports(pods)]
        is_doubtful = is_wrong or (refused and bool(declared) and target not in known)
        is_wrong = is_doubtful and _calls_stop_here(context, service, path, refused)
    if not is_wrong or (isinstance(target, str) and target in probed_ports(pods)):  # The pods lack what both ask for.
        return
    listed = ", ".join(f"{p['containerPort']}" + (f" ({p['name']})" if "name" in p else "") for p in declared)
    meant = mistyped(str(target), [each.get("name", "") for each in declared])
    options: Sequence[int | str] = [meant] if meant else _own_ports(service, port, pods)
    summary = f"{ref} sends port {port['port']} to target port {target}, which its pods don't serve"
    repairs = [e for new in options for e in setting(context, ref, path, new, f"point {ref} at its pods' port {new}")]
    evidence = [f"its pods declare: {listed or 'no ports'}", *logged[:2]]
    step = f"find the port that the pods listen on, and make it the targetPort of {ref}"
    failing = [ref, *map(Ref.of, view.workloads_behind(service))]
    yield Candidate(ref, summary, Finding.BROKEN_REFERENCE, evidence, repairs, step, failing, quoted=refused)


def _calls_stop_here(context: DiagnosisContext, service: Json, path: Path, are_refused: bool) -> bool:
    """Whether calls fail without reaching the application, and the ports were not so while all was well."""
    view, evidence, ref, edited = context.view, context.evidence, Ref.of(service), edited_at(service, path)
    good = [(evidence.history.last_good(Ref.of(each)), each) for each in (service, *view.workloads_behind(service))]
    if good[0][0] and all(then is None or _ports_in(then) == _ports_in(now) for then, now in good):
        return False
    if context.came_after_onset(edited):
        # The edit may be someone's fix, unless calls still fail once the logs no longer cover the time before it.
        return are_refused and view.taken_at - edited > RECENT
    if are_refused or ref in evidence.refusing or any(symptom.subject == ref for symptom in context.symptoms):
        return True
    # With no log to go by, it takes pods that pass a probe of another port, and nothing beyond them that fails.
    listen_elsewhere = serving_behind(view, service) and probed_ports(templates_behind(view, service))
    is_silent = not any(map(evidence.dependencies.errors_logged_by, evidence.dependencies.needs(ref)))
    return bool(listen_elsewhere) and is_silent and ref not in evidence.answering and _calls_may_fail(context, ref)


def _ports_in(obj: Json) -> list[object]:
    return [read(obj, ("spec", "ports")), *(container.get("ports") for _, container in containers_in(obj))]


def _is_for(logged: LogPattern, service: Json, port: Json) -> bool:
    """False if the line names another of the Service's ports."""
    dialled = re.findall(r"[a-z0-9]:(\d+)\b", logged.text)
    named = {str(other["port"]) for other in service["spec"]["ports"]} & {*dialled}
    return not named or str(port["port"]) in named


def _own_ports(service: Json, port: Json, pods: list[Json]) -> list[int]:
    """The numbers that the pods declare or probe, likeliest first."""
    taken, probed = [other["targetPort"] for other in service["spec"]["ports"]], probed_ports(pods)

    def unlikeliness(own: Json) -> tuple[bool, ...]:
        names = {own["containerPort"], own.get("name")}
        is_namesake = own.get("name") and own["name"] == port.get("name")
        return bool(names & {*taken}), not is_namesake, own["containerPort"] != port["port"], not names & {*probed}

    declared = declared_ports(pods) if AUXILIARY_PORT.search(port.get("name", "")) else serving_ports(pods)
    fitting = [own for own in declared if own.get("protocol", "TCP") == port["protocol"]]
    numbers = [own["containerPort"] for own in sorted(fitting, key=unlikeliness)]
    return list(dict.fromkeys([*numbers, *(each for each in probed if isinstance(each, int))]))[:3]
