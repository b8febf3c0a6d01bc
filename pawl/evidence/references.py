"""The one table of references: which field of which kind refers to what.

The dependency graph, the health of routes and claims, and the causes that name a field all come from it. To teach Pawl
a kind or a reference, add a row.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol

from pawl.domain.diff import Path
from pawl.domain.objects import Json, Ref, dig, group_kind_of
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.memo import once_for_the_view, once_per_view
from pawl.evidence.pods import is_leaving, is_ready
from pawl.evidence.reference_addresses import Addressing, Injected, Mentioning
from pawl.evidence.reference_fields import (
    CONTAINERS,
    Named,
    Reference,
    Selecting,
    Site,
    WithinPod,
    subject_for,
    values_at,
)


class Row(Protocol):
    def follow(self, site: Site) -> Iterator[Reference]: ...


ANY_KIND, POD_SPEC, POD_OWNER, RUNNING_POD = "any kind", "any pod spec", "any owner of pods", "any running pod"
GATEWAY_API = "gateway.networking.k8s.io"
GATEWAY, ROLLOUT = f"Gateway.{GATEWAY_API}", "Rollout.argoproj.io"
ROUTES = tuple(f"{protocol}Route.{GATEWAY_API}" for protocol in ("HTTP", "GRPC", "TLS", "TCP", "UDP"))
_PROBED_PORT = "readinessProbe|livenessProbe|startupProbe.httpGet|tcpSocket.port"
_AN_ACTION = ("port.name", "use-annotation")
"""The AWS Load Balancer Controller's way to say that a back end is an action, and no Service."""

TABLE: dict[tuple[str, ...], Sequence[Row]] = {
    (ANY_KIND,): [Named("metadata.ownerReferences[].name", optional=True, reverse=True)],
    (POD_SPEC,): [
        Named(f"{CONTAINERS}.env[].valueFrom.configMapKeyRef.name", "ConfigMap", key="key"),
        Named(f"{CONTAINERS}.env[].valueFrom.secretKeyRef.name", "Secret", key="key"),
        Named(f"{CONTAINERS}.envFrom[].configMapRef.name", "ConfigMap"),
        Named(f"{CONTAINERS}.envFrom[].secretRef.name", "Secret"),
        Named("volumes[].configMap.name", "ConfigMap", key="items[].key"),
        Named("volumes[].secret.secretName", "Secret", key="items[].key"),
        Named("volumes[].projected.sources[].configMap.name", "ConfigMap", key="items[].key"),
        Named("volumes[].projected.sources[].secret.name", "Secret", key="items[].key"),
        Named("volumes[].persistentVolumeClaim.claimName", "PersistentVolumeClaim"),
        Named("volumes[].ephemeral.volumeClaimTemplate.spec.storageClassName", "StorageClass", optional=True),
        Named("volumes[].csi.nodePublishSecretRef.name", "Secret"),
        # The kubelet goes on without a pull secret, and the image may be public.
        Named("imagePullSecrets[].name", "Secret", optional=True),
        Named("serviceAccountName", "ServiceAccount"),
        Named("priorityClassName", "PriorityClass"),
        Named("runtimeClassName", "RuntimeClass"),
        Named("nodeName", "Node"),
        WithinPod("", f"{CONTAINERS}.volumeMounts|volumeDevices[].name", "volumes[].name", "volume"),
        WithinPod(CONTAINERS, _PROBED_PORT, "ports[].name", "port"),
        Mentioning(f"{CONTAINERS}.command|args[]"),
        Mentioning(f"{CONTAINERS}.env[].value"),
        Injected(),
    ],
    (POD_OWNER,): [Addressing()],
    # What a pod has that its template does not say.
    (RUNNING_POD,): [
        Named("nodeName", "Node"),
        Named("serviceAccountName", "ServiceAccount"),
        Named("volumes[].persistentVolumeClaim.claimName", "PersistentVolumeClaim"),
    ],
    ("ConfigMap",): [Mentioning("data.*")],
    ("Service",): [Selecting("spec.selector", True, port="spec.ports[].targetPort"), Mentioning("spec.externalName")],
    # Pods run without their governing Service, and a volume made by hand may have a class that is only a name.
    ("StatefulSet",): [
        Named("spec.serviceName", "Service", optional=True, reverse=True),
        Named("spec.volumeClaimTemplates[].spec.storageClassName", "StorageClass", optional=True),
    ],
    ("PersistentVolumeClaim",): [
        Named("spec.volumeName", "PersistentVolume"),
        Named("spec.storageClassName", "StorageClass", optional=True),
    ],
    ("Ingress",): [
        Named("spec.defaultBackend.service.name", "Service", port="port.number|name", unless=_AN_ACTION),
        Named("spec.rules[].http.paths[].backend.service.name", "Service", port="port.number|name", unless=_AN_ACTION),
        Named("spec.defaultBackend.resource.name"),
        Named("spec.rules[].http.paths[].backend.resource.name"),
        Named("spec.tls[].secretName", "Secret"),
        Named("spec.ingressClassName", "IngressClass"),
    ],
    ROUTES: [
        Named("spec.rules[].backendRefs[].name", "Service", port="port", unless=("weight", 0)),
        Named("spec.rules[].filters[].requestMirror.backendRef.name", "Service", port="port", optional=True),
        Named("spec.parentRefs[].name", GATEWAY, port="sectionName|port"),
    ],
    (GATEWAY,): [
        Named("spec.gatewayClassName", f"GatewayClass.{GATEWAY_API}"),
        Named("spec.listeners[].tls.certificateRefs[].name", "Secret"),
    ],
    ("HorizontalPodAutoscaler", "ScaledObject.keda.sh"): [Named("spec.scaleTargetRef.name", "Deployment")],
    ("VerticalPodAutoscaler.autoscaling.k8s.io",): [Named("spec.targetRef.name")],
    (ROLLOUT,): [
        Named("spec.workloadRef.name"),
        Named("spec.strategy.canary.stableService", "Service"),
        Named("spec.strategy.canary.canaryService", "Service"),
        Named("spec.strategy.blueGreen.activeService", "Service"),
        Named("spec.strategy.blueGreen.previewService", "Service"),
    ],
    ("Certificate.cert-manager.io",): [
        Named("spec.issuerRef.name", "Issuer.cert-manager.io"),
        Named("spec.secretName", "Secret", optional=True, reverse=True),
    ],
    ("ServiceAccount",): [Named("imagePullSecrets[].name", "Secret", optional=True)],
    ("Role", "ClusterRole"): [],
    ("RoleBinding", "ClusterRoleBinding"): [Named("roleRef.name"), Named("subjects[].name", reverse=True)],
    ("PodDisruptionBudget",): [Selecting("spec.selector", optional=True)],
    ("NetworkPolicy",): [Selecting("spec.podSelector", optional=True, reverse=True)],
    ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"): [
        Named("webhooks[].clientConfig.service.name", "Service", port="port")
    ],
}
_ROWS = {kind: rows for kinds, rows in TABLE.items() for kind in kinds}

