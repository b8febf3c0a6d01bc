"""Ties an alert or a series to the object that it is about, and decides whether a firing alert is a symptom.

Labels often name the exporter as well as the object. A pending alert does not count, and neither does a warning about
objects that Pawl sees to be healthy.
"""

import re
from collections.abc import Mapping

from pawl.domain.alerts import DESTINATION_NAMESPACE_LABELS, OWN_NAMESPACE_LABELS
from pawl.domain.objects import WORKLOAD_KINDS, Json, Ref, controller_of, dig, epoch_seconds, group_kind_of
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.memo import once_for_the_view
from pawl.evidence.pods import condition_of, is_leaving, is_serving, runs_to_completion
from pawl.evidence.promql import Expression
from pawl.evidence.signal_queries import SignalQuery
from pawl.evidence.workloads import status_of

Labels = Mapping[str, str]

POD_LABELS = ("pod", "kubernetes_pod_name")
NAME_LABELS = ("workload", "service", "service_name", "app", "app_kubernetes_io_name", "job", "container")
DESTINATION_LABELS = ("destination_workload", "destination_service_name", "dst_deployment", "dst_service")
NODE_LABELS = ("node", "k8s_node_name", "kubernetes_node", "nodename", "kubernetes_io_hostname", "instance")
KINDS_BY_LABEL = {
    "deployment": "Deployment",
    "statefulset": "StatefulSet",
    "daemonset": "DaemonSet",
    "horizontalpodautoscaler": "HorizontalPodAutoscaler",
    "persistentvolumeclaim": "PersistentVolumeClaim",
    "job_name": "Job",
    "exported_pod": "Pod",
    "exported_service": "Service",
    "cronjob": "CronJob",
    "replicaset": "ReplicaSet",
    "replicationcontroller": "ReplicationController",
    "ingress": "Ingress",
    "poddisruptionbudget": "PodDisruptionBudget",
    "resourcequota": "ResourceQuota",
}
"""The labels by which an exporter names another object, in order of precedence."""
_FROM_OPENTELEMETRY = {
    **{f"k8s_{kind.lower()}_name": label for label, kind in KINDS_BY_LABEL.items()},
    "k8s_hpa_name": "horizontalpodautoscaler",
}


def _plain(labels: Labels) -> dict[str, str]:
    """The labels under their usual names, without those that say nothing. Istio's word for that is `unknown`."""
    undotted = {
        name.replace(".", "_"): value
        for name, value in labels.items()
        if value and not (value == "unknown" and name.startswith(("destination_", "source_")))
    }
    return {_FROM_OPENTELEMETRY[name]: undotted[name] for name in undotted.keys() & _FROM_OPENTELEMETRY} | undotted


def _first(labels: Labels, names: tuple[str, ...]) -> str | None:
    return next((labels[name] for name in names if name in labels), None)


def namespaces_in(labels: Labels) -> list[str]:
    """The namespaces that an alert or series is about. A mesh's request is its destination's and its caller's."""
    plain = _plain(labels)
    own = _first(plain, (*OWN_NAMESPACE_LABELS, "source_workload_namespace"))
    return list(dict.fromkeys(filter(None, [_first(plain, DESTINATION_NAMESPACE_LABELS), own])))


def namespace_in(labels: Labels) -> str | None:
    return next(iter(namespaces_in(labels)), None)


def could_be_in(labels: Labels, namespace: str) -> bool:
    """Whether the labels name this namespace, or none."""
    return namespace in (namespaces_in(labels) or [namespace])


def names_in(labels: Labels) -> set[str]:
    """Every name that the object behind these labels could have."""
    plain = _plain(labels)
    pods = [plain[label] for label in (*POD_LABELS, "exported_pod") if label in plain]
    return {*labels.values(), *(pod.rsplit("-", suffixes)[0] for pod in pods for suffixes in (1, 2))}


def subject_of(labels: Labels, view: ClusterState) -> Ref | None:
    """The object of the namespace that an alert or series is about. A pod or a Service stands for its workload."""
    plain = _plain(labels)
    if _first(plain, DESTINATION_NAMESPACE_LABELS) in (None, view.namespace):
        called = (_named(plain[label], view) for label in DESTINATION_LABELS if label in plain)
        if destination := next(filter(None, called), None):
            return destination
    return source_of(labels, view)


