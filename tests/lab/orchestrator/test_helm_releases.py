"""Repairs of a Flux HelmRelease, with real Gitea, its registries and Helm. Flux's controllers are stand-ins."""

import json

import pytest
import yaml

from pawl.drills.bench.fixture import Fixture
from pawl.drills.gitops.flux_stand_in import GIT_REPOSITORY, KUSTOMIZATION, NAME, FluxStandIn
from pawl.drills.gitops.gitea import as_yaml, files_of, gitea
from pawl.drills.kinds.definitions import Definition, defined
from pawl.drills.lab.images import SHOP as IMAGE
from pawl.drills.shop.application import SHOP
from pawl.evidence.reconcilers import HELM, SOURCE
from tests.lab.orchestrator.test_pull_requests import ending
from tests.support import apps
from tests.support.chart import helm
from tests.support.forges import publish_chart
from tests.support.tls import self_signed

pytestmark = pytest.mark.thorough
RELEASE = Definition(f"{HELM}/v2", "HelmRelease", "helmreleases")
HELM_REPOSITORY = Definition(f"{SOURCE}/v1", "HelmRepository", "helmrepositories")
OCI_REPOSITORY = Definition(f"{SOURCE}/v1", "OCIRepository", "ocirepositories")


@pytest.fixture(scope="module")
def forge(tmp_path_factory):
    directory = tmp_path_factory.mktemp("gitea")
    with gitea(directory, self_signed(directory, "gitea")) as server:
        yield server


class Release:
    """Deploys a site by a HelmRelease that corrects drift, and then commits an image that does not exist."""

    def __init__(self, lab, pawl, forge, values_in, chart_in):
        self.lab, self.forge, self.name, self.chart = lab, forge, pawl.namespace, pawl.directory / "chart"
        fixture = Fixture(lab, SHOP, self.name, {})
        self.flux, self.path = FluxStandIn(fixture, forge, "deploy"), f"{fixture.path_of(RELEASE.resource)}/site"
        pawl.config["git"] = forge.config.model_dump(mode="json", exclude_none=True)
        pawl.config["timing"] |= {"forge_poll": 0.5, "controller_hold": 1, "lease": 30}
        defined(RELEASE, HELM_REPOSITORY, OCI_REPOSITORY, GIT_REPOSITORY)(fixture)
        self._write_chart()
        spec, sources = self._sources(chart_in)
        for image in (IMAGE, apps.MISSING_IMAGE):
            values = {"site": {"image": image}}
            holder = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "values"}}
            own, more = {
                "inline": ({"values": values}, []),
                "ConfigMap": (
                    {"valuesFrom": [{"kind": "ConfigMap", "name": "values"}]},
                    [holder | {"data": {"values.yaml": as_yaml(values)}}],
                ),
                "file": ({}, []),
            }[values_in]
            objects = [RELEASE.instance("site", spec | own | {"driftDetection": {"mode": "enabled"}}), *more, *sources]
            if image == IMAGE:
                self.flux.install(objects)
            files = {f"deploy/{name}": text for name, text in files_of(objects).items()}
            if values_in == "file":
                files |= {f"chart/{name}": text for name, text in self.files.items()} | {"prod.yaml": as_yaml(values)}
            forge.push(self.name, files)
            self.sync()
            if image == IMAGE:
                apps.await_ready(lab, self.name, "deployment/site")

    def _write_chart(self):
        site = apps.workload(metadata={"labels": {f"{HELM}/name": "site", f"{HELM}/namespace": self.name}})
        self.files = {
            "Chart.yaml": "{apiVersion: v2, name: web, version: 1.0.0}",
            "values.yaml": "site: {image: none}",
            "templates/site.yaml": as_yaml(site).replace(IMAGE, "{{ .Values.site.image }}"),
        }
        (self.chart / "templates").mkdir(parents=True)
        for name, text in self.files.items():
            (self.chart / name).write_text(text)

    def _sources(self, chart_in):
        """The HelmRelease's reference to its chart, and the objects that it refers to."""
        if chart_in == "same project":
            chart = {"chart": "chart", "valuesFiles": ["prod.yaml"], "reconcileStrategy": "Revision"}
            return {"chart": {"spec": chart | {"sourceRef": {"kind": GIT_REPOSITORY.kind, "name": NAME}}}}, []
        if chart_in == "other project":
            url = self.forge.project(f"{self.name}-chart", self.files)
            source = GIT_REPOSITORY.instance("charts", {"url": url, "ref": {"branch": "main"}})
            return {"chart": {"spec": {"chart": ".", "sourceRef": {"kind": source["kind"], "name": "charts"}}}}, [
                source
            ]
        self.forge.api("POST", "orgs", username=self.name)
        url = publish_chart(self.forge, self.chart, chart_in, self.name)
        (self.chart / "web-1.0.0.tgz").unlink()
        if chart_in == "oci":
            source = OCI_REPOSITORY.instance("charts", {"url": f"{url}/web", "ref": {"tag": "1.0.0"}})
            return {"chartRef": {"kind": source["kind"], "name": "charts"}}, [source]
        chart = {"chart": "web", "version": "1.0.0", "sourceRef": {"kind": HELM_REPOSITORY.kind, "name": "charts"}}
        return {"chart": {"spec": chart}}, [HELM_REPOSITORY.instance("charts", {"url": url})]

    def sync(self):
        """The Kustomization applies the HelmRelease. Unless that is suspended, what its chart renders is applied."""
        self.flux.sync()
        release, file = self.lab.read(self.path), self.forge.directory / self.name / "prod.yaml"
        if release["spec"].get("suspend"):
            return
        text = file.read_text() if file.exists() else json.dumps(release["spec"].get("values"))
        if "valuesFrom" in release["spec"]:
            text = self.lab.get("configmap", "values", self.name)["data"]["values.yaml"]
        objects = helm("template", "site", self.chart, values=yaml.safe_load(text))
        options = ("--server-side", "--force-conflicts", "--field-manager=helm-controller")
        self.lab.kubectl("apply", *options, "-n", self.name, "-f", "-", stdin=objects)
        ready = {"type": "Ready", "status": "True", "observedGeneration": release["metadata"]["generation"]}
        self.lab.write("PATCH", f"{self.path}/status", {"status": {"conditions": [ready]}})

    @property
    def state(self):
        image = self.lab.get("deployment", "site", self.name)["spec"]["template"]["spec"]["containers"][0]["image"]
        return image, self.lab.read(self.path)["spec"].get("suspend")


