"""Finds a setting that makes a container listen on the loopback address, or on another port than it declares."""

import re
from collections.abc import Iterator

from pawl.agents.analysers.corrections import rewriting, setting
from pawl.agents.candidates import Candidate, Finding
from pawl.agents.context import DiagnosisContext
from pawl.domain.objects import Json, Ref
from pawl.evidence.container_settings import Setting, settings_of
from pawl.evidence.networking import probed_ports
from pawl.evidence.pod_warnings import CRASH
from pawl.evidence.reference_fields import values_at
from pawl.evidence.references import pod_spec_in

_OWN_ADDRESS = re.compile(r"((LISTEN|HTTP|SERVER|APP|BIND)_)?PORT|(LISTEN|BIND)(_ADDR(ESS)?|_HOST)?")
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
        yield from () if known else _files_without(context, owner, port, sign)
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


def _files_without(context: DiagnosisContext, owner: Json, port: str, sign: object) -> Iterator[Candidate]:
    ref, settings = Ref.of(owner), settings_of(context.view, owner)
    files = [each for each in settings if each.name.endswith((".conf", ".cfg", ".ini", ".toml"))]
    is_named = any(port in each.value for each in settings)
    for held in files[:1] if not (is_named or context.pod_warnings(owner, CRASH)) else ():
        summary = f"{ref} runs and does not listen at its port {port}, which {held.name} in {held.holder} never names"
        step = f"see whether {held.name} has lost the line that says where to listen"
        yield Candidate(held.holder, summary, Finding.FAILURE, [sign], (), step, [ref], quoted=True)


def listeners(context: DiagnosisContext, owner: Json, container: str) -> Iterator[tuple[Setting, re.Match[str]]]:
    for held in settings_of(context.view, owner):
        if held.container not in ("", container):
            continue
        if _OWN_ADDRESS.fullmatch(held.name) and (whole := re.fullmatch(_ADDRESS, held.value)):
            yield held, whole
        yield from ((held, found) for found in _DIRECTIVE.finditer(held.value))
