"""The suite's applications: one small web service, and whatever a problem puts beside it."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from random import Random

from pawl.domain.objects import Json
from pawl.drills.application import Application
from pawl.drills.bench.fixture import Fixture
from pawl.drills.bench.health import is_served
from pawl.drills.bench.problem import Step
from pawl.drills.kinds.manifests import manifest, service, web

PROGRAMS = Path(__file__).with_name("programs")
NAMES = {
    "web": ("quotes", "storefront", "portal", "offers"),
    "backend": ("prices", "tariffs", "rates", "costing"),
    "task": ("export", "archive", "settlement", "digest"),
    "extra": ("preview", "reports", "console", "toolbox"),
    "suffix": ("svc", "api", "v2", "internal"),
    "not_a_number": ("auto", "four", "2.5", "2x"),
}
WEB = (service("${web}"), web())


def small(
    name: str,
    *objects: Json,
    entry: str = "${web}",
    first: Sequence[Step] = (),
    controllers: Sequence[Step] = (),
    neighbours: tuple[str, ...] = (),
    resources: tuple[str, ...] = (),
) -> Application:
    """An application of these objects, with no SLO. The steps `first` run before they are applied."""

    def deploy(fixture: Fixture) -> None:
        for step in (_add_programs, *first, applied(*objects)):
            step(fixture)

    return Application(
        name=f"kinds-{name}",
        manifests=(),
        choose=_choose,
        install="apply",
        deploy=deploy,
        customers="",
        entry=f"{entry}:http/proxy/price",
        accepts=lambda answer: answer.get("price") == 1250,
        neighbours=neighbours,
        resources=resources,
        background=(_visit, *controllers),
    )


def applied(*objects: Json) -> Step:
    """A step that applies the manifests. One that is named after the namespace is cluster-wide, and ends with it."""

    def step(fixture: Fixture) -> None:
        by_namespace: dict[str, list[Json]] = {}
        for obj in filled(fixture, objects):
            if obj["metadata"]["name"].startswith(f"{fixture.namespace}-"):
                obj["metadata"]["ownerReferences"] = [namespace_as_owner(fixture)]
            by_namespace.setdefault(obj["metadata"].get("namespace", fixture.namespace), []).append(obj)
        for namespace, items in by_namespace.items():
            listing = json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
            fixture.lab.kubectl(*fixture.identity, "apply", "-n", namespace, "-f", "-", stdin=listing)

    return step


def replaced(obj: Json) -> Step:
    """A step that deletes the object and applies its new manifest, as one must where the spec is immutable."""

    def step(fixture: Fixture) -> None:
        fixture.kubectl("delete", obj["kind"], fixture.fill(obj["metadata"]["name"]), "--ignore-not-found")
        applied(obj)(fixture)

    return step


def filled(fixture: Fixture, objects: Iterable[Json]) -> list[Json]:
    return [json.loads(fixture.fill(json.dumps(obj))) for obj in objects]


def namespace_as_owner(fixture: Fixture) -> Json:
    uid = fixture.lab.read(f"/api/v1/namespaces/{fixture.namespace}")["metadata"]["uid"]
    return {"apiVersion": "v1", "kind": "Namespace", "name": fixture.namespace, "uid": uid}


def _choose(random: Random) -> dict[str, str]:
    return {role: random.choice(names) for role, names in NAMES.items()}


def _add_programs(fixture: Fixture) -> None:
    files = {path.name: path.read_text("utf-8") for path in sorted(PROGRAMS.glob("*.*"))}
    for holder in fixture.places.values():
        fixture.lab.write("POST", holder.path_of("configmaps"), manifest("v1", "ConfigMap", "programs", data=files))


def _visit(fixture: Fixture) -> None:
    """Stands in for the users, from outside the cluster, once the application has been healthy."""
    if fixture.healthy:
        is_served(fixture)
