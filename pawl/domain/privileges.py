"""What an object of any kind gives access to: its node, Secrets, a service account, and the Kubernetes API.

Fields are found by name at any depth, since custom resources embed whole pod specs and single fields of them alike.
"""

import re
from collections import Counter
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import product
from typing import Any, NamedTuple

from pawl.domain.objects import Json, annotations_of, containers_of, dicts_in, dig

BASELINE_CAPABILITIES = frozenset(
    {"AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE"}
    | {"SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"}
)
"""The capabilities that the `baseline` Pod Security Standard lets a container add."""
HOST_NAMESPACES = ("hostIPC", "hostNetwork", "hostPID")
_NAMES_A_SECRET = re.compile(r"secret|certificateRefs|credentialName", re.IGNORECASE)
_ONLY_MENTIONS_ONE = re.compile(r"checksum|hash|reloader|key$", re.IGNORECASE)
_FREE_KEYS = ("labels", "matchLabels", "nodeSelector", "selector")


def authored_part(obj: Json) -> Json:
    """What an object's author wrote, apart from its metadata and a ConfigMap's text."""
    return {key: value for key, value in obj.items() if key not in ("metadata", "status", "data", "binaryData")}


def pod_specs_in(obj: Json) -> list[Json]:
    def is_one(node: Json) -> bool:
        containers = node.get("containers")
        return isinstance(containers, list) and all(isinstance(each, dict) and "name" in each for each in containers)

    return list(filter(is_one, dicts_in(authored_part(obj))))


def capability_name(name: object) -> str:
    return str(name).upper().removeprefix("CAP_")


def privileges_of(obj: Json) -> Counter[str]:
    """The access that an object gives to a node, in words, each with the number of places that give it."""
    found = Counter(privilege for node in dicts_in(authored_part(obj)) for privilege in _privileges_in(node))
    for spec in pod_specs_in(obj):
        paths = {volume.get("name"): dig(volume, "hostPath", "path") for volume in spec.get("volumes") or []}
        for mount in (mount for each in containers_of(spec) for mount in each.get("volumeMounts") or []):
            if path := paths.get(mount.get("name")):
                whole = "/".join(filter(None, [path, mount.get("subPath") or mount.get("subPathExpr")]))
                found.update([f"the host's {whole}", *([] if mount.get("readOnly") else [f"a way to write {whole}"])])
    return found


def _privileges_in(node: Json) -> Iterator[str]:
    yield from (field for field in HOST_NAMESPACES if node.get(field))
    if node.get("ephemeralContainers"):
        yield "an ephemeral container"
    if path := node.get("hostPath") or dig(node, "local", "path"):
        yield f"the host's {dig(path, 'path', default=path)}"
    if node.get("hostPort"):
        yield f"the host's port {node['hostPort']}"
    if isinstance(added := dig(node, "capabilities", "add"), list):
        yield from (f"the capability {name}" for name in {*map(capability_name, added)} - BASELINE_CAPABILITIES)
    items = (item for value in node.values() for item in (value if isinstance(value, list) else [value]))
    if any(dig(item, "privileged") or dig(item, "windowsOptions", "hostProcess") for item in items):
        yield "privileged mode" + (f" in container {node['name']}" if "name" in node else "")


def secrets_of(obj: Json) -> dict[str, str]:
    """The Secrets that an object names, each with a description that quotes nothing which may be a credential."""
    return dict(_secrets_in(authored_part(obj) | {"annotations": annotations_of(obj)}, ""))


def _secrets_in(node: Any, field: str) -> Iterator[tuple[str, str]]:
    is_a_reference = _NAMES_A_SECRET.search(field)
    if isinstance(node, list):
        yield from (found for item in node for found in _secrets_in(item, field))
    elif isinstance(node, dict) and field not in _FREE_KEYS:
        if (is_a_reference or node.get("kind") == "Secret") and node.get("name"):
            name = "/".join(str(node[key]) for key in ("namespace", "name") if node.get(key))
            yield name, f"the Secret {name}"
        yield from (found for key, value in node.items() for found in _secrets_in(value, key))
    elif isinstance(node, str) and node and is_a_reference and not _ONLY_MENTIONS_ONE.search(field):
        yield node, f"the Secret {node}" if field.endswith("Name") else f"the Secret in {field}"


def service_accounts_of(obj: Json) -> set[str]:
    """The service accounts that an object's pods run as."""
    specs, found = pod_specs_in(obj), set()
    for node in dicts_in(authored_part(obj)):
        named = node.get("serviceAccountName") or node.get("serviceAccount")
        if named := dig(named, "name") if isinstance(named, dict) else named:
            found.add(str(named))
        elif node in specs:
            found.add("default")
    return found


def names_an_account(subject: Json, namespace: str, account: str = "*") -> bool:
    """Whether a binding's subject stands for this service account, or by default for any in the namespace."""
    kind, name = subject.get("kind"), subject["name"]
    if kind == "Group":
        return name in ("system:authenticated", "system:serviceaccounts", f"system:serviceaccounts:{namespace}")
    user = name if kind == "User" else f"system:serviceaccount:{subject.get('namespace') or namespace}:{name}"
    return fnmatchcase(user, f"system:serviceaccount:{namespace}:{account}")


class Right(NamedTuple):
    """One verb on one resource, as a role's rule grants it. An empty name stands for every object."""

    verb: str
    group: str
    resource: str
    name: str

    def __str__(self) -> str:
        return " ".join(filter(None, [self.verb, ".".join(filter(None, [self.resource, self.group])), self.name]))

    def covers(self, other: "Right") -> bool:
        return self.name in ("", other.name) and all(a in ("*", b) for a, b in zip(self[:3], other[:3], strict=True))

    @property
    def is_admin(self) -> bool:
        return "*" in "".join(self[:3]) or self.verb in ("approve", "bind", "escalate", "impersonate", "sign")

    @property
    def leads_to_more(self) -> bool:
        """Whether it reads Secrets, or gets other rights by running code or by changing who may do what."""
        writes = self.verb in ("create", "patch", "update")
        return self.resource in _GIVES_CREDENTIALS or (
            writes and (self.resource in _RUNS_CODE or self.group in _ACCESS_CONTROL_GROUPS)
        )

    @property
    def deletes_data(self) -> bool:
        return self.verb in ("delete", "deletecollection") and self.resource in _OWNS_VOLUMES


_GIVES_CREDENTIALS = frozenset(
    {"nodes/proxy", "pods/attach", "pods/ephemeralcontainers", "pods/exec", "secrets", "serviceaccounts/token"}
)
_OWNS_VOLUMES = frozenset({"namespaces", "persistentvolumeclaims", "persistentvolumes", "statefulsets"})
_RUNS_CODE = frozenset(
    {"cronjobs", "daemonsets", "deployments", "jobs", "pods", "replicasets", "replicationcontrollers", "statefulsets"}
    | {"namespaces", "nodes", "persistentvolumes", "serviceaccounts"}
)
_ACCESS_CONTROL_GROUPS = frozenset(
    f"{name}.k8s.io"
    for name in ("admissionregistration", "apiextensions", "apiregistration", "certificates", "rbac.authorization")
)


def rights_of(role: Json) -> set[Right]:
    return {
        Right(*each)
        for rule in role.get("rules") or []
        for each in product(
            rule.get("verbs") or [],
            rule.get("apiGroups") or [""],
            rule.get("resources") or rule.get("nonResourceURLs") or [],
            rule.get("resourceNames") or [""],
        )
    }