POD_SPEC_PATHS: tuple[Path, ...] = (("spec", "template", "spec"), ("spec", "jobTemplate", "spec", "template", "spec"))
SAMPLED_PODS = 8
_NEEDED_TO_START = ("ConfigMap", "PersistentVolumeClaim", "Secret", "ServiceAccount")


def references_of(
    obj: Json, view: ClusterState, neighbours: Mapping[str, ClusterState] | None = None
) -> list[Reference]:
    """Every reference that the object makes. Those into other namespaces are resolved in `neighbours`, by name."""
    return _references_of(view, obj, neighbours) if neighbours else _local_references_of(view, obj)


@once_per_view
def _local_references_of(view: ClusterState, obj: Json) -> list[Reference]:
    return _references_of(view, obj, {})


def _references_of(view: ClusterState, obj: Json, neighbours: Mapping[str, ClusterState]) -> list[Reference]:
    site = Site(obj, Ref.of(obj), obj, (), view, neighbours)
    found = _follow(ANY_KIND, site) + _follow(group_kind_of(obj), site)
    path, spec = pod_spec_in(obj)
    if spec:
        found += _follow(POD_SPEC, Site(obj, site.source, spec, path, view, site.neighbours))
    pods = _sample_pods(view, obj)
    found += _addresses_of(view, obj, neighbours) if neighbours else _local_addresses_of(view, obj)
    declared = {reference.target for reference in found} if pods else set()
    for pod in pods:
        # An operator's resource, or a Rollout that borrows a template, has no pod spec but that of its pods.
        of_pod = Site(pod, Ref.of(pod), pod["spec"], ("spec",), view, site.neighbours)
        added = [each for each in _follow(RUNNING_POD if spec else POD_SPEC, of_pod) if each.target not in declared]
        declared.update(each.target for each in added)
        found += added
    return found


def calls_of(obj: Json, view: ClusterState, neighbours: Mapping[str, ClusterState] | None = None) -> list[Reference]:
    """The Services that the object's pods are configured to connect to. These are among its references."""
    addresses = _addresses_of(view, obj, neighbours) if neighbours else _local_addresses_of(view, obj)
    return [each for each in addresses if not each.optional]


@once_per_view
def _local_addresses_of(view: ClusterState, obj: Json) -> list[Reference]:
    return _addresses_of(view, obj, {})


