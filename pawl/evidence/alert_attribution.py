"""Ties an alert or a series to the workload that it is about, and decides whether a firing alert is a symptom.

Labels often name the exporter as well as the workload. A pending alert does not count, and neither does a warning
about objects that Pawl sees to be healthy.
"""

from pawl.domain.objects import WORKLOAD_KINDS, Json, Ref, controller_of, dig, epoch_seconds, name_of
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.promql import Expression
from pawl.evidence.signal_queries import SignalQuery
from pawl.evidence.workloads import status_of

NAMESPACE_LABELS = ("exported_namespace", "namespace", "kubernetes_namespace")
POD_LABELS = ("pod", "kubernetes_pod_name")
NAME_LABELS = ("workload", "service", "app", "app_kubernetes_io_name", "job", "container")
OTHER_KINDS = ("job_name", "cronjob", "persistentvolumeclaim", "poddisruptionbudget", "resourcequota")


def namespace_in(labels: dict[str, str]) -> str | None:
    return next((labels[label] for label in NAMESPACE_LABELS if labels.get(label)), None)


def names_in(labels: dict[str, str]) -> set[str]:
    """Every name that the object behind these labels could have."""
    pods = [labels[label] for label in (*POD_LABELS, "exported_pod") if label in labels]
    return {*labels.values(), *(pod.rsplit("-", suffixes)[0] for pod in pods for suffixes in (1, 2))}


def subject_of(labels: dict[str, str], view: ClusterState) -> Ref | None:
    """The workload, or else the Service, that an alert or series with these labels is about."""
    found = _object_for(labels, view)
    return Ref.of(found) if found else None


def _object_for(labels: dict[str, str], view: ClusterState) -> Json | None:
    """Finds the object.

    A label that only an exporter sets decides alone: `pod` and `service` then name the exporter.
    """
    for kind in WORKLOAD_KINDS:
        if kind.lower() in labels:
            return view.find(kind, labels[kind.lower()])
    if name := labels.get("horizontalpodautoscaler"):
        target = dig(view.find("HorizontalPodAutoscaler", name), "spec", "scaleTargetRef")
        return view.find(target["kind"], target["name"]) if target else _named(name, view)
    if "exported_pod" in labels:
        return _owner_of_pod(labels["exported_pod"], view)
    if "exported_service" in labels:
        return _named(labels["exported_service"], view)
    if any(label in labels for label in OTHER_KINDS):
        return None
    candidates = [
        *(_owner_of_pod(labels[label], view) for label in POD_LABELS if label in labels),
        *(_named(labels[label], view) for label in NAME_LABELS if label in labels),
    ]
    return next(filter(None, candidates), None)


def _owner_of_pod(name: str, view: ClusterState) -> Json | None:
    if pod := view.find("Pod", name):
        return view.workload_of(pod)
    # Series outlive their pod, whose name is its workload's plus one or two suffixes.
    stems = [name.rsplit("-", suffixes)[0] for suffixes in (1, 2)]
    return next((workload for stem in stems for workload in view.workloads if name_of(workload) == stem), None)


def _named(name: str, view: ClusterState) -> Json | None:
    if workload := next(filter(None, (view.find(kind, name) for kind in WORKLOAD_KINDS)), None):
        return workload
    service = view.find("Service", name)
    behind = view.workloads_behind(service) if service else []
    return behind[0] if len(behind) == 1 else service


JOB_MEMORY = 3600
"""Seconds for which a failed Job counts as a symptom. Its alert fires until someone deletes it."""


def is_firing(alert: Json) -> bool:
    return bool(alert.get("state", "firing") == "firing")


def is_from(alert: Json, signal: SignalQuery) -> bool:
    """Whether this rule produced the alert. Rules may share a name and differ only in their labels."""
    return bool(alert["labels"]["alertname"] == signal.alert_name and signal.added.items() <= alert["labels"].items())


def series_labels(alert: Json, signal: SignalQuery) -> dict[str, str]:
    """The alert's labels, without those that the rule fills in from a template."""
    return {name: value for name, value in alert["labels"].items() if name not in signal.templated}


def why_no_symptom(alert: Json, signal: SignalQuery, view: ClusterState) -> str | None:
    """Why a firing alert is not a symptom, or None if it is one.

    This only dismisses warnings based on kube-state-metrics. They repeat what Pawl reads for itself, and some are about
    headroom or the past.
    """
    labels = series_labels(alert, signal)
    names = Expression(signal.query).metric_names
    if labels.get("severity") != "warning" or not names or not all(name.startswith("kube_") for name in names):
        return None
    if job := labels.get("job_name"):
        return _why_job_is_over(job, alert, view)
    subject = subject_of(labels, view)
    if subject is None or subject.kind not in WORKLOAD_KINDS:
        return None
    status = status_of(view, view.objects[subject])
    return None if status.problems or status.serving < status.wanted else f"all the pods of {subject} serve"


def _why_job_is_over(job: str, alert: Json, view: ClusterState) -> str | None:
    """Why a Job's failure no longer matters, or None if it does.

    It goes by the Job's pods, since Pawl may lack the right to list Jobs. A CronJob names each Job after itself and the
    scheduled time.
    """
    pods = [(owner["name"], pod) for pod in view.all("Pod") if (owner := controller_of(pod)) and owner["kind"] == "Job"]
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
