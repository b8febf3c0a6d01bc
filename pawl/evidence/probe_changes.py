"""Tells a corrected probe, which the program still has to pass, from one that a broken program could pass too.

A probe may reach its program in another way. It may ask something else only if a record holds the new request, or if
the kubelet's events show that the old one was mistaken. Events expire, so their absence shows nothing.
"""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from enum import StrEnum
from itertools import pairwise
from posixpath import basename

from pawl.domain.objects import Json, containers_of, dicts_in, dig
from pawl.domain.privileges import pod_specs_in
from pawl.domain.risk import PROBE_DEFAULTS, PROBE_HANDLERS, loosening, paired_containers
from pawl.evidence.changes import records_of
from pawl.evidence.evidence import Evidence
from pawl.evidence.pod_warnings import pod_warnings_of

ONLY_WAITS = {"readiness": ["timeoutSeconds"], "startup": list(PROBE_DEFAULTS), "liveness": []}
"""The fields that give the program longer to answer, and make no pod ready until it has."""
HEALTH_COMMAND = re.compile(r"([\w./-]*/)?([\w-]+(cli|admin) ping|\w+_isready|grpc.health.probe)", re.IGNORECASE)
"""A server's own client, in the forms that exist to ask whether it answers."""
_DEFAULTS = {"scheme": "HTTP", "path": "/", "service": ""}
_SAID_IT_IS_UNWELL = re.compile(r"statuscode: 5\d\d|NOT_SERVING")
_SAID_IT_IS_MISTAKEN = re.compile(
    r"statuscode: 40[0-5]|malformed HTTP|executable file not found|: (command )?not found|exec: .*no such file"
)
_OPTION = re.compile(r"-(?![vV?]$|-?help$|-?version$)-?[a-zA-Z][\w-]*")
_HOST_OPTIONS = ("-h", "--host", "-addr")
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class ProbeDoubt(StrEnum):
    """Why pods that turn ready under a changed probe do not show that the program works. The gravest is first."""

    UNKNOWN = "Pawl cannot tell that the new probe asks the program at all"
    UNWELL = "the program told the old probe that it is unwell"
    LOOSER = "the probe is removed, or asks less than before"
    UNPROVEN = "no event shows that the old probe was mistaken"


def probe_doubt(evidence: Evidence, live: Json, changed: Json) -> ProbeDoubt | None:
    """The doubt about the object's changed probes. None if they are as they were, or are only corrected."""
    doubts = set[ProbeDoubt | None]()
    for kind, old, new, spec in _deciding_probes(live, changed):
        before, after = old[f"{kind}Probe"], new.get(f"{kind}Probe") or {}
        handler = _handler_of(after)
        earlier = (dig(each, f"{kind}Probe", handler) for each in dicts_in(records_of(evidence, live)))
        is_known = not handler or any(
            _DEFAULTS | each == _DEFAULTS | after[handler] for each in (before.get(handler), *earlier) if each
        )
        failures = _failures_of(evidence, live, old, before)
        if not is_known:
            doubts.add(_doubt_about_a_new_request(before, after, new, spec, failures))
        patient = after and after | {field: before.get(field) for field in ONLY_WAITS[kind]}
        # A server's own command asks more than an open port does, and as much as a request that it never understood.
        asked_little = "tcpSocket" in before or _SAID_IT_IS_MISTAKEN.search(failures)
        is_stricter = asked_little and _is_a_health_command(after, new)
        if loosening(kind, _with_handler_of(after, before) if is_stricter else before, patient):
            doubts.add(ProbeDoubt.LOOSER)
    return next((each for each in ProbeDoubt if each in doubts), None)


def probed_paths(obj: Json) -> set[str]:
    return {request.get("path", "/") for node in dicts_in(obj.get("spec")) if (request := node.get("httpGet"))}


def _doubt_about_a_new_request(
    before: Json, after: Json, container: Json, spec: Json, failures: str
) -> ProbeDoubt | None:
    handler = _handler_of(after)
    old, new = before.get(handler), after[handler]
    if handler == "exec":
        asks_the_same = bool(old) and _is_the_same_command(before, after, container)
        is_understood = asks_the_same or _is_a_health_command(after, container)
    else:
        asks_the_same = bool(old) and all(
            (_DEFAULTS | before[handler])[key] == (_DEFAULTS | new)[key] for key in ("path", "service")
        )
        others = [each for each in containers_of(spec) if each != container]
        foreign = [port["containerPort"] for each in others for port in each.get("ports", [])]
        is_understood = not new.get("host") and new.get("port") not in foreign
    if not is_understood:
        return ProbeDoubt.UNKNOWN
    if _SAID_IT_IS_UNWELL.search(failures):
        return ProbeDoubt.UNWELL
    asked_nothing = "tcpSocket" in before
    was_mistaken = _SAID_IT_IS_MISTAKEN.search(failures) or _had_a_wrong_port(before, new, container, failures)
    return None if asks_the_same or asked_nothing or was_mistaken else ProbeDoubt.UNPROVEN


