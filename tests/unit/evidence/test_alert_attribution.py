"""Which object an alert is about, with the exporters in the same namespace to mislead."""

from dataclasses import replace

import pytest

from pawl.evidence.alert_attribution import namespace_in, namespaces_in, subject_of
from tests.support.objects import autoscaler, resource, service, view, workload

SEEN = view(
    workload("index"),
    workload("shelf", kind="StatefulSet"),
    workload("exporter"),
    service("search", (80, 80), app="index"),
    service("exporter", (80, 80)),
    autoscaler("index", 1, 3),
)
EXPORTER = {"pod": "exporter-r1-0", "container": "exporter", "service": "exporter", "job": "exporter"}


@pytest.mark.parametrize(
    ("labels", "subject"),
    [
        ({"deployment": "index", **EXPORTER}, "deployment/index"),
        ({"statefulset": "shelf", **EXPORTER}, "statefulset/shelf"),
        ({"horizontalpodautoscaler": "index", **EXPORTER}, "deployment/index"),
        ({"exported_pod": "index-r1-0", **EXPORTER}, "deployment/index"),
        ({"exported_service": "search", **EXPORTER}, "deployment/index"),
        ({**EXPORTER, "pod": "shelf-1"}, "statefulset/shelf"),
        ({"pod": "index-5d9c7b-x2x4z"}, "deployment/index"),
        ({"service": "search"}, "deployment/index"),
        ({"job_name": "backup", **EXPORTER}, "None"),
        ({"deployment": "deleted", **EXPORTER}, "None"),
        ({"instance": "10.0.0.1:9100"}, "None"),
    ],
)
def test_subjects(labels, subject):
    assert str(subject_of(labels, SEEN)) == subject


def test_the_exported_namespace_is_the_applications():
    assert namespace_in({"namespace": "ingress-nginx", "exported_namespace": "library"}) == "library"


def others():
    cronjob, rollout = resource("CronJob", "backup"), resource("Rollout", "web", apiVersion="argoproj.io/v1alpha1")
    job, replicas = resource("Job", "backup-1", owner=cronjob), resource("ReplicaSet", "web-5d9", owner=rollout)
    replicas["metadata"]["ownerReferences"][0]["apiVersion"] = rollout["apiVersion"]
    backend = {"backend": {"service": {"name": "search"}}}
    return [
        *(cronjob, job, resource("Pod", "backup-1-x", owner=job), resource("Pod", "bare")),
        *(rollout, replicas, resource("Pod", "web-5d9-x", owner=replicas)),
        resource("PersistentVolumeClaim", "books"),
        resource("Ingress", "front", spec={"rules": [{"http": {"paths": [backend]}}]}),
        resource("Certificate", "tls", apiVersion="cert-manager.io/v1"),
        autoscaler("orphan", 1, 3),
    ]


@pytest.mark.parametrize(
    ("labels", "subject"),
    [
        ({"job_name": "backup-1", **EXPORTER}, "job/backup-1"),
        ({"cronjob": "backup", **EXPORTER}, "cronjob/backup"),
        ({"persistentvolumeclaim": "books", **EXPORTER}, "persistentvolumeclaim/books"),
        ({"horizontalpodautoscaler": "orphan", **EXPORTER}, "horizontalpodautoscaler/orphan"),
        ({"ingress": "front", **EXPORTER}, "ingress/front"),
        ({"ingress": "front", "service": "search"}, "deployment/index"),
        ({"ingress": "front", "exported_service": "deleted", **EXPORTER}, "ingress/front"),
        ({"name": "tls", **EXPORTER}, "certificate.cert-manager.io/tls"),
        ({"pod": "backup-1-x"}, "cronjob/backup"),
        ({"pod": "bare"}, "pod/bare"),
        ({"pod": "web-5d9-x"}, "rollout.argoproj.io/web"),
        ({"pod": "web-5d9-gone"}, "rollout.argoproj.io/web"),
        ({"k8s_pod_name": "shelf-r1-0", **EXPORTER}, "statefulset/shelf"),
        ({"k8s.deployment.name": "index", **EXPORTER}, "deployment/index"),
        ({"k8s.job.name": "backup-1"}, "job/backup-1"),
        ({"destination_workload": "index", "destination_namespace": "library", **EXPORTER}, "deployment/index"),
        ({"destination_workload": "unknown", "destination_service_name": "search"}, "deployment/index"),
        ({"destination_workload": "index", "destination_namespace": "other", **EXPORTER}, "deployment/exporter"),
    ],
)
def test_subjects_of_any_kind_and_by_any_convention(labels, subject):
    assert str(subject_of(labels, SEEN.including(others()))) == subject


def test_a_subject_is_the_same_whether_or_not_its_kind_was_read():
    pods = [each for each in others() if each["kind"] in ("Pod", "ReplicaSet")]
    partial = replace(view(pods), listed=frozenset({"Pod", "ReplicaSet"}))
    for labels in ({"pod": "web-5d9-x"}, {"job_name": "backup-1"}, {"persistentvolumeclaim": "books"}):
        here = {"namespace": "library", **labels}
        assert subject_of(here, partial) == subject_of(here, view(others())) is not None
    assert subject_of({"job_name": "backup-1"}, partial) is None


@pytest.mark.parametrize(
    ("labels", "namespaces"),
    [
        ({"k8s_namespace_name": "library", "namespace": "collector"}, ["library"]),
        ({"k8s.namespace.name": "library"}, ["library"]),
        ({"destination_workload_namespace": "library", "namespace": "caller"}, ["library", "caller"]),
        ({"destination_workload_namespace": "unknown", "destination_service_namespace": "library"}, ["library"]),
        ({"dst_namespace": "library", "namespace": "library"}, ["library"]),
        ({"temporal_namespace": "orders", "namespace": ""}, []),
    ],
)
def test_namespaces(labels, namespaces):
    assert namespaces_in(labels) == namespaces
