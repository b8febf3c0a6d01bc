"""Analysers of a container's spec: init containers, ports, commands, probes, and memory and CPU limits."""

import re
from collections import Counter
from collections.abc import Iterator
from copy import deepcopy
from decimal import Decimal
from statistics import median_high

from kubernetes.utils import parse_quantity

from pawl.actions.k8s.pod_template import EnvSet, ProbeSet, ResourcesSet
from pawl.agents.analysers.changes import Concern, about, differences, lately_changed, template_cause
from pawl.agents.analysers.matching import peers_of
from pawl.agents.context import SLOWNESS, DiagnosisContext, Repair
from pawl.domain.objects import Json, Ref, command_of, containers_of, dig, pod_spec_of, running_containers
from pawl.domain.plans import Cause
from pawl.domain.redaction import redact_text
from pawl.evidence.container_settings import variables_of
from pawl.evidence.networking import PROBES
from pawl.evidence.pod_warnings import CRASH, PodWarning
from pawl.evidence.running_spec import Allowance, allowance_of, running_spec_of
from pawl.evidence.workloads import pods_blocking_rollout

_PORT_TAKEN = re.compile(r"address (already )?in use|EADDRINUSE", re.IGNORECASE)
_NO_PROGRAM = re.compile(r"executable file not found|no such file or directory|exit code 12[67]\b")


def analyse_containers(context: DiagnosisContext) -> Iterator[Cause]:
    """Finds a failing init container, two containers on one port, or a command that cannot be run."""
    for workload in context.workloads:
        yield from _init(context, workload)
        yield from _port_clash(context, workload)
        for container in pod_spec_of(workload)["containers"]:
            yield from _program(context, workload, container)


def _init(context: DiagnosisContext, workload: Json) -> Iterator[Cause]:
    ref, spec = Ref.of(workload), running_spec_of(context.view, workload)
    statuses = [
        s
        for pod in pods_blocking_rollout(context.view, workload)
        for s in pod["status"].get("initContainerStatuses", [])
    ]
    for name in (c["name"] for c in spec.get("initContainers", []) if c not in running_containers(spec)):
        crashes = [
            pod_warning for pod_warning in context.pod_warnings(workload, CRASH) if pod_warning.container == name
        ]
        hangs = any(status["name"] == name and "running" in status["state"] for status in statuses)
        if not (crashes or (hangs and context.is_unready(workload))):
            continue
        own = about("initContainers", container=name)
        concern = own if differences(context, workload, own) else about("initContainers")
        changed, said = lately_changed(context, workload, concern), context.evidence.logs.last_lines.get((ref, name))
        yield template_cause(
            context,
            workload,
            f"the init container {name} of {ref} {'keeps failing' if crashes else 'never finishes'}",
            # If it has not changed, it is more likely waiting for something else that is broken.
            0.88 if changed else 0.55,
            [*crashes[:1], said and f"its last line: {said}"],
            concern,
            next_step=f"start with `kubectl -n {ref.namespace} logs {ref} -c {name}`",
        )


def _port_clash(context: DiagnosisContext, workload: Json) -> Iterator[Cause]:
    ref, containers = Ref.of(workload), running_containers(running_spec_of(context.view, workload))
    said = [line for line in context.logged_by(workload) if _PORT_TAKEN.search(line)]
    if not said or len(containers) < 2:
        return
    declared = {c["name"]: [str(port["containerPort"]) for port in c.get("ports", [])] for c in containers}
    derived: list[Repair] = []
    for container in reversed(running_containers(pod_spec_of(workload))):
        name = container["name"]
        theirs = {port for other, ports in declared.items() if other != name for port in ports}
        free = [port for port in declared.get(name, []) if port not in theirs]
        for setting in variables_of(context.view, workload, container):
            if "PORT" in setting.name and setting.value in theirs and len(free) == 1:
                [port] = free
                action = EnvSet(container=name, name=setting.name, value=port)
                derived.append((f"have {name} in {ref} listen on port {port}, which it declares", action.on(ref)))
    yield template_cause(
        context,
        workload,
        f"two containers of {ref} listen on the same port, so one finds the address already in use",
        0.9,
        [f"{ref} logged: {said[0]}"],
        lambda change: change.path[-2] == "containers" or "port" in change.field.lower() or "args" in change.path,
        derived[:2],
        next_step=f"give each container of {ref} a port of its own",
    )


def _program(context: DiagnosisContext, workload: Json, container: Json) -> Iterator[Cause]:
    ref, name = Ref.of(workload), container["name"]
    broken = [a for a in context.pod_warnings(workload) if a.container == name and _NO_PROGRAM.search(a.message)]
    if not (broken and context.is_failing(workload)):
        return
    concern = about("command", "args", container=name)
    if (changed := lately_changed(context, workload, concern)) or dig(container, "command"):
        yield template_cause(
            context,
            workload,
            f"the command of {name} in {ref} cannot be run",
            0.65 + 0.25 * changed,
            [f"it runs: {redact_text(' '.join(command_of(container)))[:200]}", broken[0]],
            concern,
            next_step=f"Pawl runs no command that is not on record: take the right one from the source of {ref}",
        )


