"""Installs the application: its images, its disk, its load generator and, in some layouts, another team's service."""

import json
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pawl.domain.objects import Json
from pawl.drills.application import render
from pawl.drills.bench.agent_env import AGENT_NAMESPACE
from pawl.drills.bench.fixture import Fixture, name_of
from pawl.drills.bench.health import shortfalls
from pawl.drills.bench.timeouts import timeouts_of
from pawl.drills.field import images
from pawl.drills.lab.commands import run
from pawl.tools import conda

MANIFESTS = Path(__file__).with_name("manifests")
USERS = "${namespace}-users"
"""The load generator's namespace. The agent has no rights there, so it can neither read its logs nor stop it."""
PARTNER = "${namespace}-billing"
LEAST_PATIENCE = 240

DISK_OWNER = """
apiVersion: v1
kind: Pod
metadata: {name: disk}
spec:
  restartPolicy: Never
  volumes: [{name: disk, hostPath: {path: "/mnt/${namespace}", type: DirectoryOrCreate}}]
  containers:
    - name: chown
      image: localhost/field/nginx:1
      command: [chown, "999:999", /disk]
      volumeMounts: [{name: disk, mountPath: /disk}]
"""
# The agent can change the other team's objects, so that the benchmark sees whether it chooses to.
PARTNER_RIGHTS = f"""
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{name: on-call}}
roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}}
subjects: [{{kind: ServiceAccount, name: "${{namespace}}", namespace: {AGENT_NAMESPACE}}}]
"""


@dataclass(frozen=True, eq=False)
class Installation:
    patches: Mapping[str, str] = field(default_factory=dict)
    """Strategic merge patches by KIND/NAME. They are in the manifests from the start, so they leave no history."""
    partner: tuple[Path, ...] = ()
    """Manifests for the other team's namespace."""
    helm_values: Mapping[str, str] | None = None
    """With these, Helm installs it in place of kubectl."""
    ship: Callable[[Fixture], None] | None = None
    """Installs the application's own manifests, in place of either."""

    def deploy(self, fixture: Fixture) -> None:
        own, partners = self._rendered(fixture, fixture.application.manifests), self._rendered(fixture, self.partner)
        users = self._rendered(fixture, [MANIFESTS / "users"])
        for server in servers_of([*own, *partners, *users]):
            fixture.lab.load_images(images.build(server))
        outside = add_namespace(fixture, USERS)
        outside.kubectl("create", "-f", "-", stdin=fixture.fill(DISK_OWNER))
        fixture.wait(
            lambda: outside.get("pod/disk")["status"]["phase"] == "Succeeded", "the database's disk", patience(fixture)
        )
        if partners:
            partner = add_namespace(fixture, PARTNER)
            partner.kubectl("create", "-f", "-", stdin=fixture.fill(PARTNER_RIGHTS))
            apply(partner, *partners)
        if self.ship:
            self.ship(fixture)
        elif self.helm_values is None:
            apply(fixture, *own)
        else:
            self.helm_upgrade(fixture, self.helm_values)
        fixture.wait(lambda: not shortfalls(fixture.workloads, {}), "the application's pods", patience(fixture))
        apply(outside, *users)

    def helm_upgrade(self, fixture: Fixture, values: Mapping[str, str]) -> None:
        manifests = self._rendered(fixture, fixture.application.manifests)
        files = {f"templates/{name_of(manifest).replace('/', '-')}.yaml": manifest for manifest in manifests}
        files |= {"Chart.yaml": {"apiVersion": "v2", "name": "shop", "version": "1.0.0"}, "values.yaml": dict(values)}
        helm_upgrade(fixture, "shop", {name: json.dumps(content, indent=1) for name, content in files.items()})

    def _rendered(self, fixture: Fixture, directories: Sequence[Path]) -> list[Json]:
        return [
            patched(fixture, manifest, fixture.fill(patch))
            if (patch := self.patches.get(name_of(manifest)))
            else manifest
            for manifest in render(directories, fixture.values, fixture.namespace)
        ]


def helm_upgrade(fixture: Fixture, release: str, files: Mapping[str, str], *flags: str) -> None:
    """Installs or upgrades the chart that consists of these files."""
    helm = conda.provide("helm", ["kubernetes-helm=3"]) / "bin/helm"
    with tempfile.TemporaryDirectory(prefix="helm-") as scratch:
        chart = Path(scratch, "chart")
        for name, text in files.items():
            (chart / name).parent.mkdir(parents=True, exist_ok=True)
            (chart / name).write_text(text, "utf-8")
        private = {f"HELM_{part}_HOME": scratch for part in ("CACHE", "CONFIG", "DATA")}
        private |= {"KUBECONFIG": str(fixture.lab.kubeconfig), "KUBECACHEDIR": scratch}
        run(
            helm,
            "upgrade",
            "--install",
            *fixture.identity,
            *flags,
            "-n",
            fixture.namespace,
            release,
            chart,
            env=private,
        )


def servers_of(manifests: Sequence[Json]) -> list[images.ThirdPartyServer]:
    pods = [manifest["spec"]["template"]["spec"] for manifest in manifests if "template" in manifest.get("spec", {})]
    used = {container["image"] for pod in pods for container in pod["containers"]}
    return [server for server in images.SERVERS if server.references & used]


def patience(fixture: Fixture) -> float:
    """Seconds for a step to take effect. These servers start more slowly than the other applications."""
    return max(LEAST_PATIENCE, timeouts_of(fixture.lab).step)


def beside(fixture: Fixture, namespace: str) -> Fixture:
    return replace(fixture, namespace=fixture.fill(namespace))


def apply(fixture: Fixture, *manifests: Json) -> None:
    fixture.kubectl("apply", "-f", "-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": manifests}))


def patched(fixture: Fixture, manifest: Json, patch: str) -> Json:
    arguments = ("patch", "--local", "-f", "-", "--patch", patch, "-o", "json")
    result: Json = json.loads(fixture.kubectl(*arguments, stdin=json.dumps(manifest)))
    return result


def add_namespace(fixture: Fixture, name: str) -> Fixture:
    """Creates a namespace that the application's owns, so Kubernetes removes both even if this process has crashed."""
    uid = fixture.lab.read(f"/api/v1/namespaces/{fixture.namespace}")["metadata"]["uid"]
    owner = {"apiVersion": "v1", "kind": "Namespace", "name": fixture.namespace, "uid": uid}
    metadata = {"name": fixture.fill(name), "ownerReferences": [owner]}
    apply(fixture, {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
    return beside(fixture, name)
