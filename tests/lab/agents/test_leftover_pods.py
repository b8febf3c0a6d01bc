"""The spec is right, and only a pod from before is left over."""

import pytest

from pawl.drills.lab import wait_until
from tests.support import apps

READS_ONCE = """
import http.server, sys
status = int(open("/conf/status").read())
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(status)
        self.end_headers()
    def log_message(self, *_): pass
http.server.HTTPServer(("", 7000), Handler).serve_forever()
"""
CALLS = """
import os, time, urllib.request
while True:
    try:
        urllib.request.urlopen(os.environ["SITE_URL"], timeout=2)
        print("fetched the page", flush=True)
    except OSError as error:
        print("ERROR GET", os.environ["SITE_URL"], "failed:", error, flush=True)
    time.sleep(0.2)
"""


def actions_of(report):
    return [call["action"] for attempt in report["attempts"] for call in attempt["actions"]]


@pytest.mark.thorough
@pytest.mark.parametrize("slip", [{"image": apps.MISSING_IMAGE}, {"command": ["false"]}])
@pytest.mark.parametrize("has_worked", [True, False])
def test_a_mended_statefulset_loses_the_unready_pod_that_it_waits_for(lab, pawl, slip, has_worked):
    right = apps.workload(kind="StatefulSet")
    if has_worked:
        apps.deploy(lab, pawl.namespace, right)
    apps.apply(lab, pawl.namespace, apps.workload(kind="StatefulSet", **slip))
    apps.await_waiting(lab, pawl.namespace, "ErrImagePull", "ImagePullBackOff", "CrashLoopBackOff")
    apps.apply(lab, pawl.namespace, right)
    report = pawl.run().json
    assert (report["outcome"], actions_of(report)) == ("resolved", ["k8s.evict"])


@pytest.mark.thorough
@pytest.mark.parametrize("kind", ["ConfigMap", "Secret"])
def test_a_ready_pod_that_holds_a_stale_file_is_restarted(lab, pawl, kind):
    def settings(status):
        field = "data" if kind == "ConfigMap" else "stringData"
        return {"apiVersion": "v1", "kind": kind, "metadata": {"name": "conf"}, field: {"status": status}}

    def failed_calls():
        return lab.kubectl("logs", "deployment/caller", "-n", pawl.namespace).count("Error 500")

    source = {"configMap": {"name": "conf"}} if kind == "ConfigMap" else {"secret": {"secretName": "conf"}}
    server = apps.workload(
        command=["python", "-c", READS_ONCE],
        pod={"volumes": [{"name": "conf", **source}]},
        volumeMounts=[{"name": "conf", "mountPath": "/conf"}],
    )
    url = {"name": "SITE_URL", "value": "http://site:80/"}
    caller = apps.workload("caller", command=["python", "-c", CALLS], env=[url], ports=[], readinessProbe=None)
    apps.deploy(lab, pawl.namespace, settings("500"), server, apps.service())
    apps.deploy(lab, pawl.namespace, caller)
    wait_until(lambda: failed_calls() > 200, "the calls to fail for a while")
    apps.apply(lab, pawl.namespace, settings("200"))
    report = pawl.run().json
    assert (report["outcome"], actions_of(report)) == ("resolved", ["k8s.restart"])