PROBE_HANDLERS = ("httpGet", "tcpSocket", "grpc")
START_ALLOWANCE = 60
"""Seconds that a relaxed probe gives a program to start."""
_PROBE_FAILED = re.compile(r"(readiness|liveness|startup) probe(?: failed| errored)?", re.IGNORECASE)


def analyse_probes(context: DiagnosisContext) -> Iterator[Cause]:
    """Finds a probe that fails although the program may be healthy: it asks the wrong port or path, or too soon."""
    for workload in context.workloads:
        for container in running_containers(pod_spec_of(workload)):
            failures = [
                a
                for a in context.pod_warnings(workload, "Unhealthy", "Killing")
                if a.container in ("", container["name"])
            ]
            for probe in PROBES:
                own = [a for a in failures if (m := _PROBE_FAILED.search(a.message)) and probe.startswith(m[1].lower())]
                if own and probe in container:
                    yield from _probe_cause(context, workload, container, probe, own)


def _probe_cause(
    context: DiagnosisContext, workload: Json, container: Json, probe: str, failures: list[PodWarning]
) -> Iterator[Cause]:
    ref, spec, which = Ref.of(workload), container[probe], probe.removesuffix("Probe")
    concern = about(*PROBES if which != "readiness" else (probe,), container=container["name"])
    changed = lately_changed(context, workload, concern)
    if not changed and context.is_on_a_bad_node(workload):
        return
    handler = next((name for name in PROBE_HANDLERS if name in spec), "")
    port, path, ports = dig(spec, handler, "port"), dig(spec, "httpGet", "path"), container.get("ports", [])
    kills = any(failure.reason == "Killing" for failure in failures)
    answers = any("statuscode:" in failure.message for failure in failures)
    if handler and ports and not answers and not any(port in (own["containerPort"], own.get("name")) for own in ports):
        what, confidence = f"asks port {port}, which its container does not declare", 0.75
        names = [(handler != "grpc" and own.get("name")) or own["containerPort"] for own in ports[:2]]
        options = [_with(spec, handler, port=name) for name in names]
    elif not changed and _says_what_is_wrong(context, workload, spec):
        return
    elif handler == "httpGet" and any(re.search(r"statuscode: 40[0-5]", failure.message) for failure in failures):
        what, confidence = f"asks for the path {path}, which the program does not serve", 0.8
        options = [
            _with(spec, "httpGet", path=other) for other in _other_paths(context, workload, container, probe)[:2]
        ]
    elif kills and _allowance(spec) < START_ALLOWANCE / 2:
        what, confidence = f"kills the container after {_allowance(spec)} s, too soon for it to start", 0.7
        tries = -(-START_ALLOWANCE // spec.get("periodSeconds", 10))
        more_time = {"failureThreshold": tries} if which == "startup" else {"initialDelaySeconds": START_ALLOWANCE}
        options = [spec | more_time | {"timeoutSeconds": max(3, spec.get("timeoutSeconds", 1))}]
    elif changed and (kills or context.is_unready(workload)):
        what, confidence, options = "fails since it was changed", 0.65, []
    else:
        return
    derived: list[Repair] = [
        (
            f"mend the {which} probe of {ref}",
            ProbeSet.model_validate({"container": container["name"], "probe": which, "spec": option}).on(ref),
        )
        for option in options
    ]
    yield template_cause(
        context,
        workload,
        f"the {which} probe of {ref} {what}",
        confidence + 0.15 * changed,
        failures[:2],
        concern,
        derived,
        next_step=f"find where {container['name']} answers health checks, and point its {which} probe there",
        is_a_guard=True,
    )


def _says_what_is_wrong(context: DiagnosisContext, workload: Json, probe: Json) -> bool:
    """Whether the program logs a failure that is about more than the probe's request. The probe is then a symptom."""
    path = dig(probe, "httpGet", "path", default="/")
    asked = re.compile(rf"kube-probe|(GET|HEAD) {re.escape(path)}\s" + (f"|{re.escape(path)}" if path != "/" else ""))
    return any(not asked.search(each.text) for each in context.complaints_of(Ref.of(workload)))


def _with(spec: Json, handler: str, **fields: object) -> Json:
    changed = deepcopy(spec)
    changed[handler] |= fields
    return changed


def _allowance(spec: Json) -> int:
    return int(spec.get("initialDelaySeconds", 0) + spec.get("periodSeconds", 10) * spec.get("failureThreshold", 3))


def _other_paths(context: DiagnosisContext, workload: Json, container: Json, probe: str) -> list[str]:
    """Probe paths to try: those of the same program elsewhere, then those of this container's passing probes."""
    peers = peers_of(context.view, workload, container)
    alike = Counter(dig(peer, probe, "httpGet", "path") for peer in peers if peer["image"] == container["image"])
    said = " ".join(warning.message for warning in context.pod_warnings(workload, "Unhealthy")).lower()
    passing = [other for other in PROBES if f"{other.removesuffix('Probe')} probe failed" not in said]
    own = [dig(container, other, "httpGet", "path") for other in passing]
    paths = [*(path for path, _ in alike.most_common()), *own]
    return [path for path in dict.fromkeys(paths) if path not in (None, dig(container, probe, "httpGet", "path"))]


MEBIBYTE = 2**20
TINY_CPU = Decimal("0.1")
_OUT_OF_MEMORY = re.compile(r"OOM-?Killed|memory limit too low|cannot allocate memory", re.IGNORECASE)


def analyse_resources(context: DiagnosisContext) -> Iterator[Cause]:
    """Finds a container that is OOM-killed, or throttled by its CPU limit."""
    for workload in context.workloads:
        for container in containers_of(running_spec_of(context.view, workload)):
            yield from _memory(context, workload, container)
            yield from _cpu(context, workload, container)


def _memory(context: DiagnosisContext, workload: Json, container: Json) -> Iterator[Cause]:
    ref, name = Ref.of(workload), container["name"]
    limit = (in_force := allowance_of(context.view, workload, name, "limits", "memory")).amount
    kills = [
        a for a in context.pod_warnings(workload) if _OUT_OF_MEMORY.search(a.message) and a.container in ("", name)
    ]
    if not (kills and limit):
        return
    usual, lowered = _usual(context, workload, container, "memory"), _lowered(name, "memory")
    if context.is_on_a_bad_node(workload) and not lately_changed(context, workload, lowered):
        return  # A node that is short of memory kills containers within their limits too.
    sizes = sorted({max(usual, 2 * limit), max(usual, 4 * limit, Decimal(128 * MEBIBYTE))})
    derived: list[Repair] = [
        (
            f"raise the memory limit of {ref} to {amount}, which only buys time if it leaks",
            ResourcesSet(container=name, memory_limit=amount).on(ref),
        )
        for amount in (f"{int(size) // MEBIBYTE}Mi" for size in sizes)
        if in_force.is_settable
    ]
    # If the limit once sufficed, the cause is whatever made the program grow, and raising it may only buy time.
    confidence = 0.92 if lately_changed(context, workload, lowered) else 0.8 if 2 * limit < usual else 0.5
    summary = f"{name} in {ref} is OOM-killed at its memory limit of {in_force}"
    concern = _any_of(name, "memory")
    yield template_cause(context, workload, summary, confidence, kills[:1], concern, derived, _where_to_raise(in_force))


def _cpu(context: DiagnosisContext, workload: Json, container: Json) -> Iterator[Cause]:
    ref, name = Ref.of(workload), container["name"]
    limit = (in_force := allowance_of(context.view, workload, name, "limits", "cpu")).amount
    if not limit:
        return
    behind = [
        c
        for s in context.view.services_of(workload)
        for c in context.evidence.dependencies.errors_logged_about(Ref.of(s))
    ]
    slow = [str(c) for c in [*context.own_errors(workload), *behind] if SLOWNESS.search(c.text)]
    slow += map(str, context.pod_warnings(workload, "Unhealthy"))
    if not (slow or context.evidence.metric_symptoms):
        return
    lowered = lately_changed(context, workload, _lowered(name, "cpu"))
    if not (lowered or (slow and not context.is_on_a_bad_node(workload))):
        return
    usual = _usual(context, workload, container, "cpu")
    stands_out = limit <= TINY_CPU and (not usual or 4 * limit <= usual)
    if not (lowered or stands_out):
        return
    amount = f"{int(1000 * max(usual, 4 * limit, Decimal('0.5')))}m"
    raised = f"raise the CPU limit of {ref} to {amount}", ResourcesSet(container=name, cpu_limit=amount).on(ref)
    yield template_cause(
        context,
        workload,
        f"{name} in {ref} seems throttled by its CPU limit of {in_force}",
        0.45 + 0.2 * bool(slow) + 0.2 * bool(lowered),
        slow[:2],
        _any_of(name, "cpu"),
        [raised] if in_force.is_settable else [],
        _where_to_raise(in_force),
    )


def _where_to_raise(limit: Allowance) -> str:
    return (
        ""
        if limit.is_settable
        else "raise the limit where it is set, since the template's container does not decide it"
    )


def _limit(container: Json, resource: str) -> Decimal:
    return Decimal(parse_quantity(dig(container, "resources", "limits", resource, default="0")))


def _usual(context: DiagnosisContext, workload: Json, container: Json, resource: str) -> Decimal:
    limits = [limit for peer in peers_of(context.view, workload, container) if (limit := _limit(peer, resource))]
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
