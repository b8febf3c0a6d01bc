"""Finds a setting that makes a container listen on the loopback address, or on another port than it declares."""

import posixpath
import re
from collections.abc import Iterator

from pawl.agents.analysers.corrections import adding_variable, containers_in, rewriting, setting
from pawl.agents.analysers.matching import the_only
from pawl.agents.candidates import Candidate, Finding
from pawl.agents.context import DiagnosisContext
from pawl.domain.objects import Json, Ref, command_of
from pawl.evidence.container_settings import Setting, mounted_files, settings_of, variables_of
from pawl.evidence.networking import probed_ports
from pawl.evidence.pod_warnings import CRASH
from pawl.evidence.reference_fields import values_at
from pawl.evidence.references import pod_spec_in

OWN_PORT = re.compile(r"((LISTEN|HTTP|SERVER|APP|BIND)_)?PORT")
_OWN_ADDRESS = re.compile(rf"{OWN_PORT.pattern}|(LISTEN|BIND)(_ADDR(ESS)?|_HOST)?")
_ADDRESS = r"""["']?(?P<host>\d+(?:\.\d+){3}|localhost|\*|\[::\])?:?(?P<port>\d{1,6})?(?![\w.])"""
_DIRECTIVE = re.compile(rf"(?:^[ \t]*|--)(?:listen|bind|(?:server[._])?port)[ \t=:]+{_ADDRESS}", re.MULTILINE | re.I)
LOOPBACK, EVERY_ADDRESS = ("127.0.0.1", "localhost"), "0.0.0.0"


def listeners_at_odds(
    context: DiagnosisContext, owner: Json, container: Json, declared: int, sign: object
) -> Iterator[Candidate]:
    """Explains why the container does not listen at a port that it declares."""
    ref, port, known = Ref.of(owner), str(declared), list(listeners(context, owner, container["name"]))
    hosts = [(held, found) for held, found in known if found["host"] and found["port"] in (None, port)]
    ports = [(held, found) for held, found in known if found["port"]]
    if hosts and all(found["host"] in LOOPBACK for _, found in hosts):
        (held, found), part, right = hosts[0], "host", EVERY_ADDRESS
    elif len(ports) == 1 and ports[0][1]["port"] != port:
        (held, found), part, right = ports[0], "port", port
    else:
        yield from () if known else _never_told(context, owner, container["name"], port, sign)
        return
    summary = f"{held.name} in {held.holder} makes {ref} listen on {found[part]}, and it is called at its port {port}"
    step = f"have {container['name']} in {ref} listen on {right}"
    repairs = rewriting(context, held, held.value[: found.start(part)] + right + held.value[found.end(part) :], step)
    targets = [str(each["targetPort"]) for s in context.view.services_of(owner) for each in s["spec"].get("ports", [])]
    holder, (path, spec) = held.holder, pod_spec_in(owner)
    if found[part] in targets and len(spec["containers"]) == 1:  # Its Service agrees with the setting.
        holder, step = ref, f"make the declared port of {ref} agree with {held.name}"
        places = (at for at, each in values_at(spec, "containers[].ports[].containerPort", path) if each == declared)
        is_probed = declared in probed_ports([{"spec": spec}])
        repairs = [each for at in places if not is_probed for each in setting(context, ref, at, int(found[part]), step)]
    yield Candidate(holder, summary, Finding.BROKEN_REFERENCE, [sign], repairs, step, [ref], quoted=True)


def _never_told(context: DiagnosisContext, owner: Json, name: str, port: str, sign: object) -> Iterator[Candidate]:
    """A program that runs, and that no setting gives its port, lacks a variable or a line of its only file."""
    ref, view = Ref.of(owner), context.view
    path, container = next((each for each in containers_in(owner) if each[1]["name"] == name), ((), {}))
    is_named = any(port in text for text in (*(e.value for e in settings_of(view, owner)), *command_of(container)))
    if is_named or not container or context.pod_warnings(owner, CRASH):
        return
    summary = f"{ref} runs and does not listen at its port {port}"
    files = {posixpath.basename(at): each for at, each in mounted_files(view, pod_spec_in(owner)[1], container).items()}
    variable = the_only(_port_variables(context, container))
    if variable and variable not in (each.name for each in variables_of(view, owner, container)):
        summary += f": it lacks the variable {variable}, by which others of its image are given theirs"
        repairs, step = adding_variable(context, ref, path, variable, port), f"set {variable} in {ref}"
        yield Candidate(ref, summary, Finding.BROKEN_REFERENCE, [sign], repairs, step, [ref], quoted=True)
    elif file := the_only(files):
        summary += f", which {file} in {files[file]} never names"
        step = f"see whether {file} has lost the line that says where to listen"
        yield Candidate(files[file], summary, Finding.FAILURE, [sign], (), step, [ref], quoted=True)


def _port_variables(context: DiagnosisContext, like: Json) -> Iterator[str]:
    """The variables in which ready containers with the same image and program have the port that they declare."""
    for workload in (each for each in context.workloads if not context.is_unready(each)):
        for _, container in containers_in(workload):
            if container["image"] != like["image"] or command_of(container)[:1] != command_of(like)[:1]:
                continue
            ports = [str(port["containerPort"]) for port in container.get("ports", [])]
            yield from (each.name for each in variables_of(context.view, workload, container) if each.value in ports)


def listeners(context: DiagnosisContext, owner: Json, container: str) -> Iterator[tuple[Setting, re.Match[str]]]:
    for held in settings_of(context.view, owner):
        if held.container not in ("", container):
            continue
        if _OWN_ADDRESS.fullmatch(held.name) and (whole := re.fullmatch(_ADDRESS, held.value)):
            yield held, whole
        yield from ((held, found) for found in _DIRECTIVE.finditer(held.value))
