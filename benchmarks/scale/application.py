"""Creates one application as a production cluster holds it, each part under its usual field manager."""

import json
from datetime import UTC, datetime

from pawl.domain.objects import Json
from pawl.drills.lab import Lab

PODS = 5
REVISIONS = 3
CONTROLLERS = "kube-controller-manager"
POD_EVENTS = {"Scheduled": "Successfully assigned the pod to a node", "Started": "Started container main"}


def create(lab: Lab, namespace: str, name: str, upstream: str, address: str, node: str) -> None:
    """Creates a Deployment with three revisions and five ready pods, its Service and ConfigMap, and their events."""
    lab.kubectl("create", "serviceaccount", "default", "-n", namespace)
    spec: Json = {
        "replicas": PODS,
        "selector": {"matchLabels": _selector(name)},
        "template": _template(name, upstream, 3),
    }
    ports = [{"name": "http", "port": 80, "targetPort": 8080}, {"name": "metrics", "port": 9102}]
    settings = "".join(f"feature_{n}:\n  enabled: true\n  budget_ms: {50 * n}\n" for n in range(30))
    declared = [
        _object("apps/v1", "Deployment", name, name, spec=spec),
        _object("v1", "Service", name, name, spec={"selector": _selector(name), "clusterIP": address, "ports": ports}),
        _object("v1", "ConfigMap", name, name, data={"settings.yaml": settings, "LOG_LEVEL": "info"}),
    ]
    deployment, service, _ = _send(lab, namespace, declared, "apply")
    earlier = [_replica_set(deployment, _template(name, upstream, n), n, 0) for n in range(1, REVISIONS)]
    *_, current = _send(lab, namespace, [*earlier, _replica_set(deployment, spec["template"], REVISIONS, PODS)])
    pods = _send(lab, namespace, [_pod(current, number, node) for number in range(PODS)])
    report(lab, namespace, [(pod, pod_status(pod)) for pod in pods], "kubelet")
    report(lab, namespace, [(each, rollout_status(each)) for each in (deployment, current)])
    events = [_event(pod, reason, message) for pod in pods for reason, message in POD_EVENTS.items()]
    _send(lab, namespace, [_endpoint_slice(service, pods), *events])


def ready_node(name: str) -> Json:
    """A node that has no address, so that each request for a log is refused at once."""
    room = {"cpu": "64", "memory": "256Gi", "pods": "110"}
    pressures = (_condition(f"{resource}Pressure", False) for resource in ("Memory", "Disk", "PID"))
    status = {"capacity": room, "allocatable": room, "conditions": [*pressures, _condition("Ready")]}
    return {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "status": status}


def roll_out(lab: Lab, namespace: str, deployment: Json, node: str) -> Json:
    """Creates the ReplicaSet and first pod of a changed template, as the controllers would. Returns the new pod."""
    [replica_set] = _send(lab, namespace, [_replica_set(deployment, deployment["spec"]["template"], REVISIONS + 1, 1)])
    [pod] = _send(lab, namespace, [_pod(replica_set, 0, node)])
    report(lab, namespace, [(deployment, {**rollout_status(deployment), "updatedReplicas": 1})])
    return pod


def report(lab: Lab, namespace: str, statuses: list[tuple[Json, Json]], manager: str = CONTROLLERS) -> None:
    items = [
        {"apiVersion": obj["apiVersion"], "kind": obj["kind"], "metadata": {"name": obj["metadata"]["name"]}}
        | {"status": status}
        for obj, status in statuses
    ]
    _send(lab, namespace, items, "apply", "--server-side", "--subresource=status", f"--field-manager={manager}")


def rollout_status(obj: Json) -> Json:
    counts = dict.fromkeys(("replicas", "readyReplicas", "availableReplicas"), PODS)
    status: Json = {**counts, "observedGeneration": obj["metadata"]["generation"]}
    if obj["kind"] == "Deployment":
        status |= {"updatedReplicas": PODS, "conditions": [_condition("Available"), _condition("Progressing")]}
    return status


def pod_status(pod: Json, **main: object) -> Json:
    """The status of a ready pod, unless `main` gives its first container an unready state."""
    containers = [
        {
            "name": container["name"],
            "image": container["image"],
            "imageID": f"{container['image']}@sha256:{'5d41402a' * 8}",
            "containerID": f"containerd://{'b1946ac9' * 8}",
            "ready": True,
            "started": True,
            "restartCount": 0,
            "state": {"running": {"startedAt": now()}},
            "resources": container["resources"],
            "volumeMounts": container.get("volumeMounts", []),
        }
        for container in pod["spec"]["containers"]
    ]
    containers[0] |= {"ready": False, "started": False, **main} if main else {}
    conditions = [
        *map(_condition, ("PodScheduled", "PodReadyToStartContainers", "Initialized")),
        *(_condition(name, not main) for name in ("ContainersReady", "Ready")),
    ]
    addresses = {"hostIP": "10.243.0.1", "podIP": "10.244.0.10", "podIPs": [{"ip": "10.244.0.10"}]}
    return {
        "phase": "Running",
        "startTime": now(),
        "conditions": conditions,
        "containerStatuses": containers,
    } | addresses


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _send(lab: Lab, namespace: str, items: list[Json], *command: str) -> list[Json]:
    verb = command or ("create", f"--field-manager={CONTROLLERS}")
    listing = json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
    text = lab.kubectl(*verb, "-n", namespace, "--validate=false", "-o", "json", "-f", "-", stdin=listing, timeout=300)
    stored = []
    while text := text.lstrip():  # `create` prints one document for each object, and `apply` one list.
        document, end = json.JSONDecoder().raw_decode(text)
        stored += document.get("items", [document])
        text = text[end:]
    return stored