def _had_a_wrong_port(before: Json, request: Json, container: Json, failures: str) -> bool:
    """Whether the old probe's port was closed, and the new one has another. A starting program's is closed too."""
    numbers = {port["name"]: port["containerPort"] for port in container.get("ports", []) if "name" in port}
    old, new = (numbers.get(port, port) for port in (dig(before, _handler_of(before), "port"), request.get("port")))
    return "connection refused" in failures and None not in (old, new) and old != new


def _is_the_same_command(before: Json, after: Json, container: Json) -> bool:
    """Whether the command differs only in how it reaches the program, or in the spelling of the tool's name."""
    old, new = _words_of(before), _words_of(after)
    if old and new and get_close_matches(basename(new[0]), [basename(old[0])], cutoff=0.85):
        old[0] = new[0]
    corrected = {option for option, value in pairwise(new) if _is_an_address(option, value, container)}
    corrected -= {option for option, value in pairwise(new) if not _is_an_address(option, value, container)}
    return _without_options(old, corrected) == _without_options(new, corrected)


def _is_a_health_command(probe: Json, container: Json) -> bool:
    """Whether it runs a `HEALTH_COMMAND` and nothing else, against its own container."""
    words = _words_of(probe)
    options = {word for word in words if word.startswith("-")}
    for option, value in pairwise(words):
        is_plain = option not in _HOST_OPTIONS and re.fullmatch(r"[\w-]+", value)
        if option in options and not (is_plain or _is_an_address(option, value, container)):
            return False
    rest = " ".join(_without_options(words, options))
    return all(map(_OPTION.fullmatch, options)) and bool(HEALTH_COMMAND.fullmatch(rest))


def _is_an_address(option: str, value: str, container: Json) -> bool:
    """Whether an option gives loopback, or a port, variable or argument that the container itself has.

    A file's name is none: a command may only test that it exists.
    """
    own = [*_LOOPBACK, *(str(port["containerPort"]) for port in container.get("ports", []))]
    own += [*container.get("command", [])[1:], *container.get("args", [])]
    for variable in container.get("env", []):
        name, setting = variable["name"], variable.get("value", "")
        own += [] if "/" in setting else [setting, f"${name}", f"${{{name}}}", f"$({name})"]
    return bool(_OPTION.fullmatch(option)) and value in own and "/" not in value and not value.startswith("-")


def _words_of(probe: Json) -> list[str]:
    """A command's words, without the shell that runs it. `--port=1` is two of them."""
    line = " ".join(dig(probe, "exec", "command", default=[])).replace("\n", " ; ").strip(" ;")
    line = re.sub(r"^(\S*/)?(ba)?sh -e?c +(exec +)?", "", line)
    return [word.strip("\"'") for word in re.sub(r"(?<!\S)(--?[\w-]+)=", r"\1 ", line).split()]


def _without_options(words: list[str], options: set[str]) -> list[str]:
    """The words without these options and the value after each."""
    return [word for previous, word in pairwise(["", *words]) if options.isdisjoint({previous, word})]


def _failures_of(evidence: Evidence, live: Json, container: Json, probe: Json) -> str:
    """What the kubelet said of the container's probes that make this request. One that fails may hold up the others."""
    handler = _handler_of(probe)
    alike = (kind for kind in ONLY_WAITS if dig(container, f"{kind}Probe", handler) == probe.get(handler))
    openings = tuple(f"{kind.title()} probe " for kind in alike)
    own = (each for each in pod_warnings_of(evidence.view, live) if each.container in ("", container["name"]))
    return "\n".join(each.message for each in own if each.message.startswith(openings))


def _handler_of(probe: Json) -> str:
    return next((name for name in PROBE_HANDLERS if name in probe), "")


def _with_handler_of(source: Json, probe: Json) -> Json:
    timing = {key: value for key, value in probe.items() if key not in PROBE_HANDLERS}
    return timing | {_handler_of(source): source[_handler_of(source)]}


def _deciding_probes(live: Json, changed: Json) -> Iterator[tuple[str, Json, Json, Json]]:
    """Each probe that decides whether a pod is ready: its kind, its old and new container, and the new pod spec."""
    for specs in zip(pod_specs_in(live), pod_specs_in(changed), strict=False):
        has_readiness = any(each.get("readinessProbe") for each in specs[0]["containers"])
        for old, new in paired_containers(*({"spec": {"template": {"spec": spec}}} for spec in specs)):
            for kind in ["readiness"] if has_readiness else ONLY_WAITS:
                if old.get(f"{kind}Probe") and old[f"{kind}Probe"] != new.get(f"{kind}Probe"):
                    yield kind, old, new, specs[1]
