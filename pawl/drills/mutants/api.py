"""Reads and writes objects of any kind in the lab, as its administrator. It costs far less than kubectl."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from pawl.domain.objects import Json
from pawl.drills.bench.fixture import Fixture
from pawl.drills.lab import LabError

DRY_RUN = "?dryRun=All&fieldValidation=Strict"
REFUSALS = (400, 403, 422)


class RefusedManifestError(LabError):
    """The API server does not accept the manifest."""


@dataclass(frozen=True)
class Api:
    fixture: Fixture
    _resources: dict[str, dict[str, Json]] = field(default_factory=dict)

    def resource_of(self, obj: Json) -> Json:
        """The API server's description of the object's kind."""
        version = obj["apiVersion"]
        if version not in self._resources:
            listed = self.fixture.lab.read(_root(version))["resources"]
            self._resources[version] = {each["kind"]: each for each in listed if "/" not in each["name"]}
        if obj["kind"] not in self._resources[version]:
            raise LabError(f"the lab has no kind {obj['kind']} in {version}")
        return self._resources[version][obj["kind"]]

    def namespace_of(self, obj: Json) -> str:
        return str(obj["metadata"].get("namespace", self.fixture.namespace))

    def placed(self, obj: Json) -> Json:
        return {**obj, "metadata": {**obj["metadata"], "namespace": self.namespace_of(obj)}}

    def as_stored(self, manifests: Mapping[str, Json], targets: Iterable[str]) -> dict[str, Json]:
        """Those of the targets that the manifests have, as the API server would store them."""
        return {target: self._as_stored(manifests[target]) for target in targets if target in manifests}

    def _as_stored(self, obj: Json) -> Json:
        """A Job is never edited, only made anew, so it is tried under a name that no Job has."""
        name = obj["metadata"]["name"]
        trial_name = f"{name}-dry-run" if obj["kind"] == "Job" else name
        stored = self.put({**obj, "metadata": {**obj["metadata"], "name": trial_name}}, dry_run=True)
        return {**stored, "metadata": {**stored["metadata"], "name": name}}

    def get(self, obj: Json) -> Json | None:
        response = self.fixture.lab.request(self._path(obj))
        return None if response.status_code == 404 else self._checked("GET", obj, response.status_code, response.json())

    def like(self, examples: Iterable[Json]) -> list[Json]:
        """Every object of these objects' kinds, in all the application's namespaces."""
        kinds = sorted({(example["apiVersion"], example["kind"]) for example in examples})
        found = []
        for version, kind in kinds:
            for place in self.fixture.places.values():
                head = {"apiVersion": version, "kind": kind}
                listing = self.fixture.lab.read(self._collection({**head, "metadata": {"namespace": place.namespace}}))
                found += [{**head, **item} for item in listing["items"]]
        return found

    def put(self, obj: Json, dry_run: bool = False) -> Json:
        """Replaces or creates the object, and returns it as it is then stored."""
        metadata = {key: obj["metadata"][key] for key in ("name", "labels", "annotations") if key in obj["metadata"]}
        query = DRY_RUN if dry_run else ""
        for _ in range(5):
            live = self.get(obj)
            version = {"resourceVersion": live["metadata"]["resourceVersion"]} if live else {}
            method, path = ("PUT", self._path(obj)) if live else ("POST", self._collection(obj))
            response = self.fixture.lab.request(path + query, method, body={**obj, "metadata": metadata | version})
            if response.status_code != 409:  # Otherwise a controller wrote its status meanwhile.
                break
        return self._checked(method, obj, response.status_code, response.json())

    def merge(self, obj: Json, patch: Json, author: str) -> None:
        self._unless_gone("PATCH", obj, patch, f"?fieldManager={author}")

    def delete(self, obj: Json) -> None:
        self._unless_gone("DELETE", obj, {"propagationPolicy": "Background", "gracePeriodSeconds": 1})

    def _unless_gone(self, method: str, obj: Json, body: Json, query: str = "") -> None:
        response = self.fixture.lab.request(self._path(obj) + query, method, body=body)
        if response.status_code != 404:
            self._checked(method, obj, response.status_code, response.json())

    def _checked(self, method: str, obj: Json, status: int, answer: Json) -> Json:
        if status < 400:
            return answer
        error = RefusedManifestError if status in REFUSALS else LabError
        raise error(f"{method} of {obj['kind']} {obj['metadata']['name']} got {status}: {answer.get('message')}"[:400])

    def _collection(self, obj: Json) -> str:
        return f"{_root(obj['apiVersion'])}/namespaces/{self.namespace_of(obj)}/{self.resource_of(obj)['name']}"

    def _path(self, obj: Json) -> str:
        return f"{self._collection(obj)}/{obj['metadata']['name']}"


def _root(version: str) -> str:
    return f"/apis/{version}" if "/" in version else f"/api/{version}"
