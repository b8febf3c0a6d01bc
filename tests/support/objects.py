"""Kubernetes objects as the API server returns them, and the evidence that they make up."""

import json
from copy import deepcopy
from dataclasses import replace
from datetime import UTC, datetime

from pawl.actions.action import ActionContext
from pawl.actions.registry import action_for
from pawl.config import Timing
from pawl.domain.objects import Ref
from pawl.domain.plans import ActionCall, DryRun, Plan
from pawl.domain.signals import Reading, SignalKind
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.evidence import Evidence
from pawl.evidence.history import LAST_APPLIED, History
from pawl.evidence.logs import LogPattern, Logs
from pawl.evidence.metrics import Metrics

NAMESPACE = "library"
NOW = 1_800_000_000.0
LONG_AGO, LATELY, ONSET = NOW - 30 * 86_400, NOW - 150, NOW - 90
CLUSTER_WIDE = ("Namespace", "Node", "PersistentVolume", "ValidatingWebhookConfiguration")
IMAGE = "images.test/app:1"


def ref(kind, name):
    return Ref(kind=kind, namespace="" if kind in CLUSTER_WIDE else NAMESPACE, name=name)


def stamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def resource(kind, name, metadata=None, owner=None, created=LONG_AGO, **content):
    identity = {"name": name, "uid": f"uid-{kind}-{name}", "resourceVersion": "1", "creationTimestamp": stamp(created)}
    if namespace := ref(kind, name).namespace:
        identity["namespace"] = namespace
    if owner:
        parent = {key: owner["metadata"][key] for key in ("name", "uid")}
        identity["ownerReferences"] = [{"kind": owner["kind"], **parent, "controller": True}]
    return deepcopy({"apiVersion": "v1", "kind": kind, "metadata": identity | (metadata or {}), **content})


def container(name="main", image=IMAGE, ports=None, env=None, **more):
    """`ports` maps numbers to names, or to None."""
    declared = [
        {"containerPort": number, "protocol": "TCP", **({"name": label} if label else {})}
        for number, label in (ports or {}).items()
    ]
    variables = [{"name": key, "value": value} for key, value in (env or {}).items()]
    lists = {key: items for key, items in (("ports", declared), ("env", variables)) if items}
    return {"name": name, "image": image, "resources": {}, **lists, **more}


def pod_spec(*containers, **more):
    return {"containers": list(containers or [container()]), "dnsPolicy": "ClusterFirst", **more}


