"""References by network address: the Services that settings, files and log lines name, in any namespace."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from pawl.domain.diff import Path
from pawl.domain.objects import Json, Ref, containers_of, dig
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.container_settings import (
    Address,
    Argument,
    addresses_among,
    addresses_of,
    services_named_by,
    settings_of,
)
from pawl.evidence.memo import once_per_namespace
from pawl.evidence.networking import is_proxied
from pawl.evidence.pods import is_leaving
from pawl.evidence.reference_fields import CONTAINERS, Reference, Resolution, Site, values_at, with_part
from pawl.evidence.workloads import pod_specs_of, pods_on_current_revision

_WORD = re.compile(r"(//|[/A-Z_])?([a-z0-9](?:[a-z0-9.-]*[a-z0-9])?)")
_NUMBERED_POD = re.compile(r"-\d+$")
_NAMES_NO_SERVER = re.compile(r"no_?proxy|allow|trusted|origin|cors|redirect|virtual|^-*host(name)?$", re.IGNORECASE)
_MAY_NAME_A_PATH = re.compile(r"(endpoint|url)$", re.IGNORECASE)
_A_COMMENT = re.compile(r"(^|\s)(#|//\s|;|\*\s|<!--)")
_CLUSTER_DOMAIN = re.compile(r"\.svc\b")


def services_in(
    text: str, namespace: str, view: ClusterState, neighbours: Mapping[str, ClusterState]
) -> Iterator[tuple[str, Ref]]:
    """The words that a pod in `namespace` would resolve to a Service, each with that Service.

    Where another namespace was not read, only a name with `.svc` counts.
    """
    home = neighbours.get(namespace, view)
    known = _services_by_address(home, _WHOLE_VIEW) if home.namespace == namespace else {}
    # A word after a single slash is part of a path, not a host.
    for word in sorted({word for before, word in set(_WORD.findall(text)) if before in ("", "//")}):
        if word in known:
            yield word, known[word]
        for host in services_named_by(word, namespace) if "." in word else ():
            there = neighbours.get(host.service.namespace, view)
            found = there.objects.get(host.service)
            is_member = not host.pod or _NUMBERED_POD.search(host.pod) or (found and not is_proxied(found))
            if (found and is_member) or (host.certain and there.namespace != host.service.namespace):
                yield word, host.service
                break


_WHOLE_VIEW: Json = {"metadata": {}}


@once_per_namespace
def _services_by_address(view: ClusterState, _: Json) -> dict[str, Ref]:
    return {
        address: Ref.of(service)
        for service in view.all("Service")
        for address in (service["metadata"]["name"], *service["spec"].get("clusterIPs", []))
    }


@dataclass(frozen=True)
class Mentioning:
    """Free text, in which any word that names a Service counts as a call to it. No word there can be wrong."""

    at: str

    def follow(self, site: Site) -> Iterator[Reference]:
        for path, text in site.values_at(self.at):
            for word, service in services_in(str(text), site.source.namespace, site.view, site.neighbours):
                yield site.naming(path, service, wanted=word, optional=True)


@dataclass(frozen=True)
class Injected:
    """The Services named by variables that a running pod has and its template lacks. No edit of the owner sets them."""

    def follow(self, site: Site) -> Iterator[Reference]:
        declared = {str(dig(variable, "name")) for _, variable in site.values_at(f"{CONTAINERS}.env[]")}
        containers = (each for pod in site.view.pods_of(site.obj) for each in containers_of(pod["spec"]))
        if all(variable["name"] in declared for each in containers for variable in each.get("env", ())):
            return
        pods = (pod for pod in pods_on_current_revision(site.view, site.obj) if not is_leaving(pod))
        if (pod := next(pods, site.obj)) is site.obj:
            return
        for path, variable in values_at(pod["spec"], f"{CONTAINERS}.env[]", ("spec",)):
            if variable["name"] not in declared:
                yield from Mentioning("value").follow(replace(site, source=Ref.of(pod), root=variable, path=path))


@dataclass(frozen=True)
class Addressing:
    """The addresses in the variables, arguments and mounted files of an owner's pods."""

    def follow(self, site: Site) -> Iterator[Reference]:
        for address in addresses_of(site.view, site.obj):
            if reference := _to_service(site, address):
                yield reference