def source_of(labels: Labels, view: ClusterState) -> Ref | None:
    """The same, leaving aside where a request went.

    A label that only an exporter sets decides alone: `pod` and `service` then name the exporter.
    """
    plain = _plain(labels)
    if label := next((label for label in KINDS_BY_LABEL if label in plain), None):
        return _exported(label, plain, view)
    candidates = [
        _custom_resource_in(plain, view),
        *(_owner_of_pod(plain[label], view) for label in POD_LABELS if label in plain),
        *(_named(plain[label], view) for label in ("source_workload", *NAME_LABELS) if label in plain),
    ]
    return next(filter(None, candidates), None)


def _exported(label: str, labels: Labels, view: ClusterState) -> Ref | None:
    def existing(kind: str, name: str) -> Ref | None:
        """A kind that was not read is taken on trust, so that every reading of the cluster gives one subject."""
        ref = Ref.to(kind, view.namespace, name)
        return ref if ref in view.objects or (view.namespace in namespaces_in(labels) and not view.lacks(ref)) else None

    name = labels[label]
    if label == "exported_pod":
        return _owner_of_pod(name, view)
    if label == "exported_service":
        return _named(name, view) or (existing("Ingress", labels["ingress"]) if "ingress" in labels else None)
    kind = KINDS_BY_LABEL[label]
    found, behind = view.find(kind, name), None
    if kind == "HorizontalPodAutoscaler":
        target = dig(found, "spec", "scaleTargetRef")
        behind = existing(group_kind_of(target), target["name"]) if target else _named(name, view)
    elif kind == "Ingress" and labels.get("service") in _backends_of(found):
        behind = _named(labels["service"], view)
    elif kind == "ReplicaSet" and found:
        behind = _owner_of(found, view)
    return behind or existing(kind, name)


def _backends_of(ingress: Json | None) -> list[str]:
    paths = [p for rule in dig(ingress, "spec", "rules", default=[]) for p in dig(rule, "http", "paths", default=[])]
    backends = [dig(ingress, "spec", "defaultBackend"), *(path.get("backend") for path in paths)]
    return [name for backend in backends if (name := dig(backend, "service", "name"))]


def _custom_resource_in(labels: Labels, view: ClusterState) -> Ref | None:
    """The one custom resource that the label `name` can mean, which is how operators label their resources' series."""
    wanted = _first(labels, ("customresource_kind", "kind"))
    kinds = [kind for kind in view.kinds if "." in kind and wanted in (None, kind.partition(".")[0])]
    found = [obj for kind in kinds if "name" in labels and (obj := view.find(kind, labels["name"]))]
    return Ref.of(found[0]) if len(found) == 1 else None


def _owner_of_pod(name: str, view: ClusterState) -> Ref | None:
    if pod := view.find("Pod", name):
        return _owner_of(pod, view)
    # Series outlive their pod, whose name is its owner's plus one or two suffixes.
    stems = [name.rsplit("-", suffixes)[0] for suffixes in (1, 2)]
    kinds = (*WORKLOAD_KINDS, "ReplicaSet", "Job", "CronJob")
    return next((_owner_of(found, view) for stem in stems for kind in kinds if (found := view.find(kind, stem))), None)


def _owner_of(obj: Json, view: ClusterState) -> Ref:
    """The nearest workload, or else the top owner, even if that was not read."""
    if workload := view.workload_of(obj):
        return Ref.of(workload)
    top = view.top_owner(obj)
    above = controller_of(top)
    is_unread = above and above["kind"] != "Node" and not view.was_read(group_kind_of(above))
    return Ref.to(group_kind_of(above), view.namespace, above["name"]) if above and is_unread else Ref.of(top)


def _named(name: str, view: ClusterState) -> Ref | None:
    if workload := next(filter(None, (view.find(kind, name) for kind in WORKLOAD_KINDS)), None):
        return Ref.of(workload)
    service = view.find("Service", name)
    behind = view.workloads_behind(service) if service else []
    return Ref.of(behind[0] if len(behind) == 1 else service) if service else None


def node_in(labels: Labels, view: ClusterState) -> Ref | None:
    """The node that the labels name, by name or address, if a pod of the namespace is on it."""
    plain = _plain(labels)
    named = re.sub(r":\d+$", "", _first(plain, NODE_LABELS) or "").strip("[]")
    pods = _pods_by_node(view).get(named)
    return Ref(kind="Node", name=pods[0]["spec"]["nodeName"]) if pods else None


