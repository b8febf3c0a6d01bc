"""Which object an alert is about, with the exporters in the same namespace to mislead."""

import pytest

from pawl.evidence.alert_attribution import namespace_in, subject_of
from tests.support.objects import autoscaler, service, view, workload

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