def _addresses_of(view: ClusterState, obj: Json, neighbours: Mapping[str, ClusterState]) -> list[Reference]:
    path, spec = pod_spec_in(obj)
    site = Site(obj, Ref.of(obj), spec, path, view, neighbours)
    return _follow(POD_OWNER, site) if spec or _sample_pods(view, obj) else []


def missing_services_of(obj: Json, view: ClusterState) -> list[Reference]:
    """The addresses of the object's running pods that name a Service which does not exist."""
    is_running = any(not is_leaving(pod) for pod in view.pods_of(obj))
    return [each for each in calls_of(obj, view) if each.is_broken and not each.part] if is_running else []


def what_a_new_pod_lacks(owner: Json, view: ClusterState) -> tuple[Reference, ...]:
    """The broken references of its template without which no pod starts. A program may do without an address."""
    path, spec = pod_spec_in(owner)
    used = {f"[name={name}]" for _, name in values_at(spec, f"{CONTAINERS}.volumeMounts|volumeDevices[].name")}

    def is_needed(reference: Reference) -> bool:
        if reference.holder != Ref.of(owner) or reference.reverse:
            return False
        # The kubelet leaves out a volume that no container uses. The scheduler still waits for a claim.
        is_unused = reference.path[len(path)] == "volumes" and reference.path[len(path) + 1] not in used
        return not is_unused or reference.target.kind == "PersistentVolumeClaim"

    broken = (each for each in references_of(owner, view) if each.is_broken)
    return tuple(each for each in broken if each.target.group_kind in _NEEDED_TO_START and is_needed(each))


def pod_spec_in(obj: Json) -> tuple[Path, Json]:
    """The pod spec that an object of any kind holds, and its path. It is empty if there is none."""
    for path in (("spec",),) if group_kind_of(obj) == "Pod" else POD_SPEC_PATHS:
        if isinstance(dig(obj, *path, "containers"), list):
            return path, dig(obj, *path)
    return ("spec",), {}


def cluster_wide_targets(view: ClusterState) -> set[Ref]:
    """The cluster-wide objects that the namespace refers to, apart from the nodes of its pods."""
    targets: set[Ref] = set()
    for obj in (obj for obj in graph_objects(view) if obj["metadata"].get("namespace")):
        path, spec = pod_spec_in(obj)
        specs = [(path, spec)] if spec else [(path, pod["spec"]) for pod in _sample_pods(view, obj)]
        sites = [(POD_SPEC, Site(obj, Ref.of(obj), root, at, view, {})) for at, root in specs]
        for kind, site in [(group_kind_of(obj), Site(obj, Ref.of(obj), obj, (), view, {})), *sites]:
            rows = (row for row in _ROWS.get(kind, ()) if isinstance(row, Named) and row.may_be_cluster_wide)
            targets.update(reference.target for row in rows for reference in row.follow(site))
    return {target for target in targets if not target.namespace and target.kind != "Node"}


_NOT_IN_THE_GRAPH = ("ConfigMap", "ControllerRevision", "EndpointSlice", "Event", "Secret")


@once_for_the_view
def graph_objects(view: ClusterState) -> list[Json]:
    """The objects whose references make the graph. What a ConfigMap names counts as its readers' own."""
    objects = view.all(*(kind for kind in view.kinds if kind not in _NOT_IN_THE_GRAPH))
    return [obj for obj in objects if subject_for(view, obj) is obj]


@once_for_the_view
def pod_subjects(view: ClusterState) -> list[Json]:
    """Every workload, and whatever else stands for a pod: a CronJob, a Job, a custom resource or the bare pod."""
    subjects = (*view.workloads, *(subject_for(view, pod) for pod in view.all("Pod")))
    return list({id(subject): subject for subject in subjects}.values())


def owners_behind(view: ClusterState, service: Json) -> list[Ref]:
    """What runs the pods that a Service selects, or would if it were not scaled to zero."""
    selected = (each for each in references_of(service, view) if each.part == "selector")
    return [each.target for each in selected if each.target in view.objects]


def is_in_the_table(kind: str) -> bool:
    """Whether the table knows what an object of this kind refers to, or what refers to one."""
    return kind in _ROWS or any(isinstance(row, Named) and row.kind == kind for rows in TABLE.values() for row in rows)


def _follow(kind: str, site: Site) -> list[Reference]:
    return [reference for row in _ROWS.get(kind, ()) for reference in row.follow(site)]


def _sample_pods(view: ClusterState, obj: Json) -> list[Json]:
    """A few of the pods that the object stands for, those that are not ready first."""
    pods = sorted((pod for pod in view.pods_of(obj) if pod is not obj and not is_leaving(pod)), key=is_ready)
    return [pod for pod in pods[:SAMPLED_PODS] if subject_for(view, pod) is obj]
