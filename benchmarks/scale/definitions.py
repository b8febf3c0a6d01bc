"""Installs many CustomResourceDefinitions, as a cluster with many operators has them."""

import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from pawl.domain.objects import Json
from pawl.drills.lab import Lab, wait_until

KINDS_IN_A_GROUP = 10
LABEL = "pawl-lab/scale"


@contextmanager
def installed(lab: Lab, count: int, namespace: str) -> Iterator[None]:
    """Installs namespaced kinds for a while. The namespace gets one ready object of the first kind of each group."""
    if not count:
        yield
        return
    run = f"s{secrets.token_hex(3)}"
    definitions = [_definition(run, number) for number in range(count)]
    try:
        _create(lab, definitions)
        wait_until(lambda: _served(lab, run) == count, "the definitions to be served", 120, 1)
        _create(lab, [_instance(each["spec"], namespace) for each in definitions[::KINDS_IN_A_GROUP]])
        yield
    finally:
        lab.kubectl("delete", "customresourcedefinitions", "-l", f"{LABEL}={run}", "--wait=false", timeout=300)


def _served(lab: Lab, run: str) -> int:
    return sum(f".{run}." in name for name in lab.kubectl("api-resources", "-o", "name").split())


def _create(lab: Lab, items: list[Json]) -> None:
    listing = json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
    lab.kubectl("create", "--validate=false", "-f", "-", stdin=listing, timeout=300)


def _definition(run: str, number: int) -> Json:
    group, plural = f"operator{number // KINDS_IN_A_GROUP}.{run}.example.com", f"thing{number}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}", "labels": {LABEL: run}},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": f"Thing{number}", "plural": plural},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }


def _instance(defined: Json, namespace: str) -> Json:
    return {
        "apiVersion": f"{defined['group']}/v1",
        "kind": defined["names"]["kind"],
        "metadata": {"name": "example", "namespace": namespace},
        "status": {"conditions": [{"type": "Ready", "status": "True"}]},
    }
