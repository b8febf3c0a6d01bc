"""Checks through a real API server's proxy."""

import pytest

from pawl.config import Check
from pawl.domain.objects import Ref
from pawl.drills.lab import wait_until
from pawl.evidence.checks import Checks
from pawl.evidence.cluster_state import read_cluster_state
from pawl.tools.kube.client import KubeReader
from pawl.tools.kube.connection import load_credentials
from tests.support import apps
from tests.support.accounts import kubeconfig_for, new_account

SERVER = """
import time
from http.server import *
class Site(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/hang":
            time.sleep(60)
        if self.path != "/drop":
            self.send_response(int(self.path[1:]))
            self.end_headers()
            self.wfile.write(b"signed" if "Authorization" in self.headers else b"anonymous")
    do_HEAD = do_GET
ThreadingHTTPServer(("", 7000), Site).serve_forever()
"""
GREETER = """
import itertools, socket
server = socket.create_server(("", 7000))
for words in itertools.cycle([b"", b"-ERR unknown command\\r\\n", b"\\x00\\x01"]):
    with server.accept()[0] as caller:
        caller.send(words)
"""


@pytest.fixture
def reader(monkeypatch):
    def reader(kubeconfig):
        monkeypatch.setenv("KUBECONFIG", str(kubeconfig))
        return KubeReader(load_credentials(None))

    return reader


def test_a_program_that_speaks_no_http_is_told_from_a_closed_port(lab, namespace, reader):
    wrong_port = apps.service(target=7001, metadata={"name": "wrong-port"})
    apps.deploy(lab, namespace, apps.workload(command=["python", "-c", GREETER]), apps.service(), wrong_port)
    kube = reader(lab.kubeconfig)
    checks, view = Checks(kube, []), read_cluster_state(kube, namespace)
    services = [Ref.of(service) for service in view.all("Service")]

    def outcome():
        return [result.passed for result in checks.inferred(view, services, connect=services)]

    wait_until(lambda: outcome()[0], "the Service to have endpoints")
    assert [outcome() for _ in range(30)] == [[True, False]] * 30


def test_the_applications_failures_are_told_from_the_proxys_refusal(lab, namespace, reader, tmp_path):
    probe = {"httpGet": {"path": "/200", "port": "web"}, "periodSeconds": 1, "timeoutSeconds": 5}
    wrong_port = apps.service(target=7001, metadata={"name": "wrong-port"})
    site = apps.workload(command=["python", "-c", SERVER], readinessProbe=probe)
    apps.deploy(lab, namespace, site, apps.service(), wrong_port, apps.service("empty"))
    kube = reader(lab.kubeconfig)
    view = read_cluster_state(kube, namespace)

    def check(service="site", port=80, path="/200", **more):
        return Check(name="a", namespace=namespace, service=service, port=port, path=path, **more)

    def outcome(checks):
        return [(result.passed, result.detail.partition(" port ")[2]) for result in checks.declared(view)]

    hanging = Checks(kube, [check(), check(path="/hang", timeout=2)])
    wait_until(
        lambda: outcome(hanging) == [(True, "80 answered 200"), (False, "80 failed: no answer within 2 s")], "it"
    )
    failing = [
        (check(path="/503"), "answered 503"),
        (check(path="/403", method="HEAD"), "answered 403"),
        (check(path="/drop"), "EOF"),
        (check("wrong-port"), "connection refused"),
        (check("empty"), "no endpoints available"),
        (check("empty", method="HEAD"), "no endpoints available"),
        (check("missing"), "not found"),
        (check(port=81), "no service port 81"),
    ]
    for (passed, detail), (_, said) in zip(outcome(Checks(kube, [c for c, _ in failing])), failing, strict=True):
        assert (passed, said in detail) == (False, True), detail
    services = [Ref.of(service) for service in view.all("Service")]
    inferred = {result.subject.name: result.passed for result in Checks(kube, []).inferred(view, services)}
    assert inferred == {"site": True, "wrong-port": False}

    limited = reader(kubeconfig_for(lab, tmp_path / "limited", {"token": new_account(lab, namespace, "asker")}))
    role = ["--verb=get", "--resource=services/proxy", "--resource-name=site:80", "--resource-name=empty"]
    lab.kubectl("create", "role", "asker", *role, "-n", namespace)
    lab.kubectl(
        "create", "rolebinding", "asker", "--role=asker", f"--serviceaccount={namespace}:asker", "-n", namespace
    )
    named = Checks(limited, [check(contains="anonymous"), check(method="HEAD"), check("empty")])
    wait_until(lambda: [passed for passed, _ in outcome(named)] == [True, True, None], "the Role to take effect")
