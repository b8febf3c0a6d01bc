"""The verdict on what is not a Deployment, a StatefulSet or a DaemonSet."""

import pytest

from pawl.drills.lab import wait_until
from tests.support import apps

pytestmark = pytest.mark.proof

FETCH = "import os, urllib.request; urllib.request.urlopen(os.environ['SITE_URL'], timeout=5)"


@pytest.fixture
def reader(lab, namespace):
    """A site, and a bare pod that is ready only while it can fetch from the site."""
    apps.deploy(lab, namespace, apps.workload(), apps.service())
    probe = {
        "exec": {"command": ["python", "-c", FETCH]},
        "periodSeconds": 2,
        "timeoutSeconds": 15,
        "failureThreshold": 1,
    }
    env = [{"name": "SITE_URL", "value": "http://site"}]
    template = apps.workload("reader", command=["sleep", "3600"], env=env, readinessProbe=probe)["spec"]["template"]
    metadata = {"name": "reader", **template["metadata"]}
    apps.apply(lab, namespace, {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]})
    await_readiness(lab, namespace, "True")


def await_readiness(lab, namespace, status):
    def has_turned():
        [pod] = apps.pods(lab, namespace, "reader")
        started = pod["status"].get("startTime")
        ready = [each for each in pod["status"].get("conditions", []) if each["type"] == "Ready"]
        return ready and ready[0]["status"] == status and ready[0]["lastTransitionTime"] > started

    wait_until(has_turned, f"the pod to have Ready={status}", 120)


@pytest.mark.thorough
def test_a_bare_pod_that_recovers_is_a_gain(lab, pawl, reader):
    apps.set_target_port(lab, pawl.namespace, 7001)
    await_readiness(lab, pawl.namespace, "False")
    wait_until(lambda: "health of pod/reader" in pawl.diagnose().stdout, "the pod to be a symptom", 120)

    act = pawl.act("k8s.service_port_set", "service/site", "target_port=7000")
    assert act.endings == [("recovered", "committed")]
    assert "pod/reader" in act.stderr
