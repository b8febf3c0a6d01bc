"""A container that keeps its pod from serving: an init container, a clash over a port, or the wrong program."""

import re
from collections.abc import Iterator

from pawl.actions.k8s.env_set import EnvSet
from pawl.agents.case import Case, Repair
from pawl.agents.likeness import closest
from pawl.agents.mending import about, differences, lately_changed, template_cause
from pawl.domain.objects import Json, Ref, command_of, dig, name_of, pod_spec_of, running_containers
from pawl.domain.plans import Cause
from pawl.domain.redaction import redact_text
from pawl.sensing.ailments import CRASH
from pawl.sensing.settings import variables_of
from pawl.sensing.workloads import pods_in_the_way

_PORT_TAKEN = re.compile(r"address (already )?in use|EADDRINUSE", re.IGNORECASE)
_NO_PROGRAM = re.compile(r"executable file not found|no such file or directory|exit code 12[67]\b")


def analyse_containers(case: Case) -> Iterator[Cause]:
    """Finds a failing init container, two containers on one port, or a container that runs the wrong program."""
    for workload in case.view.workloads:
        yield from _init(case, workload)
        yield from _port_clash(case, workload)
        for container in pod_spec_of(workload)["containers"]:
            yield from _program(case, workload, container)


def _init(case: Case, workload: Json) -> Iterator[Cause]:
    ref, spec = Ref.of(workload), pod_spec_of(workload)
    statuses = [
        s for pod in pods_in_the_way(case.view, workload) for s in pod["status"].get("initContainerStatuses", [])
    ]
    for name in (c["name"] for c in spec.get("initContainers", []) if c not in running_containers(spec)):
        crashes = [ailment for ailment in case.ailments(workload, CRASH) if ailment.container == name]
        hangs = any(status["name"] == name and "running" in status["state"] for status in statuses)
        if not (crashes or (hangs and case.is_overdue(workload))):
            continue
        own = about("initContainers", container=name)
        concern = own if differences(case, workload, own) else about("initContainers")
        changed, said = lately_changed(case, workload, concern), case.evidence.logs.last_words.get((ref, name))
        yield template_cause(
            case,
            workload,
            f"the init container {name} of {ref} {'keeps failing' if crashes else 'never finishes'}",
            # Unchanged, it is likelier to be waiting for something else that is broken.
            0.88 if changed else 0.55,
            [*crashes[:1], said and f"its last line: {said}"],
            concern,
            next_step=f"start with `kubectl -n {ref.namespace} logs {ref} -c {name}`",
        )


def _port_clash(case: Case, workload: Json) -> Iterator[Cause]:
    ref, containers = Ref.of(workload), running_containers(pod_spec_of(workload))
    said = [line for line in case.said_by(workload) if _PORT_TAKEN.search(line)]
    if not said or len(containers) < 2:
        return
    declared = {c["name"]: [str(port["containerPort"]) for port in c.get("ports", [])] for c in containers}
    derived: list[Repair] = []
    for container in reversed(containers):
        name = container["name"]
        theirs = {port for other, ports in declared.items() if other != name for port in ports}
        free = [port for port in declared[name] if port not in theirs]
        for setting in variables_of(case.view, workload, container):
            if "PORT" in setting.name and setting.value in theirs and len(free) == 1:
                [port] = free
                action = EnvSet(container=name, name=setting.name, value=port)
                derived.append((f"have {name} in {ref} listen on port {port}, which it declares", action.on(ref)))
    yield template_cause(
        case,
        workload,
        f"two containers of {ref} listen on the same port, so one finds the address already in use",
        0.9,
        [f"{ref} logged: {said[0]}"],
        lambda change: change.path[-2] == "containers" or "port" in change.field.lower() or "args" in change.path,
        derived[:2],
        next_step=f"give each container of {ref} a port of its own",
    )


def _program(case: Case, workload: Json, container: Json) -> Iterator[Cause]:
    ref, name, command = Ref.of(workload), container["name"], command_of(container)
    if not case.is_hurt(workload):
        return
    concern = about("command", "args", container=name)
    changed = lately_changed(case, workload, concern)
    twins = [
        other
        for other in case.view.workloads
        if other is not workload
        and any(
            command and (c["image"], command_of(c)) == (container["image"], command)
            for c in pod_spec_of(other)["containers"]
        )
    ]
    unknown = [line for line in map(str, case.blame_on(workload)) if re.search(r"\b40[45]\b|unimplemented", line, re.I)]
    broken = [a for a in case.ailments(workload) if a.container == name and _NO_PROGRAM.search(a.message)]
    if twins and (changed or unknown or closest(name_of(twins[0]), command[-1:])):
        summary = f"{ref} runs the command of {Ref.of(twins[0])}, another program than its callers expect"
        confidence = 0.5 + 0.25 * bool(changed) + 0.15 * bool(unknown)
    elif broken and (changed or dig(container, "command")):
        summary, confidence = f"the command of {name} in {ref} cannot be run", 0.65 + 0.25 * bool(changed)
    else:
        return
    yield template_cause(
        case,
        workload,
        summary,
        confidence,
        [f"it runs: {redact_text(' '.join(command))[:200]}", *broken[:1], *unknown[:1]],
        concern,
        next_step=f"Pawl runs no command that is not on record: take the right one from the source of {ref}",
    )
