"""Reads a program's complaint that a variable is missing, and finds the one value that the specs leave for it."""

import re
from collections.abc import Iterator
from itertools import chain

from pawl.agents.analysers.corrections import adding_variable, containers_in, renaming, rewriting, setting
from pawl.agents.analysers.listeners import OWN_PORT
from pawl.agents.analysers.matching import mistyped, only_meant, the_only
from pawl.agents.analysers.statement import Statement
from pawl.agents.candidates import Candidate, Repair
from pawl.agents.context import has_data
from pawl.domain.diff import Path
from pawl.domain.objects import Json, Ref, command_of, labels_of, name_of
from pawl.domain.redaction import redact
from pawl.evidence.container_settings import mounted_files
from pawl.evidence.reference_fields import values_at

_VARIABLE = r"\b[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+\b|(?<=['\"$])[A-Z]{3,}\b"
UNSET = (
    rf"(?i:KeyError|missing|required|unset|undefined)[^\n]{{0,40}}?({_VARIABLE})"
    rf"|({_VARIABLE})[^\n]{{0,30}}?(?i:not set|unset|not defined|is required|must be set|missing|unbound)"
)
EMPTY = r"""(?i)empty|(?<!\S)(''|"")"""


def missing_variable(said: Statement) -> Iterator[Candidate]:
    name, holder, repairs = said.found[1] or said.found[2], said.ref, list[Repair]()
    own = {e["name"]: path for at, each in containers_in(said.obj) for path, e in values_at(each, "env[]", at)}
    shared = {each.name: each for each in said.settings if each.container and each.name == each.key}
    # An upper-case word may be an error code.
    if name in own or name in shared or not (said.is_down or re.search(r"(?i)\benv|KeyError|variable", said.line)):
        return
    typed, (path, container) = mistyped(name, [*own, *shared]), (said.containers or containers_in(said.obj))[0]
    if typed in own:
        repairs = said.setting((*own[typed], "name"), name, f"rename {typed} to {name} in {holder}")
    elif typed:
        holder = shared[typed].holder
        repairs = renaming(said.context, holder, ("data", typed), name, f"rename {typed} to {name} in {holder}")
    elif (unused := said.unused_configmap_with(name)) and len(said.containers) == 1:
        sources = [{"configMapRef": {"name": unused}}, *container.get("envFrom", [])]  # Present values still win.
        repairs = said.setting((*path, "envFrom"), sources, f"give {holder} the variables of configmap/{unused}")
    else:
        holder = _source_of(said, container, name)
        repairs = _providing(said, holder, path, container, name) if len(said.containers) == 1 else []
    summary = f"the variable {name}, which {said.ref} needs, is missing" + (f": {holder} has {typed}" if typed else "")
    yield said.lacks(holder, summary, repairs, f"take the value of {name} from the source of {holder}")


def empty_variable(said: Statement) -> Iterator[Candidate]:
    """A program that stops at an empty value, and has an empty variable that can mean only one thing."""
    for _, container in said.containers if said.is_down else ():
        for held in (each for each in said.settings if each.container == container["name"] and not each.value):
            if value := _only_value(said, container, held.name):
                text = f"set {held.name} to {value} in {held.holder}"
                summary = f"the variable {held.name}, which {said.ref} needs, is empty"
                yield said.lacks(held.holder, summary, rewriting(said.context, held, value, text), text)


def _source_of(said: Statement, container: Json, name: str) -> Ref:
    """Where a variable belongs: in a source that is empty, beside those that begin alike, or in the last source."""
    kind, field = ("Secret", "secretRef") if redact("value", name) != "value" else ("ConfigMap", "configMapRef")
    sources = [Ref.to(kind, said.ref.namespace, each) for _, each in values_at(container, f"envFrom[].{field}.name")]
    alike = (e.holder for e in said.settings if kind == "ConfigMap" and e.name.split("_")[0] == name.split("_")[0])
    empty = (e for e in sources if e in said.context.view.objects and not said.context.view.objects[e].get("data"))
    return next(chain(empty, alike), sources[-1] if sources else said.ref)


def _providing(said: Statement, holder: Ref, path: Path, container: Json, name: str) -> list[Repair]:
    """Sets the variable in its source, unless others read that too. A source that is empty has lost more than this."""
    value, context = _only_value(said, container, name), said.context
    if not value or (holder != said.ref and not context.view.objects.get(holder, {}).get("data")):
        return []
    if holder.kind == "ConfigMap" and context.evidence.dependencies.callers_of(holder) == {said.ref}:
        return setting(context, holder, ("data", name), value, f"set {name} to {value} in {holder}")
    return adding_variable(context, said.ref, path, name, value)


def _only_value(said: Statement, container: Json, name: str) -> str | None:
    """For a variable that refers to the container's port, a mounted file or a Service, the only one that fits."""
    subject, _, sort = name.rpartition("_")
    if OWN_PORT.fullmatch(name):
        return the_only(str(port["containerPort"]) for port in container.get("ports", []))
    if sort in ("FILE", "PATH"):
        paths = mounted_files(said.context.view, said.spec, container)
        return the_only(path for path in paths if subject.rpartition("_")[2].lower() in path.lower())
    service = _service_for(said, subject) if sort in ("HOST", "ADDR", "ADDRESS", "URL") else None
    if service is None:
        return None
    host, port = name_of(service), the_only(str(each["port"]) for each in service["spec"].get("ports", []))
    if sort == "URL":  # A store has a scheme and a login of its own.
        is_http = port and not any(map(has_data, said.context.view.workloads_behind(service)))
        return f"http://{host}:{port}" if is_http else None
    return host if sort == "HOST" else port and f"{host}:{port}"


def _service_for(said: Statement, subject: str) -> Json | None:
    """The one other Service that goes by this word: in its name, or in its pods' labels or commands."""
    view = said.context.view

    def names_of(service: Json) -> Iterator[str]:
        yield name_of(service)
        for workload in view.workloads_behind(service):
            yield from labels_of(workload["spec"]["template"]).values()
            yield from (word for _, container in containers_in(workload) for word in command_of(container))

    others = [each for each in view.all("Service") if each not in view.services_of(said.obj)]
    fitting = [each for each in others if any(only_meant(subject, [name]) for name in names_of(each))]
    return fitting[0] if len(fitting) == 1 else None
