"""Ships releases as a team would, with the real kubectl, Helm or Kustomize."""

import hashlib
import json
import re
import tempfile
from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from pawl.domain.objects import Json
from pawl.drills.field.installation import helm_upgrade
from pawl.drills.lab import LabError
from pawl.drills.mutants.api import Api, RefusedManifestError
from pawl.drills.mutants.edits import Manifests, sites_of
from pawl.drills.mutants.fields import CHECKSUM

WORKLOADS = ("Deployment", "StatefulSet", "DaemonSet")
SOURCES = {
    **dict.fromkeys(("configMap", "configMapRef", "configMapKeyRef"), "configmap"),
    **dict.fromkeys(("secret", "secretRef", "secretKeyRef"), "secret"),
}
REFUSAL = re.compile(r"is invalid|\(Invalid\)|\(BadRequest\)|does not contain declared merge key")
RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"
# The objects are files of the chart, so that braces in them are not taken for templates.
TEMPLATE = '{{ range $path, $_ := .Files.Glob "objects/*" }}\n---\n{{ $.Files.Get $path }}\n{{ end }}\n'
CHART = {"Chart.yaml": "{apiVersion: v2, name: app, version: 1.0.0}", "templates/objects.yaml": TEMPLATE}


@dataclass
class Pipeline:
    """One team's way of shipping. It deletes what a release no longer has, and rolls out changed configuration."""

    api: Api
    tool: str
    shipped: Manifests = field(default_factory=dict)

    def ship(self, release: Manifests) -> None:
        if release == self.shipped:
            return
        for target, old in self.shipped.items():
            if old["kind"] == "Job" and release.get(target) != old:
                self.api.delete(old)  # A Job's template is immutable, so a pipeline replaces the Job.
        try:
            TOOLS[self.tool](self, release)
        except LabError as error:
            if REFUSAL.search(str(error)):
                raise RefusedManifestError(str(error)) from error
            raise
        self.shipped = release

    def _kubectl(self, release: Manifests) -> None:
        changed = [self.api.placed(obj) for target, obj in release.items() if obj != self.shipped.get(target)]
        if changed:
            self.api.fixture.lab.kubectl("apply", "--validate=false", "-f", "-", stdin=as_documents(changed))
        self._prune_and_restart(release)

    def _kustomize(self, release: Manifests) -> None:
        kustomization = {"resources": ["objects.yaml"], "buildMetadata": ["managedByLabel"]}
        with tempfile.TemporaryDirectory(prefix="kustomize-") as directory:
            Path(directory, "kustomization.yaml").write_text(json.dumps(kustomization), "utf-8")
            Path(directory, "objects.yaml").write_text(as_documents(map(self.api.placed, release.values())), "utf-8")
            self.api.fixture.lab.kubectl("apply", "--validate=false", "-k", directory)
        self._prune_and_restart(release)

    def _helm(self, release: Manifests) -> None:
        files = dict(CHART)
        for index, obj in enumerate(map(deepcopy, release.values())):
            if configuration := configuration_of(obj, release):
                checksum = hashlib.sha256(json.dumps(configuration, sort_keys=True).encode()).hexdigest()
                metadata = obj["spec"]["template"].setdefault("metadata", {})
                metadata["annotations"] = {**metadata.get("annotations", {}), CHECKSUM: checksum}
            files[f"objects/{index:04}.yaml"] = json.dumps(self.api.placed(obj))
        helm_upgrade(self.api.fixture, "app", files, "--disable-openapi-validation")

    def _prune_and_restart(self, release: Manifests) -> None:
        for target in self.shipped.keys() - release.keys():
            self.api.delete(self.shipped[target])
        for target in release.keys() & self.shipped.keys():
            old, new = self.shipped[target], release[target]
            reconfigured = configuration_of(old, self.shipped) != configuration_of(new, release)
            if reconfigured and old["spec"]["template"] == new["spec"]["template"]:
                # This is the patch that `kubectl rollout restart` sends. The command refuses two within one second.
                annotations = {RESTARTED_AT: datetime.now(UTC).isoformat()}
                self.api.merge(
                    new, {"spec": {"template": {"metadata": {"annotations": annotations}}}}, "kubectl-rollout"
                )


TOOLS: dict[str, Callable[[Pipeline, Manifests], None]] = {
    "kubectl": Pipeline._kubectl,
    "helm": Pipeline._helm,
    "kustomize": Pipeline._kustomize,
}


def as_documents(objects: Iterable[Json]) -> str:
    """A YAML stream of JSON documents, in which no parser can take a string for a number."""
    return "".join(f"---\n{json.dumps(obj)}\n" for obj in objects)


def configuration_of(workload: Json, release: Manifests) -> dict[str, object]:
    """The content of each ConfigMap and Secret that a workload's pods read. None stands for one that is missing."""
    if workload["kind"] not in WORKLOADS:
        return {}
    sources = [site for site in sites_of(workload) if site.path and site.path[-1] in SOURCES]
    targets = [
        f"{SOURCES[str(site.path[-1])]}/{site.value.get('name') or site.value.get('secretName')}"
        for site in sources
        if isinstance(site.value, dict)
    ]
    return {t: [release[t].get(part) for part in ("data", "stringData")] if t in release else None for t in targets}