@once_for_the_view
def _pods_by_node(view: ClusterState) -> dict[str, list[Json]]:
    """The live pods on each node, under its name and under its address."""
    index: dict[str, list[Json]] = {}
    for pod in view.all("Pod"):
        if (node := dig(pod, "spec", "nodeName")) and not is_leaving(pod):
            for key in {node, dig(pod, "status", "hostIP", default=node)}:
                index.setdefault(key, []).append(pod)
    return index


JOB_MEMORY = 3600
"""Seconds for which a failed Job counts as a symptom. Its alert fires until someone deletes it."""


def is_from(alert: Json, signal: SignalQuery) -> bool:
    """Whether this rule produced the alert. Rules may share a name and differ only in their labels."""
    return bool(alert["labels"]["alertname"] == signal.alert_name and signal.added.items() <= alert["labels"].items())


def series_labels(alert: Json, signal: SignalQuery) -> dict[str, str]:
    """The alert's labels, without those that the rule fills in from a template."""
    return {name: value for name, value in alert["labels"].items() if name not in signal.templated}


def why_no_symptom(alert: Json, signal: SignalQuery, view: ClusterState, subject: Ref | None) -> str | None:
    """Why a firing alert is not a symptom, or None if it is one.

    This dismisses alerts about a node that does the namespace's pods no harm, and warnings based on kube-state-metrics.
    Those repeat what Pawl reads for itself, and some are about headroom or the past.
    """
    labels = series_labels(alert, signal)
    is_a_warning = labels.get("severity") == "warning"
    if subject and subject.kind == "Node":
        return _why_node_is_harmless(subject, is_a_warning, view)
    if not (is_a_warning and _reads_kubernetes_state(signal)):
        return None
    if job := labels.get("job_name"):
        return _why_job_is_over(job, alert, view)
    if subject not in view.objects or subject is None:
        return None
    status = status_of(view, view.objects[subject])
    is_well = (status.wanted or subject.kind in WORKLOAD_KINDS) and not status.problems
    return f"all the pods of {subject} serve" if is_well and status.serving >= status.wanted else None


def _reads_kubernetes_state(signal: SignalQuery) -> bool:
    """Without its rule, the names of the stock alerts tell. Those about claims and certificates read other metrics."""
    if signal.is_listed:
        return bool(re.match(r"Kube(Pod|Container|Deployment|StatefulSet|DaemonSet|Job|Hpa)", signal.alert_name))
    names = Expression(signal.query).metric_names
    return bool(names) and all(name.startswith("kube_") for name in names)


def _why_node_is_harmless(node: Ref, is_a_warning: bool, view: ClusterState) -> str | None:
    """Nodes have warnings for weeks on end. One counts only if a pod is down although its own containers are not."""
    pods = (pod for pod in _pods_by_node(view)[node.name] if not runs_to_completion(pod))
    down = [pod for pod in pods if not is_serving(pod, view.taken_at)]
    if not down:
        return "the namespace's pods on that node all serve"
    are_to_blame = all(condition_of(pod, "ContainersReady").get("status") == "False" for pod in down)
    return "it is only a warning, and the node still runs its pods" if is_a_warning and are_to_blame else None


@once_for_the_view
def _pods_of_jobs(view: ClusterState) -> list[tuple[str, Json]]:
    return [(owner["name"], pod) for pod in view.all("Pod") if (owner := controller_of(pod)) and owner["kind"] == "Job"]


def _why_job_is_over(job: str, alert: Json, view: ClusterState) -> str | None:
    """Why a Job's failure no longer matters, or None if it does.

    It goes by the Job's pods, since Pawl may lack the right to list Jobs. A CronJob names each Job after itself and the
    scheduled time.
    """
    pods = _pods_of_jobs(view)
    own = [pod for name, pod in pods if name == job]
    if any(dig(pod, "status", "phase") not in ("Succeeded", "Failed") for pod in own):
        return None
    cronjob, _, scheduled = job.rpartition("-")
    for name, pod in pods:
        later = scheduled.isdigit() and name.rpartition("-")[0] == cronjob and name > job
        if later and dig(pod, "status", "phase") == "Succeeded":
            return f"job/{name} has succeeded since"
    conditions = dig(view.find("Job", job), "status", "conditions", default=[])
    failed_at = [each.get("lastTransitionTime") for each in conditions if each["type"] == "Failed"]
    times = failed_at or [pod["metadata"]["creationTimestamp"] for pod in own] or [alert.get("activeAt")]
    is_old = all(at and view.taken_at - epoch_seconds(at) > JOB_MEMORY for at in times)
    return f"job/{job} last ran over an hour ago" if is_old else None
