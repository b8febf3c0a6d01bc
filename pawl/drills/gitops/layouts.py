"""Lays a release out in a repository as a team would for its tool, and renders that without any of Pawl's code.

The healthy manifests are the chart's defaults, or the base. What a release changes goes into a values file, or into an
overlay's patches and generators. Only an object that is added, removed or renamed changes the templates or the base.
"""

import json
import re
from collections.abc import Callable, Iterator
from copy import deepcopy
from pathlib import Path
from typing import Any

import yaml

from pawl.domain.diff import merge_patch
from pawl.domain.objects import Json, dig
from pawl.drills.bench.fixture import name_of
from pawl.drills.gitops.gitea import Files, as_yaml, files_of
from pawl.drills.lab.commands import run
from pawl.drills.mutants.edits import Manifests
from pawl.gitops.workspace import program_named

SOURCES: dict[str, Json] = {
    "kubectl": {"path": "prod"},
    "kustomize": {"path": "prod"},
    "helm": {"path": "chart", "helm": {"valueFiles": ["/prod/values.yaml"]}},
}
"""For each tool, what an Application says of its layout."""
_CONTAINERS = ("containers", "initContainers")
_MERGED_BY_NAME = (*_CONTAINERS, "env", "volumes")
_IN_THE_TEMPLATE = ("apiVersion", "kind", "metadata", "name", "namespace", "spec", "template", "jobTemplate")
_VALUE_NAMES = {"replicas": "replicaCount", "data": "config"}


def rendered(tool: str, directory: Path) -> dict[str, Json]:
    if tool == "helm":
        text = run(program_named(tool), "template", "app", "chart", "--values=prod/values.yaml", cwd=directory)
    elif tool == "kustomize":
        text = run(program_named(tool), "build", "prod", cwd=directory)
    else:
        text = "\n---\n".join(file.read_text("utf-8") for file in directory.glob("prod/*.yaml"))
    return {name_of(obj): obj for obj in yaml.load_all(text, yaml.CSafeLoader) if obj}


def _as_manifests(_: Manifests, release: Manifests) -> Files:
    return _under("prod", files_of(release.values()))


def _as_chart(healthy: Manifests, release: Manifests) -> Files:
    defaults, values, templates = dict[str, Any](), dict[str, Any](), []
    for target, obj in release.items():
        usual, template = healthy.get(target, obj), deepcopy(obj)
        for into, source in ((defaults, usual), (values, obj)):
            for path, holder, key in _settings_of(source, source):
                level = into
                for step in path[:-1]:
                    level = level.setdefault(step, {})
                level[path[-1]] = holder[key]
        for path, holder, key in list(_settings_of(template, usual)):
            holder[key] = f"VALUE({' '.join(path)})"
        templates.append(template)

    def lookup(found: re.Match[str]) -> str:
        return f"{{{{ dig {' '.join(map(json.dumps, found[1].split()))} nil .Values.AsMap | toJson }}}}"

    files = {name: re.sub(r"VALUE\(([^)]*)\)", lookup, text or "") for name, text in files_of(templates).items()}
    return {
        "chart/Chart.yaml": "apiVersion: v2\nname: app\nversion: 1.0.0\n",
        "chart/values.yaml": as_yaml(defaults),
        "prod/values.yaml": as_yaml(_in_order(merge_patch(defaults, values))),
        **_under("chart/templates", files),
    }


def _settings_of(obj: Json, usual: Json) -> Iterator[tuple[tuple[str, ...], Json, str]]:
    """Each field that the chart takes from a value: the value's path, the map that holds the field, and its key."""
    others = _parts_of(usual)
    for place, part in _parts_of(obj).items():
        for key in {**others.get(place, {}), **part}:
            if key not in (*_IN_THE_TEMPLATE, *_CONTAINERS):
                yield (obj["metadata"]["name"], obj["kind"].lower(), *place, _VALUE_NAMES.get(key, key)), part, key


def _parts_of(obj: Json) -> dict[tuple[str, ...], Json]:
    job = dig(obj, "spec", "jobTemplate", "spec")
    pod = dig(job or obj.get("spec"), "template", default={})
    containers = [each for key in _CONTAINERS for each in dig(pod, "spec", key, default=[])]
    parts = {
        (): obj.get("spec", obj),
        ("extra",): obj["metadata"],
        ("job",): job,
        ("pod",): pod.get("spec"),
        ("pod", "extra"): pod.get("metadata"),
        **{(each.get("name", "container"),): each for each in containers},
    }
    return {place: part for place, part in parts.items() if part is not None}