def _to_service(site: Site, address: Address) -> Reference | None:
    setting = address.setting
    hosts = [host for host in address.services if not host.pod or host.certain or _NUMBERED_POD.search(host.pod)]
    if not hosts:
        return None
    host = next((each for each in hosts if each.service in site.view_of(each.service).objects), hosts[-1])
    there, path = site.view_of(host.service), _path_of(site, address)
    reference = site.naming(
        path,
        host.service,
        wanted=address.host,
        optional=not _is_called(site, address),
        stored_in=setting.holder if setting.holder != site.source else None,
    )
    if service := there.objects.get(host.service):
        # A headless Service's callers reach any port of its pods.
        port = address.dialled_port if is_proxied(service) else None
        return with_part(reference, service, "port", path, port) if port else reference
    if _may_be_no_host(site, address):
        return replace(reference, optional=True, resolution=Resolution.UNKNOWN, candidates=())
    # `db.prod` is a Service only if there is a namespace `prod`.
    is_inside = host.certain or (there.namespace == host.service.namespace and bool(there.objects))
    return reference if is_inside else replace(reference, resolution=Resolution.UNKNOWN, candidates=(), optional=True)


def _may_be_no_host(site: Site, address: Address) -> bool:
    """Whether it could be a path, as in `HEALTH_ENDPOINT=healthz`, or a name that another file of a proxy defines."""
    setting = address.setting
    if address.port or "." in address.host:
        return False
    is_a_path = setting.value == address.host and _MAY_NAME_A_PATH.search(setting.name)
    defined = re.compile(rf"\bupstream\s+{re.escape(address.host)}\s*\{{")
    files = () if setting.container else settings_of(site.view, site.obj)
    return bool(is_a_path) or any(defined.search(each.value) for each in files)


def _is_called(site: Site, address: Address) -> bool:
    """Whether the pods are meant to connect to the address, and look its host up in the cluster's DNS."""
    setting, start = address.setting, address.span[0]
    before = setting.value[setting.value.rfind("\n", 0, start) + 1 : start]
    scheme = re.search(r"[a-z][a-z0-9+:]*://(?=[^/\s]*$)", before[-300:])
    written = (scheme[0] if scheme else "") + setting.value[slice(*address.span)]
    is_address = any(addresses_among([f"--{setting.name.lstrip('-')}" if setting.container else "--url", written]))
    is_address = is_address or bool(isinstance(setting, Argument) or _CLUSTER_DOMAIN.search(address.host))
    specs = pod_specs_of(site.view, site.obj)
    own = {
        name for spec in specs for at in ("hostname", "hostAliases[].hostnames[]") for _, name in values_at(spec, at)
    }
    # The resolver also tries a bare name in each of the pod's own search domains.
    searches = "." not in address.host and any(dig(spec, "dnsConfig", "searches") for spec in specs)
    is_other = _NAMES_NO_SERVER.search(setting.name) and not isinstance(setting, Argument)
    return is_address and not (is_other or _A_COMMENT.search(before) or address.host in own or searches)


def _path_of(site: Site, address: Address) -> Path:
    setting = address.setting
    if setting.holder != site.source:
        return ("data", setting.key)
    containers = site.values_at(CONTAINERS)
    path = next((path for path, each in containers if dig(each, "name") == setting.container), None)
    # An injected container is in no template.
    path = path or (*site.path, "containers", f"[name={setting.container}]")
    if not isinstance(setting, Argument):
        return (*path, "env", f"[name={setting.key}]", "value")
    split = len(setting.command[0])
    return (
        *path,
        *(("command", f"[{setting.place}]") if setting.place < split else ("args", f"[{setting.place - split}]")),
    )