@pytest.mark.parametrize(
    ("values_in", "chart_in", "file"),
    [
        ("inline", "oci", "deploy/helmrelease-site.yaml"),
        ("inline", "other project", "deploy/helmrelease-site.yaml"),
        ("ConfigMap", "index", "deploy/configmap-values.yaml"),
        ("file", "same project", "prod.yaml"),
    ],
)
def test_from_the_fault_to_the_verdict(lab, pawl, forge, values_in, chart_in, file):
    release = Release(lab, pawl, forge, values_in, chart_in)
    assert ending(pawl.run()) == ("awaiting_merge", ["open"])
    assert [each["filename"] for each in forge.api("GET", f"repos/shop/{release.name}/pulls/1/files")] == [file]
    forge.merge(release.name, 1)
    release.sync()
    assert (ending(pawl.run()), release.state) == (("resolved", ["helped"]), (IMAGE, None))


def test_it_is_suspended_by_opt_in_until_the_merge_is_fetched(lab, pawl, forge):
    release = Release(lab, pawl, forge, "inline", "other project")
    pawl.config["git"]["pause"] = "application"
    assert ending(pawl.run()) == ("resolved", ["open"])
    release.sync()
    assert release.state == (IMAGE, True)
    forge.merge(release.name, 1)
    fetched = {
        "lastAttemptedRevision": forge.pull(release.name),
        "conditions": [{"type": "Ready", "status": "Unknown"}],
    }
    lab.write("PATCH", f"{release.flux.fixture.path_of(KUSTOMIZATION.resource)}/{NAME}/status", {"status": fetched})
    assert (ending(pawl.run())[1], release.state) == (["merged"], (IMAGE, True))
    release.sync()
    assert (ending(pawl.run())[1], release.state) == (["merged"], (IMAGE, None))
    release.sync()
    assert (ending(pawl.run()), release.state) == (("resolved", ["helped"]), (IMAGE, None))
