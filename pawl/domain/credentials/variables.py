"""A ConfigMap's value may be a credential only by the name of the variable that takes it."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from pawl.domain.credentials.names import Meaning, credential_in, meaning_of
from pawl.domain.objects import Json, containers_of, dig, name_of

Variables = dict[str, dict[str, list[str]]]
"""By ConfigMap and key, the environment variables that read the key and are named like a credential."""


def credential_variables(objects: Iterable[Json]) -> Variables:
    objects, found = list(objects), Variables()
    keys: dict[str, set[str]] = {}
    for configmap in (obj for obj in objects if obj.get("kind") == "ConfigMap"):
        keys.setdefault(name_of(configmap), set()).update(configmap.get("data") or {})
    specs = [dig(obj, "spec", "template", "spec") or obj.get("spec") or {} for obj in objects]
    containers = [container for spec in specs if spec.get("containers") for container in containers_of(spec)]
    for name, key, variable in sorted(
        {taken for container in containers for taken in _configmap_variables(container, keys)}
    ):
        if _name_adds_information(meaning_of(variable), meaning_of(key)):
            found.setdefault(name, {}).setdefault(key, []).append(variable)
    return found


def is_a_credential(value: Any, variables: Iterable[str]) -> bool:
    return isinstance(value, str) and any(credential_in(value, meaning_of(name)) for name in variables)


def _name_adds_information(variable: Meaning | None, key: Meaning | None) -> bool:
    return variable is not None and variable is not key


def _configmap_variables(container: Json, keys: Mapping[str, set[str]]) -> Iterator[tuple[str, str, str]]:
    for variable in container.get("env") or []:
        if source := dig(variable, "valueFrom", "configMapKeyRef"):
            yield source.get("name", ""), source.get("key", ""), variable.get("name", "")
    for bulk in container.get("envFrom") or []:
        if prefix := bulk.get("prefix"):
            name = dig(bulk, "configMapRef", "name", default="")
            yield from ((name, key, prefix + key) for key in keys.get(name, ()))
