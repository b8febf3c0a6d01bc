"""Checks, against a loopback server that stands in for an application, or for the API server's proxy."""

import json
import socket
import threading
from http.server import ThreadingHTTPServer

import pytest
from kubernetes import client

from pawl.config import Check, parse
from pawl.domain.errors import UsageError
from pawl.evidence.checks import Checks
from pawl.tools.kube.client import KubeReader
from pawl.tools.kube.connection import Credentials
from tests.support.loopback import Handler, serving
from tests.support.objects import NAMESPACE, container, pod_spec, ref, service, view, workload

PROXY = f"/api/v1/namespaces/{NAMESPACE}/services"
PASSED_ON = {"Audit-Id": "1"}
SILENCE, ENDLESS = "silence", "endless"


class Scripted(Handler):
    def do_GET(self):
        if self.path == "/version":
            return self.reply(self.server.version_status)
        self.server.seen.append((self.path, dict(self.headers)))
        if self.server.answer == SILENCE:
            return self.server.over.wait()
        if self.server.answer == ENDLESS:
            self.send_response(200)
            self.end_headers()
            while not self.server.over.is_set():
                self.wfile.write(b"x" * 10_000)
            return None
        return self.reply(*self.server.answer)

    do_HEAD = do_GET  # noqa: N815


@pytest.fixture
def server():
    server = ThreadingHTTPServer(("127.0.0.1", 0), Scripted)
    server.seen, server.answer, server.version_status = [], (200, b"hello"), 200
    server.url, server.over = f"http://127.0.0.1:{server.server_port}", threading.Event()
    server.handle_error = lambda *_: None
    with serving(server):
        yield server
        server.over.set()


def checks_of(server, *declared):
    configuration = client.Configuration(server.url, api_key={"BearerToken": "Bearer cluster-token"}, retries=False)
    listed = [Check(name="site", namespace=NAMESPACE, **each) for each in declared]
    return Checks(KubeReader(Credentials("test", configuration)), listed)


def passed(checks, *objects):
    (result,) = checks.declared(view(*objects))
    return result.passed


def status(code, message, **more):
    return code, json.dumps({"kind": "Status", "apiVersion": "v1", "message": message, **more}).encode(), PASSED_ON


def unreached(reason):
    return status(503, f"error trying to reach service: {reason}")


def probed(path="/ready", port="http", **more):
    probe = {"httpGet": {"path": path, "port": port, "scheme": "HTTP"}}
    return pod_spec(container(ports={8080: "http", 5432: "sql"}, readinessProbe=probe, **more))


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ((200, b"", PASSED_ON), True),
        ((503, b"database is down", PASSED_ON), False),
        ((403, b'{"message": "log in"}', PASSED_ON), False),
        (status(503, 'no endpoints available for service "web"'), False),
        (status(503, 'no service port 80 found for service "web"'), False),
        (status(404, 'services "web" not found', details={"kind": "services"}), False),
        (unreached("dial tcp 10.1.0.4:8080: connect: connection refused"), False),
        (unreached("EOF"), False),
        (unreached("dial tcp 10.1.0.4:8080: i/o timeout"), None),
        (unreached("No agent available"), None),
        (unreached("dial unix /etc/kubernetes/konnectivity.socket: connect: connection refused"), None),
        (status(403, 'services "web:80" is forbidden'), None),
        (status(401, "Unauthorized"), None),
        (status(500, "etcdserver: request timed out"), None),
        ((429, b"Too many requests, please try again later.\n", PASSED_ON), None),
        ((502, b"<h1>Bad Gateway</h1>"), None),
    ],
)
def test_the_proxys_own_trouble_is_missing_data_and_the_applications_is_a_failure(server, answer, expected):
    server.answer = answer
    assert passed(checks_of(server, {"service": "web", "port": 80})) is expected


def test_silence_is_a_failure_only_where_the_proxy_has_reached_the_pods_and_the_api_server_is_well(server):
    checks, seen = checks_of(server, {"service": "web", "port": 80, "timeout": 0.5}), []
    for server.answer, server.version_status in [(SILENCE, 200), ((200,), 200), (SILENCE, 200), (SILENCE, 503)]:
        seen.append(passed(checks))
    assert seen == [None, True, False, None]


def test_a_service_without_a_selector_cannot_be_checked_through_the_proxy(server):
    server.answer, external = status(503, 'no endpoints available for service "web"'), service("web", (80, 80))
    del external["spec"]["selector"]
    assert passed(checks_of(server, {"service": "web", "port": 80}), external) is None


