"""Which object a series or an alert is about. Its labels often name the exporter as well as the patient."""

from pawl.domain.objects import WORKLOAD_KINDS, Json, Ref, dig, name_of
from pawl.sensing.view import View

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


def subject_of(labels: dict[str, str], view: View) -> Ref | None:
    """The workload, or else the Service, that an alert or series with these labels is about."""
    found = _object_for(labels, view)
    return Ref.of(found) if found else None


def _object_for(labels: dict[str, str], view: View) -> Json | None:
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


def _owner_of_pod(name: str, view: View) -> Json | None:
    if pod := view.find("Pod", name):
        return view.workload_of(pod)
    # Series outlive their pod, whose name is its workload's plus one or two suffixes.
    stems = [name.rsplit("-", suffixes)[0] for suffixes in (1, 2)]
    return next((workload for stem in stems for workload in view.workloads if name_of(workload) == stem), None)


def _named(name: str, view: View) -> Json | None:
    if workload := next(filter(None, (view.find(kind, name) for kind in WORKLOAD_KINDS)), None):
        return workload
    service = view.find("Service", name)
    behind = view.workloads_behind(service) if service else []
    return behind[0] if len(behind) == 1 else service
