"""Other projects' CustomResourceDefinitions, with their real names, versions and subresources, and no schema.

A definition is cluster-wide, so problems share it. Each namespace that needs it is one of its owners, and Kubernetes
removes it after the last of them.
"""

import json
from dataclasses import dataclass

from pawl.domain.objects import Json
from pawl.drills.bench.fixture import Fixture
from pawl.drills.bench.problem import Step
from pawl.drills.kinds.application import namespace_as_owner
from pawl.drills.kinds.manifests import manifest
from pawl.drills.kinds.signs import holds

PATH = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
ANY_FIELDS = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}


@dataclass(frozen=True)
class Definition:
    api_version: str
    kind: str
    plural: str
    scope: str = "Namespaced"
    scalable: bool = False

    @property
    def name(self) -> str:
        return f"{self.plural}.{self.api_version.partition('/')[0]}"

    @property
    def resource(self) -> str:
        """Its name for `Fixture.items`."""
        return f"{self.api_version}/{self.plural}"

    def instance(self, name: str, spec: Json) -> Json:
        return manifest(self.api_version, self.kind, name, spec=spec)

    def owned_by(self, owner: Json) -> Json:
        group, version = self.api_version.split("/")
        scale = {"scale": {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"}}
        served = {"name": version, "served": True, "storage": True, "schema": ANY_FIELDS}
        spec = {
            "group": group,
            "scope": self.scope,
            "names": {"kind": self.kind, "plural": self.plural},
            "versions": [{**served, "subresources": {"status": {}, **(scale if self.scalable else {})}}],
        }
        definition = manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", self.name, spec=spec)
        definition["metadata"]["ownerReferences"] = [owner]
        if group.endswith(".k8s.io"):
            definition["metadata"]["annotations"] = {"api-approved.kubernetes.io": "unapproved, a stand-in"}
        return definition


def defined(*definitions: Definition) -> Step:
    """A step that installs the definitions. One that someone else installed is used as it is, and left in place."""

    def are_served(fixture: Fixture) -> bool:
        def read() -> list[Json | None]:
            answers = [fixture.lab.request(f"{PATH}/{definition.name}") for definition in definitions]
            return [answer.json() if answer.ok else None for answer in answers]

        owner = namespace_as_owner(fixture)
        items = [
            definition.owned_by(owner)
            for definition, found in zip(definitions, read(), strict=True)
            if not found or owner not in found["metadata"].get("ownerReferences", [owner])
        ]
        if items:
            listing = json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
            fixture.kubectl("apply", "--server-side", f"--field-manager={fixture.namespace}", "-f", "-", stdin=listing)
        if not all(
            each and holds(each, "Established") and "deletionTimestamp" not in each["metadata"] for each in read()
        ):
            return False
        fixture.kubectl("get", ",".join(definition.name for definition in definitions))  # Discovery lags a little.
        return True

    return lambda fixture: fixture.wait(lambda: are_served(fixture), "the custom resources' definitions")


ROLLOUT = Definition("argoproj.io/v1alpha1", "Rollout", "rollouts", scalable=True)
CLONESET = Definition("apps.kruise.io/v1alpha1", "CloneSet", "clonesets", scalable=True)
CERTIFICATE = Definition("cert-manager.io/v1", "Certificate", "certificates")
ISSUER = Definition("cert-manager.io/v1", "Issuer", "issuers")
SERVICE_MONITOR = Definition("monitoring.coreos.com/v1", "ServiceMonitor", "servicemonitors")

GATEWAY_CLASS = Definition("gateway.networking.k8s.io/v1", "GatewayClass", "gatewayclasses", "Cluster")
GATEWAY = Definition("gateway.networking.k8s.io/v1", "Gateway", "gateways")
HTTP_ROUTE = Definition("gateway.networking.k8s.io/v1", "HTTPRoute", "httproutes")
GATEWAY_API = (
    GATEWAY_CLASS,
    GATEWAY,
    HTTP_ROUTE,
    # Traefik starts only once it has listed these too.
    Definition("gateway.networking.k8s.io/v1", "GRPCRoute", "grpcroutes"),
    Definition("gateway.networking.k8s.io/v1", "BackendTLSPolicy", "backendtlspolicies"),
    Definition("gateway.networking.k8s.io/v1beta1", "ReferenceGrant", "referencegrants"),
)
