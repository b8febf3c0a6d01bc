"""Limits that a real API server and kubelet give a pod, and that its template does not show."""

import json

import pytest

from pawl.drills.lab import wait_until
from pawl.evidence.cluster_state import read_cluster_state
from pawl.evidence.pod_warnings import missing_key_in, pod_warnings_of
from pawl.evidence.running_spec import allowance_of
from pawl.tools.kube.client import KubeReader
from pawl.tools.kube.connection import load_credentials
from tests.support import apps


@pytest.fixture
def seen(lab, namespace, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(lab.kubeconfig))
    kube = KubeReader(load_credentials(None))

    def seen(name):
        view = read_cluster_state(kube, namespace, ["Deployment", "ReplicaSet", "Pod", "Event"])
        return view, view.find("Deployment", name)

    return seen


def test_a_default_a_pods_own_limit_and_a_resize_are_read_from_the_pod(lab, namespace, seen):
    apps.deploy(lab, namespace, apps.workload("whole", pod={"resources": {"limits": {"memory": "80Mi"}}}))
    defaults = {"type": "Container", "default": {"memory": "96Mi", "cpu": "1"}, "defaultRequest": {"cpu": "10m"}}
    limits = {"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "small"}, "spec": {"limits": [defaults]}}
    apps.deploy(
        lab, namespace, limits, apps.workload(resources={"limits": {"cpu": "500m"}, "requests": {"cpu": "10m"}})
    )

    def limit(name, resource):
        return str(allowance_of(*seen(name), "main", "limits", resource))

    assert limit("whole", "memory") == "80Mi, which is set for the pod as a whole"
    assert limit("site", "memory") == "96Mi, the default of the namespace's LimitRange"
    resized = {"spec": {"containers": [{"name": "main", "resources": {"limits": {"cpu": "250m"}}}]}}
    pod = apps.pods(lab, namespace)[0]["metadata"]["name"]
    lab.kubectl("patch", "pod", pod, "-n", namespace, "--subresource=resize", "-p", json.dumps(resized))
    wait_until(lambda: limit("site", "cpu") != "500m", "the resize")
    assert limit("site", "cpu") == "250m, which was set on the pod itself (its template has 500m)"


def test_the_kubelet_names_the_key_that_a_mounted_secret_lacks(lab, namespace, seen):
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "tls"}, "stringData": {"other": "x"}}
    volume = {"name": "certs", "secret": {"secretName": "tls", "items": [{"key": "ca.crt", "path": "ca.crt"}]}}
    mount = {"name": "certs", "mountPath": "/certs"}
    apps.apply(lab, namespace, secret, apps.workload(pod={"volumes": [volume]}, volumeMounts=[mount]))

    def missing():
        view, site = seen("site")
        found = filter(None, (missing_key_in(view, warning) for warning in pod_warnings_of(view, site)))
        return {(str(holder), key) for holder, key in found}

    wait_until(missing, "the kubelet's event")
    assert missing() == {("secret/tls", "ca.crt")}
