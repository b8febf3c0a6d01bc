"""A caller that cannot reach its server, and is not ready until it can."""

import pytest

from pawl.drills.lab import wait_until
from tests.support import apps

CALLER = """
import http.server, sys, time, urllib.request
while True:
    try:
        {call}
        break
    except OSError as error:
        print("cannot reach", sys.argv[2], error, flush=True)
        time.sleep(1)
http.server.test(http.server.SimpleHTTPRequestHandler, port=7000)
"""


def deploy_caller(lab, pawl, call, address):
    namespace = pawl.namespace
    apps.deploy(lab, namespace, apps.workload(), apps.service())
    command = ["python", "-c", CALLER.format(call=call)]
    spec = {"progressDeadlineSeconds": 1}
    apps.apply(lab, namespace, apps.workload("desk", spec=spec, command=command, args=["--site", address]))
    wait_until(lambda: any("logged" in str(c["evidence"]) for c in pawl.diagnose().json["causes"]), "a complaint")


@pytest.mark.thorough
def test_a_mistyped_address_among_the_arguments_is_mended_with_no_record(lab, pawl):
    deploy_caller(lab, pawl, "urllib.request.urlopen(sys.argv[2], timeout=3)", "http://siet:80/")
    assert pawl.run().endings == [("recovered", "committed")]
    [main] = lab.get("deployment", "desk", pawl.namespace)["spec"]["template"]["spec"]["containers"]
    assert main["args"] == ["--site", "http://site:80/"]


@pytest.mark.thorough
def test_a_policy_that_bars_the_call_is_named_and_nothing_is_written(lab, pawl):
    spec = {"podSelector": {"matchLabels": {"role": "site"}}, "ingress": [{"ports": [{"port": 80}]}]}
    guard = {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "guard"}, "spec": spec}
    apps.apply(lab, pawl.namespace, guard)
    # The lab enforces no policy, so the timeout is an injected failure.
    deploy_caller(lab, pawl, "raise TimeoutError('timed out')", "http://site:80/")
    report = pawl.run().json
    assert (report["outcome"], report["causes"][0]["kind"]) == ("escalated", "NetworkPolicy")
    assert not apps.writes_by_pawl(lab, pawl.namespace)
