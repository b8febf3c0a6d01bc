"""Which object a series or an alert is about. Its labels often name the exporter as well as the patient."""

from pawl.domain.objects import WORKLOAD_KINDS, Json, Ref, name_of
from pawl.sensing.view import View

NAMESPACE_LABELS = ("exported_namespace", "namespace", "kubernetes_namespace")
POD_LABELS = ("exported_pod", "pod", "kubernetes_pod_name")
NAME_LABELS = ("workload", "exported_service", "service", "app", "app_kubernetes_io_name", "job", "container")


def namespace_in(labels: dict[str, str]) -> str | None:
    return next((labels[label] for label in NAMESPACE_LABELS if labels.get(label)), None)


def subject_of(labels: dict[str, str], view: View) -> Ref | None:
    candidates = [
        *(view.find(kind, labels.get(kind.lower(), "")) for kind in WORKLOAD_KINDS),
        *(_owner_of_pod(labels[label], view) for label in POD_LABELS if label in labels),
        *(_named(labels[label], view) for label in NAME_LABELS if label in labels),
    ]
    return next((Ref.of(obj) for obj in candidates if obj), None)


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
