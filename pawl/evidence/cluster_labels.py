"""Detects a Prometheus that holds several clusters, and finds the label value that marks this cluster's series."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from pawl.config import PrometheusConfig
from pawl.domain.errors import suppress_status
from pawl.domain.objects import labels_of, name_of
from pawl.evidence.promql import label_name
from pawl.tools.kube.client import KubeReader
from pawl.tools.prometheus import Prometheus

USUAL_LABELS = ("cluster", "cluster_name", "cluster_id", "k8s_cluster", "k8s_cluster_name", "kubernetes_cluster")
OF_KUBERNETES = 'kube_node_info or kubernetes_build_info or up{job=~".*(apiserver|kubelet|kube-state-metrics).*"}'
MOST_NAMESPACES, MOST_PODS = 10, 30


@dataclass(frozen=True)
class ClusterLabel:
    """A label that may tell clusters apart, with the values that it has."""

    label: str
    values: list[str]
    certain: bool
    """Kubernetes's own series differ by this label. On other series it may name clusters of a database."""
    ours: str | None
    """The value on the series of this cluster's pods."""


def cluster_labels_in(
    settings: PrometheusConfig, kube: KubeReader | None, namespaces: Sequence[str]
) -> list[ClusterLabel]:
    """The cluster labels in use: configured ones that any series has, and common ones that have several values."""
    prometheus = Prometheus(settings.model_copy(update={"labels": {}}), kube)
    labels = list(dict.fromkeys([*settings.labels, *USUAL_LABELS]))

    def values_on(series: str) -> dict[str, list[str]]:
        rows = prometheus.query(f"count by ({','.join(map(label_name, labels))}) ({series})")
        return {label: sorted({row.labels[label] for row in rows if label in row.labels}) for label in labels}

    own = values_on(OF_KUBERNETES)
    certain = any(own.values())
    everywhere = values_on("up")
    values = {
        label: own[label] or ([] if certain and label not in settings.labels else everywhere[label]) for label in labels
    }
    telling = [label for label in labels if len(values[label]) > (0 if label in settings.labels else 1)]
    pods = json.dumps("|".join(_generated_pod_names(kube, namespaces)) if kube and telling else "")
    ours = values_on(f"kube_pod_info{{pod=~{pods}}} or up{{pod=~{pods}}}") if pods != '""' else {}
    return [ClusterLabel(label, values[label], certain, _only(ours.get(label, []))) for label in telling]


def _generated_pod_names(kube: KubeReader, namespaces: Sequence[str]) -> list[str]:
    """Names of Deployments' pods. Random suffixes make them unique to this cluster, unlike a StatefulSet's."""
    names: list[str] = []
    for namespace in namespaces[:MOST_NAMESPACES]:
        with suppress_status(403):
            pods = next(kube.pages("Pod", namespace))
            names += [name_of(pod) for pod in pods if "pod-template-hash" in labels_of(pod)][:MOST_PODS]
    return names[: 2 * MOST_PODS]


def _only(values: list[str]) -> str | None:
    return values[0] if len(values) == 1 else None