def workload(name, *history, kind="Deployment", replicas=2, failing=None, old_pods=0, changed=LONG_AGO, **spec):
    """The workload, then its revisions and pods.

    `history` holds pod specs, oldest first. `failing` maps the newest pods' containers to why they wait, and
    `old_pods` is how many pods of the revision before still serve.
    """
    templates = [{"metadata": {"labels": {"app": name}}, "spec": each} for each in history or [pod_spec()]]
    newest, count = len(templates), replicas if not old_pods else 1
    status = {"observedGeneration": newest, "updatedReplicas": count, "updateRevision": f"{name}-r{newest}"}
    spec = {"selector": {"matchLabels": {"app": name}}, "template": templates[-1], **spec}
    metadata = {"generation": newest}
    if kind == "DaemonSet":
        status = {"observedGeneration": newest, "updatedNumberScheduled": count, "desiredNumberScheduled": replicas}
        metadata["annotations"] = {"deprecated.daemonset.template.generation": str(newest)}
    else:
        spec["replicas"] = replicas
    if kind == "Deployment":
        spec.setdefault("strategy", {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": "25%"}})
    top = resource(kind, name, metadata, spec=spec, status=status)
    objects, ordinals = [top], iter(range(100))
    for number, template in enumerate(templates, start=1):
        created = changed if number == newest else LONG_AGO
        objects.append(revision := _revision(top, number, template, created))
        for _ in range({newest: count, newest - 1: old_pods}.get(number, 0)):
            owner = revision if kind == "Deployment" else top
            waiting = failing if number == newest else None
            objects.append(_pod(owner, next(ordinals), name, number, template["spec"], waiting or {}, created))
    return objects


def service(name, *ports, app=None, address="10.96.0.9"):
    """Each port is (number, target) or (number, target, name)."""
    listed = [{"protocol": "TCP", **dict(zip(("port", "targetPort", "name"), port, strict=False))} for port in ports]
    spec = {"selector": {"app": app or name}, "ports": listed, "clusterIP": address, "clusterIPs": [address]}
    return resource("Service", name, spec=spec)


def configmap(name, data, **more):
    created = resource("ConfigMap", name, **({"data": data} if data else {}), **more)
    return written(created, "kubectl-create", LONG_AGO, *(("data", key) for key in data))


def autoscaler(name, low, high, kind="Deployment"):
    spec = {"scaleTargetRef": {"kind": kind, "name": name}, "minReplicas": low, "maxReplicas": high}
    return resource("HorizontalPodAutoscaler", name, spec=spec)


def event(about, reason, message):
    involved = {"uid": about["metadata"]["uid"]}
    return resource("Event", reason.lower(), involvedObject=involved, reason=reason, message=message)


def written(obj, manager, at, *paths):
    """Records that `manager` wrote these fields, which takes them from their earlier owners."""
    entries, fields = obj["metadata"].setdefault("managedFields", []), {}
    for path in paths:
        *parents, leaf = (part if part.startswith("k:") else f"f:{part}" for part in path)
        for entry in entries:
            _descend(entry["fieldsV1"], parents).pop(leaf, None)
        parent = _descend(fields, parents)
        parent |= {".": {}, leaf: {}}
    entries.append({"manager": manager, "operation": "Update", "time": stamp(at), "fieldsV1": fields})
    return obj


def applied(obj, manifest):
    """Records `manifest` as what `kubectl apply` last sent."""
    content = {key: manifest[key] for key in ("spec", "data") if key in manifest}
    obj["metadata"].setdefault("annotations", {})[LAST_APPLIED] = json.dumps(content)
    return obj


def slo(value, key="SLO loans-errors", **more):
    return Reading(**{"key": key, "kind": SignalKind.SLO, "value": value, "instant": value, "limit": 0.01} | more)


def view(*objects):
    """Each argument is an object or a list of them."""
    flat = [obj for item in objects for obj in (item if isinstance(item, list) else [item])]
    return ClusterState(NAMESPACE, {Ref.of(obj): obj for obj in flat}, NOW)


def evidence(*objects, errors=None, readings=(), logs=None, known_good=None):
    """`errors` is an SLO's value, None without Prometheus. `logs` maps workloads' names to a failure they log."""
    seen = view(*objects)
    readings = [*readings, *([] if errors is None else [slo(errors)])]
    log_patterns = [
        LogPattern(Ref.of(each), logs[each["metadata"]["name"]], 40)
        for each in seen.workloads
        if each["metadata"]["name"] in (logs or {})
    ]
    history = History.of(replace(view(*known_good), taken_at=NOW - 3000)) if known_good else History()
    return Evidence(
        seen,
        Metrics({reading.key: reading for reading in readings}),
        onset=ONSET if any(reading.violated for reading in readings) else None,
        logs=Logs(log_patterns),
        history=history,
    )


def step(found, action, target, /, **params):
    return action_for(ActionCall(action=action, target=target, params=params)).step(
        ActionContext(found, Timing()), target
    )


def preview(*steps, causes=()):
    plan = Plan(calls=[each.call for each in steps], summary="a change", causes=list(causes))
    return DryRun(plan=plan, steps=list(steps))


def _descend(node, keys):
    for key in keys:
        node = node.setdefault(key, {".": {}})
    return node


def _revision(top, number, template, created):
    name, template = f"{top['metadata']['name']}-r{number}", deepcopy(template)
    if top["kind"] == "Deployment":
        template["metadata"]["labels"]["pod-template-hash"] = f"r{number}"
        metadata = {"annotations": {"deployment.kubernetes.io/revision": str(number)}}
        return resource("ReplicaSet", name, metadata, top, created, spec={"template": template})
    data = {"spec": {"template": {**template, "$patch": "replace"}}}
    metadata = {"labels": {"controller-revision-hash": f"r{number}"}} if top["kind"] == "DaemonSet" else {}
    return resource("ControllerRevision", name, metadata, top, created, revision=number, data=data)


def _pod(owner, ordinal, app, number, spec, waiting, created):
    def statuses(group):
        return [
            {"name": name, "state": {"waiting": {"reason": waiting[name]}} if name in waiting else {"running": {}}}
            for name in (each["name"] for each in spec.get(group) or [])
        ]

    labels = {
        "ReplicaSet": {"pod-template-hash": f"r{number}"},
        "StatefulSet": {"controller-revision-hash": f"{app}-r{number}"},
        "DaemonSet": {"controller-revision-hash": f"r{number}", "pod-template-generation": str(number)},
    }[owner["kind"]]
    status = {
        "phase": "Pending" if waiting else "Running",
        "conditions": [{"type": "Ready", "status": str(not waiting)}],
        "containerStatuses": statuses("containers"),
        "initContainerStatuses": statuses("initContainers"),
    }
    name = f"{owner['metadata']['name']}-{ordinal}"
    return resource("Pod", name, {"labels": {"app": app, **labels}}, owner, created, spec=spec, status=status)