@pytest.mark.parametrize(
    ("settings", "answer", "expected"),
    [
        ({}, (500,), False),
        ({"status": 401}, (401,), True),
        ({"status": [200, 204]}, (302,), False),
        ({"contains": "héllo"}, (200, "oh héllo".encode()), True),
        ({"contains": "hello"}, (200, b"maintenance"), False),
        ({"method": "HEAD"}, (200,), True),
        ({"timeout": 0.3}, SILENCE, False),
        ({}, ENDLESS, True),
    ],
)
def test_a_url_is_judged_by_its_status_and_text(server, settings, answer, expected):
    server.answer = answer
    assert passed(checks_of(server, {"url": server.url, **settings})) is expected


def test_a_url_that_refuses_the_connection_fails(server):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert passed(checks_of(server, {"url": f"http://127.0.0.1:{closed.getsockname()[1]}"})) is False


def test_a_url_gets_no_credentials_and_its_redirect_is_not_followed(server, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login ada password hunter2")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    server.answer = (302, b"", {"Location": "/elsewhere"})
    (result,) = checks_of(server, {"url": f"{server.url}/a?key=hunter2", "service": "web"}).declared(view())
    ((path, headers),) = server.seen
    assert path == "/a?key=hunter2"
    assert "Authorization" not in headers
    assert (result.passed, result.subject) == (True, ref("Service", "web"))
    assert result.detail == f"GET {server.url}/a answered 302"


@pytest.mark.parametrize(
    ("pods", "ports", "asked"),
    [
        (probed(), [(5432, "sql"), (80, 8080)], ["web:80/proxy/ready"]),
        (probed("ready?full=1", 8080), [(80, "http")], ["web:80/proxy/ready?full=1"]),
        (probed(), [(80, 9999)], ["web:80/proxy/ready"]),
        (probed(), [(5432, 5432)], []),
        (probed("/../../../secrets/x"), [(80, 8080)], []),
        (probed("/%2e%2e/x"), [(80, 8080)], []),
        (pod_spec(), [(80, 8080)], []),
    ],
)
def test_an_inferred_check_asks_for_the_readiness_path_on_a_port_that_is_meant_for_it(server, pods, ports, asked):
    results = checks_of(server).inferred(view(workload("web", pods), service("web", *ports)), [ref("Service", "web")])
    assert [path for path, _ in server.seen] == [f"{PROXY}/{each}" for each in asked]
    assert [(each.key, each.declared) for each in results] == [("readiness of service/web", False)] * len(asked)


def test_an_inferred_check_goes_on_when_its_port_is_pointed_elsewhere(server):
    checks = checks_of(server)
    for target in (8080, 5432):
        assert checks.inferred(view(workload("web", probed()), service("web", (80, target))), [ref("Service", "web")])


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ((404, b"", PASSED_ON), True),
        (unreached("EOF"), True),
        (unreached('net/http: HTTP/1.x transport connection broken: malformed HTTP status code "unknown"'), True),
        (unreached("dial tcp 10.1.0.4:7000: connect: connection refused"), False),
        (status(503, 'no endpoints available for service "web"'), False),
        (unreached("dial tcp 10.1.0.4:7000: i/o timeout"), None),
    ],
)
def test_a_port_in_doubt_passes_if_a_pod_accepts_the_connection(server, answer, expected):
    server.answer, web = answer, ref("Service", "web")
    results = checks_of(server).inferred(view(workload("web"), service("web", (80, 7000))), [web], connect=[web])
    assert [(each.key, each.passed) for each in results] == [("connection to service/web port 80", expected)]


def test_pods_with_different_probes_give_missing_data(server):
    rolling = view(workload("web", probed("/old"), probed("/new"), old_pods=1), service("web", (80, 8080)))
    assert [result.passed for result in checks_of(server).inferred(rolling, [ref("Service", "web")])] == [None]


def test_a_forbidden_inferred_check_is_not_sent_again_at_once(server):
    server.answer, checks = status(403, "forbidden"), checks_of(server)
    seen = view(workload("web", probed()), service("web", (80, 8080)))
    details = {checks.inferred(seen, [ref("Service", "web")])[0].detail for _ in range(3)}
    assert details == {f"not allowed to get services/proxy named web:80 in {NAMESPACE}"}
    assert len(server.seen) == 1


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ("service: web", "give either url, or service and port"),
        ("url: 'http://a.test', path: /x", "path does not go with url"),
        ("service: web, port: 80, path: /../x", "hold no `..`"),
        ("service: web, port: 70000", "from 1 to 65535"),
        ("service: web, port: 80, method: POST", "'GET' or 'HEAD'"),
        ("service: web, port: 80, headers: {A: b}", "headers goes only with url"),
        ("url: 'http://a.test', method: HEAD, contains: x", "has no body"),
    ],
)
def test_a_check_that_cannot_work_is_refused(settings, said):
    with pytest.raises(UsageError, match=said):
        parse(f"checks: [{{name: a, namespace: b, {settings}}}]", "pawl.yaml")
