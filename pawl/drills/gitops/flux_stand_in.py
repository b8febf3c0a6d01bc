"""A stand-in for Flux's kustomize-controller. It syncs when it is told to, and never prunes."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

import yaml

from pawl.domain.diff import apply, full_diff, read
from pawl.domain.objects import Json, labels_of
from pawl.drills.bench.fixture import Fixture, name_of
from pawl.drills.gitops.gitea import Files, Gitea, files_of
from pawl.drills.kinds.definitions import Definition, defined
from pawl.drills.mutants.shipping import as_documents
from pawl.evidence.history import FLUX_PAUSE, body_of
from pawl.evidence.reconcilers import KUSTOMIZE, SOURCE

KUSTOMIZATION = Definition(f"{KUSTOMIZE}/v1", "Kustomization", "kustomizations")
GIT_REPOSITORY = Definition(f"{SOURCE}/v1", "GitRepository", "gitrepositories")
NAME = "stand-in"


@dataclass(frozen=True)
class FluxStandIn:
    """Deploys a namespace from the project of the same name."""

    fixture: Fixture
    forge: Gitea
    path: str = "."

    def install(self, manifests: Iterable[Json]) -> None:
        url = self.forge.project(self.fixture.namespace, self._files_of(manifests))
        defined(KUSTOMIZATION, GIT_REPOSITORY)(self.fixture)
        source = GIT_REPOSITORY.instance(NAME, {"url": url, "ref": {"branch": "main"}})
        owner = KUSTOMIZATION.instance(
            NAME, {"sourceRef": {"kind": GIT_REPOSITORY.kind, "name": NAME}, "path": self.path}
        )
        self.fixture.kubectl("apply", "-f", "-", stdin=as_documents([source, owner]))
        self.sync()

    def sync(self) -> None:
        """Applies the main branch server-side, except for objects whose sync is paused."""
        fixture, revision = self.fixture, self.forge.pull(self.fixture.namespace)
        paused = {target for target, obj in self._live().items() if read(obj, FLUX_PAUSE) == "disabled"}
        marks = {f"{KUSTOMIZE}/name": NAME, f"{KUSTOMIZE}/namespace": fixture.namespace}
        due = [
            obj | {"metadata": obj["metadata"] | {"labels": labels_of(obj) | marks}}
            for obj in self.manifests()
            if name_of(obj) not in paused
        ]
        if due:
            options = ("--server-side", "--force-conflicts", "--field-manager=kustomize-controller")
            fixture.kubectl("apply", *options, "-f", "-", stdin=as_documents(due))
        ready = {"type": "Ready", "status": "True", "lastTransitionTime": datetime.now(UTC).isoformat()}
        status = {"status": {"lastAttemptedRevision": f"main@sha1:{revision}", "conditions": [ready]}}
        fixture.lab.write("PATCH", f"{fixture.path_of(KUSTOMIZATION.resource)}/{NAME}/status", status)

    def release(self, edit: Callable[[], object]) -> None:
        """Commits and syncs what `edit` does to the live objects, as if it had come through Git."""
        before = self._live()
        edit()
        changes = {target: full_diff(body_of(before[target]), body_of(obj)) for target, obj in self._live().items()}
        edited = [apply(obj, changes[name_of(obj)]) for obj in self.manifests()]
        self.forge.push(self.fixture.namespace, self._files_of(edited))
        self.sync()

    def manifests(self) -> list[Json]:
        """As of the last sync."""
        files = sorted((self.forge.directory / self.fixture.namespace / self.path).glob("*.yaml"))
        return [yaml.safe_load(file.read_text("utf-8")) for file in files]

    def _files_of(self, manifests: Iterable[Json]) -> Files:
        return {f"{self.path}/{name}": text for name, text in files_of(manifests).items()}

    def _live(self) -> dict[str, Json]:
        listed = self.fixture.kubectl(
            "get", "-f", "-", "--ignore-not-found", "-o", "json", stdin=as_documents(self.manifests())
        )
        found = json.loads(listed or '{"items": []}')
        return {name_of(obj): obj for obj in found.get("items", [found])}