def _selector(app: str) -> dict[str, str]:
    return {"app.kubernetes.io/name": app, "app.kubernetes.io/instance": app}


def _object(version: str, kind: str, name: str, app: str, owner: Json | None = None, **content: object) -> Json:
    labels = {**_selector(app), "app.kubernetes.io/part-of": "platform", "team": "platform", "tier": "backend"}
    metadata: Json = {"name": name, "labels": labels}
    if owner:
        metadata["ownerReferences"] = [{**_reference(owner), "controller": True, "blockOwnerDeletion": True}]
    return {"apiVersion": version, "kind": kind, "metadata": metadata, **content}


def _reference(obj: Json) -> Json:
    return {key: obj[key] for key in ("apiVersion", "kind")} | {key: obj["metadata"][key] for key in ("name", "uid")}


def _template(name: str, upstream: str, revision: int) -> Json:
    confined = {"allowPrivilegeEscalation": False, "readOnlyRootFilesystem": True, "capabilities": {"drop": ["ALL"]}}
    main = {
        "name": "main",
        "image": f"registry.example/platform/{name}:1.{revision}.0",
        "args": ["--config=/etc/app/settings.yaml", "--listen=:8080"],
        "ports": [{"name": "http", "containerPort": 8080}],
        "env": [
            {"name": "UPSTREAM_URL", "value": f"http://{upstream}:80"},
            {"name": "POD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
            {"name": "LOG_LEVEL", "valueFrom": {"configMapKeyRef": {"name": name, "key": "LOG_LEVEL"}}},
            {"name": "DB_PASSWORD", "valueFrom": {"secretKeyRef": {"name": name, "key": "password"}}},
            *({"name": f"POOL_{n}_SIZE", "value": str(8 * n)} for n in range(1, 9)),
        ],
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"cpu": "1", "memory": "256Mi"}},
        "readinessProbe": {"httpGet": {"path": "/ready", "port": "http"}},
        "livenessProbe": {"httpGet": {"path": "/live", "port": "http"}, "initialDelaySeconds": 10},
        "securityContext": confined,
        "volumeMounts": [{"name": "settings", "mountPath": "/etc/app"}, {"name": "scratch", "mountPath": "/tmp"}],
    }
    exporter = {
        "name": "exporter",
        "image": "registry.example/platform/exporter:2.4.1",
        "ports": [{"name": "metrics", "containerPort": 9102}],
        "resources": {"requests": {"cpu": "10m", "memory": "32Mi"}, "limits": {"memory": "64Mi"}},
        "securityContext": confined,
    }
    volumes = [{"name": "settings", "configMap": {"name": name}}, {"name": "scratch", "emptyDir": {}}]
    annotations = {"prometheus.io/scrape": "true", "prometheus.io/port": "9102", "checksum/config": "9f86d081" * 8}
    return {
        "metadata": {"labels": _object("", "", name, name)["metadata"]["labels"], "annotations": annotations},
        "spec": {"containers": [main, exporter], "volumes": volumes, "securityContext": {"runAsNonRoot": True}},
    }


def _replica_set(deployment: Json, template: Json, revision: int, replicas: int) -> Json:
    app, stamp = deployment["metadata"]["name"], {"pod-template-hash": f"7d9c5b6f4{revision}"}
    stamped = {**template, "metadata": {**template["metadata"], "labels": template["metadata"]["labels"] | stamp}}
    spec = {"replicas": replicas, "selector": {"matchLabels": _selector(app) | stamp}, "template": stamped}
    replica_set = _object("apps/v1", "ReplicaSet", f"{app}-{stamp['pod-template-hash']}", app, deployment, spec=spec)
    replica_set["metadata"]["annotations"] = {"deployment.kubernetes.io/revision": str(revision)}
    return replica_set


def _pod(replica_set: Json, number: int, node: str) -> Json:
    template, name = replica_set["spec"]["template"], f"{replica_set['metadata']['name']}-x2x8{number}"
    pod = _object("v1", "Pod", name, "", replica_set, spec={**template["spec"], "nodeName": node})
    pod["metadata"] |= template["metadata"]
    return pod


def _endpoint_slice(service: Json, pods: list[Json]) -> Json:
    app, ready = service["metadata"]["name"], {"ready": True, "serving": True, "terminating": False}
    endpoints = [
        {"addresses": [f"10.244.0.{10 + n}"], "conditions": ready, "targetRef": _reference(pod)}
        | {"nodeName": pod["spec"]["nodeName"]}
        for n, pod in enumerate(pods)
    ]
    content = {"addressType": "IPv4", "endpoints": endpoints, "ports": [{"name": "http", "port": 8080}]}
    endpoint_slice = _object("discovery.k8s.io/v1", "EndpointSlice", f"{app}-k7w2p", app, service)
    endpoint_slice["metadata"]["labels"]["kubernetes.io/service-name"] = app
    return endpoint_slice | content


def _event(pod: Json, reason: str, message: str) -> Json:
    return {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": f"{pod['metadata']['name']}.{reason.lower()}"},
        "involvedObject": {**_reference(pod), "namespace": pod["metadata"]["namespace"]},
        "source": {"component": "kubelet", "host": pod["spec"]["nodeName"]},
        "type": "Normal",
        "reason": reason,
        "message": message,
        "count": 1,
        **dict.fromkeys(("firstTimestamp", "lastTimestamp"), now()),
    }


def _condition(name: str, holds: bool = True) -> Json:
    return {"type": name, "status": str(holds), "lastTransitionTime": now()}