def _as_overlay(healthy: Manifests, release: Manifests) -> Files:
    base = files_of(healthy.get(target, obj) for target, obj in release.items())
    files, by_index, merged, generators = dict[str, str | None](), [], [], []
    for target, obj in release.items():
        usual, name = healthy.get(target, obj), obj["metadata"]["name"]
        identity = {key: obj["metadata"][key] for key in ("name", "namespace") if key in obj["metadata"]}
        if obj["kind"] == "ConfigMap" and obj.get("data") and obj["data"] != usual.get("data"):
            files |= {f"{name}/{key}": text for key, text in obj["data"].items()}
            generators.append(identity | {"behavior": "replace", "files": [f"{name}/{key}" for key in obj["data"]]})
            usual = usual | {"data": obj["data"]}
        operations: list[Json] = []
        if patch := _strategic_merge(usual, obj, "", operations):
            metadata = identity | patch.pop("metadata", {})
            document = {"apiVersion": obj["apiVersion"], "kind": obj["kind"], "metadata": metadata, **patch}
            files |= (file := files_of([document]))
            merged += [{"path": each} for each in file]
        if operations:
            by_index.append({"target": {"kind": obj["kind"], "name": name}, "patch": as_yaml(operations)})
    # A strategic merge may reorder a list, so the patches that go by index come first.
    overlay = {"resources": ["../base"], "patches": [*by_index, *merged], "configMapGenerator": generators}
    overlay_text = as_yaml(overlay | {"generatorOptions": {"disableNameSuffixHash": True}})
    return {
        **_under("base", {**base, "kustomization.yaml": as_yaml({"resources": sorted(base)})}),
        **_under("prod", {**files, "kustomization.yaml": overlay_text}),
    }


def _strategic_merge(old: Json, new: Json, pointer: str, operations: list[Json]) -> Json:
    """The patch from `old` to `new`. What it cannot say of a list is added to `operations`, as a JSON patch."""
    patch: Json = {}
    for key in (key for key in {**old, **new} if old.get(key) != new.get(key)):
        before, after, at = old.get(key), new.get(key), f"{pointer}/{key.replace('~', '~0').replace('/', '~1')}"
        if isinstance(before, dict) and isinstance(after, dict):
            inner: Any = _strategic_merge(before, after, at, operations)
        elif not (isinstance(before, list) and isinstance(after, list)):
            patch[key] = after
            continue
        elif key in _MERGED_BY_NAME and all("name" in item for item in after):
            was, now = ({item["name"]: item for item in side} for side in (before, after))
            items = {name: {"$patch": "delete"} for name in was if name not in now}
            for name, item in now.items():
                place = name in was and f"{at}/{list(was).index(name)}"
                items[name] = _strategic_merge(was[name], item, place, operations) if place else item
            inner = [{"name": name, **item} for name, item in items.items() if item]
        else:
            inner = None
            operations += _json_patch(before, after, at)
        patch |= {key: inner} if inner else {}
    return patch


def _json_patch(old: Any, new: Any, pointer: str) -> Iterator[Json]:
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if not (isinstance(old, dict) and isinstance(new, dict)):
        yield from [{"op": "replace", "path": pointer, "value": new}] if old != new else []
        return
    for key in {**old, **new}:
        at = f"{pointer}/{str(key).replace('~', '~0').replace('/', '~1')}"
        if key in old and key in new:
            yield from _json_patch(old[key], new[key], at)
        else:
            yield {"op": "add", "path": at, "value": new[key]} if key in new else {"op": "remove", "path": at}


def _in_order(values: Json) -> Any:
    return json.loads(json.dumps(values, sort_keys=True))


def _under(directory: str, files: Files) -> Files:
    return {f"{directory}/{name}": text for name, text in files.items()}


LAYOUTS: dict[str, Callable[[Manifests, Manifests], Files]] = {
    "kubectl": _as_manifests,
    "kustomize": _as_overlay,
    "helm": _as_chart,
}
"""For each tool, the files of a release, given the healthy manifests and that release."""
