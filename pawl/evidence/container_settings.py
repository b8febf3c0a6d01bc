"""A container's variables, mounted ConfigMaps and arguments, and the network addresses among them."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from pawl.domain.objects import Json, Ref, command_of, containers_of, dig, name_of
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.memo import once_per_namespace
from pawl.evidence.networking import is_proxied
from pawl.evidence.workloads import pod_specs_of

_FLAG = re.compile(r"--?[a-zA-Z][\w.-]*")
_FLAG_WITH_VALUE = re.compile(rf"({_FLAG.pattern})=(.+)")
_NOT_A_CALL = re.compile(r"listen|bind|advertise|external|public|^-[a-z]?c$", re.IGNORECASE)
_A_SCRIPT = re.compile(r"[\s|;`]|\$\{")
_A_URL = re.compile(r"(jdbc:)?(https?|wss?|grpcs?|tcp|rediss?|postgres(ql)?|mysql|mongodb|amqps?|nats)://")
_NAMES_A_HOST = re.compile(r"(host(name)?|addr(ess)?|url|endpoint)s?$", re.IGNORECASE)
_NAMES_A_SERVER = re.compile(r"(server|service|upstream|broker|backend|target)s?$", re.IGNORECASE)


def addresses_among(words: list[str]) -> Iterator[tuple[int, str, str]]:
    """The addresses that a command line connects to: each one's index, its flag if any, and its value.

    Much else looks like an address, such as `--user app:1000` or a bucket, and is left out.
    """
    for place, (before, word) in enumerate(pairwise(["", *words])):
        joined = _FLAG_WITH_VALUE.fullmatch(word)
        flag, value = joined.groups() if joined else (before if _FLAG.fullmatch(before) else "", word)
        if not (_NOT_A_CALL.search(flag) or _A_SCRIPT.search(value)) and _is_an_address(flag, value):
            yield place, flag, value


def _is_an_address(flag: str, value: str) -> bool:
    if "://" in value:
        return bool(_A_URL.match(value))
    return bool(_NAMES_A_HOST.search(flag) or (_NAMES_A_SERVER.search(flag) and re.search(r":\d+$", value)))


_HOST_NAME = r"[a-z0-9](?:[a-z0-9.-]{0,250}[a-z0-9])?"
_WITH_SCHEME = re.compile(rf"://(?:[^/@\s]{{0,200}}@)?(?P<host>{_HOST_NAME})\.?(?::(?P<port>\d{{1,5}}))?(?![\w.-])")
_HOST_AND_PORT = re.compile(rf"""(?<=[\s"'=,])(?P<host>{_HOST_NAME}):(?P<port>\d{{1,5}})(?![\w.@-])""")
_A_LIST = re.compile(r"[a-z0-9.:, -]{1,2000}")
_BARE_ADDRESS = re.compile(rf"(?:\A|, ?)(?P<host>{_HOST_NAME})\.?(?::(?P<port>\d{{1,5}}))?(?=,|\Z)")
_NAMES_AN_ADDRESS = re.compile(
    r"(host(name)?|addr(ess)?|server|endpoint|url|service|upstream|broker|backend)s?$", re.IGNORECASE
)
_SWITCHES = frozenset({"true", "false", "yes", "no", "on", "off", "enabled", "disabled", "none", "null", "auto"})


@dataclass(frozen=True)
class Setting:
    """An environment variable or a mounted ConfigMap key, as the pods of an owner see it."""

    workload: Ref
    """The pods' owner, which may be of any kind."""
    container: str
    name: str
    value: str
    holder: Ref
    """The object that stores it: the workload itself, or a ConfigMap."""
    key: str
    """Its name in the holder."""


Command = tuple[list[str], list[str]]
"""A container's command and its arguments."""


@dataclass(frozen=True)
class Argument(Setting):
    """One word of a command line, or its part after `--flag=`. Its name is the flag."""

    command: Command
    place: int

    def command_with(self, value: str) -> Command:
        words, split = [*self.command[0], *self.command[1]], len(self.command[0])
        words[self.place] = words[self.place].removesuffix(self.value) + value
        return words[:split], words[split:]


@dataclass(frozen=True)
class ServiceHost:
    """One way to read a host name as a Service's."""

    service: Ref
    pod: str = ""
    """The host name of one pod behind a headless Service."""
    certain: bool = False
    """False if the name could also lie outside the cluster, as `example.com` does."""


def services_named_by(host: str, namespace: str) -> list[ServiceHost]:
    """The Services that a host name could mean to a pod in `namespace`, in the order in which its resolver tries."""

    def host_of(name: str, where: str, pod: str = "", certain: bool = False) -> ServiceHost:
        return ServiceHost(Ref.to("Service", where, name), pod, certain)

    if host == "localhost" or host.replace(".", "").isdigit():
        return []
    match host.split("."):
        case [name]:
            return [host_of(name, namespace, certain=True)]
        case [name, where, "svc", *domain]:
            return [host_of(name, where, certain=_is_the_usual(domain))]
        case [pod, name, where, "svc", *domain]:
            return [host_of(name, where, pod, _is_the_usual(domain))]
        case [name, "svc", *domain]:  # It lacks its namespace, and resolves to nothing.
            return [host_of(name, namespace, certain=True)] if _is_the_usual(domain) else []
        case [first, second]:
            return [host_of(second, namespace, first), host_of(first, second, certain=second == namespace)]
        case [pod, name, where]:
            return [host_of(name, where, pod, where == namespace)]
    return []


def _is_the_usual(cluster_domain: list[str]) -> bool:
    return cluster_domain in ([], ["cluster", "local"])


@dataclass(frozen=True)
class Address:
    """A host, and perhaps a port, within a setting's value."""

    setting: Setting
    host: str
    port: int | None
    span: tuple[int, int]

    @property
    def dialled_port(self) -> int | None:
        return self.port or (80 if f"http://{self.host}" in self.setting.value else None)

    @property
    def services(self) -> list[ServiceHost]:
        """The Services that it could stand for, in any namespace. The first that exists is the one."""
        return services_named_by(self.host, self.setting.workload.namespace)

    def service_in(self, namespace: str) -> str | None:
        """The Service of this namespace that it stands for as a whole, and not through one of its pods."""
        whole = (each.service for each in self.services if not each.pod)
        return next((service.name for service in whole if service.namespace == namespace), None)

    def rewritten(self, service: str, port: int | None) -> str:
        """The setting's whole value, with this one address changed."""
        value, (start, end) = self.setting.value, self.span
        _, dot, domain = self.host.partition(".")
        return f"{value[:start]}{service}{dot}{domain}{f':{port}' if port else ''}{value[end:]}"


def variables_of(view: ClusterState, workload: Json, container: Json) -> list[Setting]:
    """A container's variables in the order applied, so the later of two with one name wins. Secrets are never read."""
    ref, found = Ref.of(workload), []
    for bulk in container.get("envFrom", []):
        if configmap := view.find("ConfigMap", dig(bulk, "configMapRef", "name", default="")):
            found += [
                Setting(ref, container["name"], bulk.get("prefix", "") + key, value, Ref.of(configmap), key)
                for key, value in configmap.get("data", {}).items()
            ]
    for variable in container.get("env", []):
        name, source = variable["name"], dig(variable, "valueFrom", "configMapKeyRef")
        if "valueFrom" not in variable:
            found.append(Setting(ref, container["name"], name, variable.get("value", ""), ref, name))
        elif source and (value := dig(configmap := view.find("ConfigMap", source["name"]), "data", source["key"])):
            found.append(Setting(ref, container["name"], name, value, Ref.of(configmap or {}), source["key"]))
    return found


@once_per_namespace
def settings_of(view: ClusterState, owner: Json) -> list[Setting]:
    """The variables that are in force, and the mounted files."""
    found: list[Setting] = []
    for spec in pod_specs_of(view, owner):
        for container in containers_of(spec):
            found += {setting.name: setting for setting in variables_of(view, owner, container)}.values()
        for volume in spec.get("volumes", []):
            if configmap := view.find("ConfigMap", dig(volume, "configMap", "name", default="")):
                ref, holder = Ref.of(owner), Ref.of(configmap)
                found += [Setting(ref, "", key, value, holder, key) for key, value in configmap.get("data", {}).items()]
    return found


def mounted_files(view: ClusterState, spec: Json, container: Json) -> dict[str, Ref]:
    """The path of each file that a container of this pod spec has from a ConfigMap, with that ConfigMap."""
    sources = {volume["name"]: volume.get("configMap", {}) for volume in spec.get("volumes", [])}
    found: dict[str, Ref] = {}
    for mount in container.get("volumeMounts", []):
        source = sources.get(mount["name"], {})
        if configmap := view.find("ConfigMap", source.get("name", "")):
            names = [item["path"] for item in source.get("items", [])] or list(configmap.get("data", {}))
            if "subPath" not in mount:
                found |= {posixpath.join(mount["mountPath"], name): Ref.of(configmap) for name in names}
            elif mount["subPath"] in names:
                found[mount["mountPath"]] = Ref.of(configmap)
    return found


def addressing_arguments(workload: Json, container: Json) -> Iterator[Argument]:
    ref, command = Ref.of(workload), (container.get("command", []), container.get("args", []))
    for place, flag, value in addresses_among(command_of(container)):
        yield Argument(ref, container["name"], flag or "an argument", value, ref, flag, command, place)


@once_per_namespace
def addresses_of(view: ClusterState, owner: Json) -> list[Address]:
    containers = [container for spec in pod_specs_of(view, owner) for container in containers_of(spec)]
    arguments = [argument for container in containers for argument in addressing_arguments(owner, container)]
    # In a file, much else looks like a host and port, so those count only where the host is a Service.
    bare = [
        Address(setting, found["host"], int(found["port"]), found.span())
        for setting in settings_of(view, owner)
        for found in (() if setting.container else _HOST_AND_PORT.finditer(setting.value))
        if any(each.service in view.objects for each in services_named_by(found["host"], view.namespace))
    ]
    return [*(each for setting in (*settings_of(view, owner), *arguments) for each in addresses_in(setting)), *bare]


def addresses_in(setting: Setting) -> Iterator[Address]:
    value, named_so = setting.value, _NAMES_AN_ADDRESS.search(setting.name) and setting.value not in _SWITCHES
    listed = list(_BARE_ADDRESS.finditer(value)) if _A_LIST.fullmatch(value) else []
    plausible = [found for found in listed if found["port"] or ".svc" in found["host"] or named_so]
    for found in plausible or _WITH_SCHEME.finditer(value):
        port = int(found["port"]) if found["port"] else None
        # A proxy's configuration may define a name of its own.
        if (port or 0) <= 65_535 and f"upstream {found['host']}" not in value:
            yield Address(setting, found["host"], port, (found.start("host"), found.end()))


def commands_readdressed(view: ClusterState, workload: Json, container: Json) -> list[Command]:
    """Variants of a container's command, each with one dead address pointed at a Service of the namespace."""
    offered = {name_of(s): [port["port"] for port in s["spec"].get("ports", [])] for s in view.all("Service")}

    def leads_nowhere(address: Address) -> bool:
        name = address.service_in(view.namespace)
        if name and (service := view.find("Service", name)):
            return is_proxied(service) and address.dialled_port not in (None, *offered[name])
        return bool(name)

    return [
        argument.command_with(address.rewritten(name, port))
        for argument in addressing_arguments(workload, container)
        for address in filter(leads_nowhere, addresses_in(argument))
        for name, ports in offered.items()
        for port in {address.port, *ports}
    ]
