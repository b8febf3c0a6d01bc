"""Reading a whole cluster, from a stand-in for its API server that serves built objects on loopback."""

import json
from http.server import ThreadingHTTPServer
from urllib.parse import urlparse

import pytest

from pawl.evidence import neighbours, survey
from pawl.evidence.cluster_state import HEALTH_KINDS
from pawl.service.diagnosis import diagnose
from pawl.service.external_agents.evidence import diagnosis
from pawl.service.options import Options
from pawl.service.selection import Targets
from pawl.tools.kube.resources import RESOURCES
from tests.support import objects
from tests.support.kinds import condition, route
from tests.support.loopback import Handler, serving
from tests.support.objects import container, pod_spec, resource, service, workload
from tests.support.proxy import write_kubeconfig

SECRETS = {
    "resource": "secrets",
    "singularResource": "secret",
    "scope": "Namespaced",
    "verbs": ["get", "list", "watch"],
}
WIDGETS = {**SECRETS, "resource": "widgets", "responseKind": {"kind": "Widget"}}
ROUTES = {**SECRETS, "resource": "httproutes", "responseKind": {"kind": "HTTPRoute"}}
NODE_METRICS = {
    "singularResource": "",
    "resource": "nodes",
    "scope": "Cluster",
    "verbs": ["get", "list"],
    "responseKind": {"kind": "NodeMetrics"},
}
DISCOVERY = {
    "api": [
        {"metadata": {}, "versions": [{"version": "v1", "resources": [SECRETS | {"responseKind": {"kind": "Secret"}}]}]}
    ],
    "apis": [
        {"metadata": {"name": "example.com"}, "versions": [{"version": "v1", "resources": [WIDGETS]}]},
        {"metadata": {"name": "gateway.networking.k8s.io"}, "versions": [{"version": "v1", "resources": [ROUTES]}]},
        {"metadata": {"name": "metrics.k8s.io"}, "versions": [{"version": "v1beta1", "resources": [NODE_METRICS]}]},
        {"metadata": {"name": "dead.example.com"}, "versions": [{"version": "v1", "freshness": "Stale"}]},
    ],
}
CRASHING = {"main": "CrashLoopBackOff"}


class ApiServer(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.objects, self.paths, self.closed, self.log = [], [], set(), ""

    def add(self, namespace, *items):
        text = json.dumps(list(objects.view(*items).objects.values()))
        self.objects += json.loads(text.replace(objects.NAMESPACE, namespace).replace("uid-", f"uid-{namespace}-"))
        self.objects.append(resource("Namespace", namespace))

    def answer(self, path):
        root, *parts = path.strip("/").split("/")
        if not parts:
            return 200, {"items": DISCOVERY[root]}
        if parts[0] == "metrics.k8s.io":
            return 200, {"kind": "NodeMetrics", "metadata": {"name": parts[-1]}, "usage": {"cpu": "3920000000n"}}
        parts = parts[1 if root == "api" else 2 :]
        namespace, plural, *name = parts[1:] if len(parts) > 2 else ["", *parts]
        if {namespace, plural} & self.closed or name[1:] == ["log"]:
            return 403 if {namespace, plural, *name[1:]} & self.closed else 200, {}
        found = [
            obj
            for obj in self.objects
            if RESOURCES.get(obj["kind"], ("", f"{obj['kind'].lower()}s"))[1] == plural
            and namespace in ("", obj["metadata"].get("namespace"))
            and name in ([], [obj["metadata"]["name"]])
        ]
        if name:
            return (200, found[0]) if found else (404, {})
        return 200, {"metadata": {}, "items": found}


class _Handler(Handler):
    def do_GET(self):
        self.server.paths.append(path := urlparse(self.path).path)
        status, body = self.server.answer(path)
        self.reply(status, (self.server.log if path.endswith("/log") else json.dumps(body)).encode())


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PAWL_CONFIG", raising=False)
    monkeypatch.setattr("pawl.evidence.cluster_state.time.time", lambda: objects.NOW)
    with serving(ApiServer()) as server:
        address = {"server": f"http://127.0.0.1:{server.server_port}"}
        monkeypatch.setenv("KUBECONFIG", write_kubeconfig(tmp_path / "kubeconfig", address, {}))
        yield server


def report_on(namespace):
    return diagnose(Options(None, None), Targets([namespace] if namespace else []))


def calling(name, url, **more):
    return workload(name, pod_spec(container(env={"BACKEND_URL": url})), **more)


def named(report):
    return [(cause.namespace, cause.name) for cause in report.causes]


def test_a_dead_aggregated_api_costs_only_itself_and_no_secret_is_asked_for(cluster):
    cluster.add("shop", workload("cart"))
    for report in (report_on("shop"), report_on(None)):
        assert (report.outcome, report.coverage.objects["Pod"]) == ("healthy", 2)
        assert "could not be listed (its API server does not answer): dead.example.com" in map(
            str, report.coverage.gaps
        )
    assert [path for path in cluster.paths if "secrets" in path] == []


@pytest.mark.parametrize("kind", HEALTH_KINDS)
def test_without_a_core_kind_a_sound_namespace_is_unknown_and_shows_no_symptom(cluster, kind):
    cart = workload("cart")
    for obj in cart[2:]:
        obj["metadata"]["labels"]["pod-template-hash"] = "r1"
    cluster.add("shop", cart, service("cart", (80, 80)), workload("store", kind="StatefulSet"))
    cluster.closed.add(RESOURCES[kind][1])
    for report in (report_on("shop"), report_on(None)):
        assert (report.outcome, report.symptoms) == ("unknown", [])
        assert kind in report.coverage.why_unknown
        assert report.reason.startswith("not allowed to list")


def test_without_statefulsets_the_rest_is_still_diagnosed(cluster):
    cluster.add("shop", workload("cart", failing=CRASHING), workload("store", kind="StatefulSet"))
    cluster.closed.add("statefulsets")
    assert named(report_on("shop")) == [("shop", "cart")]


FAILED = {
    "type": "Ready",
    "status": "False",
    "reason": "Failed",
    "lastTransitionTime": objects.stamp(objects.NOW - 1800),
}
BACKEND = {"defaultBackend": {"service": {"name": "gone", "port": {"number": 80}}}}


@pytest.mark.parametrize(
    "fault",
    [
        resource("Widget", "blue", apiVersion="example.com/v1", status={"conditions": [FAILED]}),
        resource("Ingress", "front", spec=BACKEND),
        resource("PersistentVolumeClaim", "data", spec={"storageClassName": "gone"}, status={"phase": "Pending"}),
        resource("Job", "load", spec={}, status={"conditions": [FAILED | {"type": "Failed", "status": "True"}]}),
    ],
    ids=["custom resource", "Ingress", "claim", "Job"],
)
def test_all_namespaces_together_miss_nothing_that_one_alone_shows(cluster, monkeypatch, fault):
    monkeypatch.setattr(survey, "LOG_BUDGET", 0)
    cluster.add("big", workload("cart", replicas=9))
    cluster.add("small", fault)
    alone, together = report_on("small"), report_on(None)
    assert (alone.outcome, together.outcome) == ("unhealthy", "unhealthy")
    assert [symptom.key for symptom in together.symptoms] == [symptom.key for symptom in alone.symptoms]


def test_the_namespaces_whose_logs_cannot_be_afforded_are_named(cluster, monkeypatch):
    monkeypatch.setattr(survey, "LOG_BUDGET", 2)
    cluster.add("old", workload("cart"))
    cluster.add("new", workload("cart", changed=objects.LATELY))
    report = report_on(None)
    assert {path.split("/")[4] for path in cluster.paths if path.endswith("/log")} == {"new"}
    assert [gap.what for gap in report.coverage.gaps if "logs" in gap.why] == [["old"]]


def test_among_many_namespaces_logs_that_cannot_be_read_are_placed(cluster):
    cluster.add("front", workload("cart"))
    cluster.add("back", workload("cart"))
    cluster.closed.add("log")
    report = report_on(None)
    assert [gap.what for gap in report.coverage.gaps if "logs" in gap.why] == [
        [f"deployment/cart in the namespace {name}" for name in ("back", "front")]
    ]
    assert any(note.startswith("front") for note in report.notes if "could not read the logs" in note)


def test_an_agent_is_told_what_was_and_was_not_examined(cluster):
    cluster.add("shop", workload("cart"))
    cluster.closed.add("statefulsets")
    result = diagnosis(Options(None, None), "shop")
    assert result.examined.startswith("Examined 4 objects in shop")
    assert "not allowed to list: StatefulSet" in result.not_examined


def test_a_route_is_found_by_discovery_and_its_missing_back_end_is_named(cluster):
    cluster.add("shop", workload("cart"), service("cart", (80, 80)), route("front", {"name": "basket"}))
    for report in (report_on("shop"), report_on(None)):
        assert named(report) == [("shop", "front")]
        assert "service/basket, which does not exist" in report.causes[0].summary


def test_a_nodes_usage_is_read_from_the_metrics_api_and_named_in_the_cause(cluster):
    cart = workload("cart", pod_spec(nodeName="a"))
    cart[2]["status"]["conditions"] = [condition("Ready", False)]
    slow = objects.event(cart[2], "Unhealthy", "Readiness probe failed: context deadline exceeded")
    node = resource("Node", "a", spec={}, status={"allocatable": {"cpu": "4"}})
    cluster.add("shop", cart, slow | {"type": "Warning", "lastTimestamp": objects.stamp(objects.NOW - 5)}, node)
    assert "98% of its cpu is in use" in report_on("shop").causes[0].summary


def test_a_failure_is_followed_through_a_namespace_that_looks_well(cluster):
    cluster.add("front", calling("web", "http://api.middle:80", failing=CRASHING))
    cluster.add("middle", calling("api", "http://db.back.svc:80"), service("api", (80, 80)))
    cluster.add("back", workload("db", failing=CRASHING), service("db", (80, 80)), workload("other", failing=CRASHING))
    report = report_on("front")
    assert report.coverage.namespaces == ["front", "middle", "back"]
    assert ("back", "db") in named(report)
    assert ("back", "other") not in named(report)
    assert [cause.repairs for cause in report.causes if cause.namespace == "back"] == [[]]
    assert named(report_on(None)).count(("back", "db")) == 1


def test_a_failing_dependency_does_not_hide_a_fault_that_kubernetes_states(cluster):
    bad = pod_spec(container(image="images.test/app:typo", env={"BACKEND_URL": "http://db.back.svc:80"}))
    cluster.add("front", workload("web", pod_spec(), bad, failing={"main": "ImagePullBackOff"}, old_pods=2))
    cluster.add("back", workload("db", failing=CRASHING), service("db", (80, 80)))
    likeliest = report_on("front").causes[0]
    assert (likeliest.name, bool(likeliest.repairs)) == ("web", True)


def test_an_address_in_another_namespace_that_names_no_service_is_noticed(cluster):
    cluster.add("front", calling("web", "http://gone.back.svc:80"))
    for report in (report_on("front"), report_on(None)):
        assert any("service/gone" in note for note in report.notes)


def test_a_healthy_caller_stays_healthy_and_notes_what_fails_in_the_other_namespace(cluster):
    cluster.add("front", calling("web", "http://db.back.svc:80"))
    cluster.add("back", workload("db", failing=CRASHING), service("db", (80, 80)))
    report = report_on("front")
    assert (report.outcome, report.coverage.namespaces) == ("healthy", ["front"])
    [note] = [note for note in report.notes if "pawl diagnose -n back" in note]
    assert "deployment/web depends on the namespace back, where deployment/db has 0 of 2 pods ready" in note


@pytest.mark.parametrize(("host", "culprit"), [("db", ("back", "db")), ("dbb", ("front", "web"))])
def test_a_service_that_another_namespace_has_lost_is_told_from_a_mistyped_address(cluster, host, culprit):
    web = calling("web", f"http://{host}.back:80", failing=CRASHING)
    web[2]["status"]["containerStatuses"][0]["lastState"] = {"terminated": {"finishedAt": objects.stamp(objects.NOW)}}
    servers = workload("db", pod_spec(container(ports={80: None})))
    cluster.add("front", web)
    cluster.add("back", servers, [service("db", (80, 80))] * (host != "db"))
    cluster.log = f"{objects.stamp(objects.NOW - 5)} error: lookup {host}.back: no such host\n"
    assert named(report_on("front"))[0] == culprit


@pytest.mark.parametrize("why", ["not allowed to read", "too many namespaces"])
def test_a_dependency_that_is_not_read_is_named(cluster, monkeypatch, why):
    cluster.add("front", calling("web", "http://db.back.svc:80", failing=CRASHING))
    cluster.add("back", workload("db"), service("db", (80, 80)))
    if why == "not allowed to read":
        cluster.closed.add("back")
    else:
        monkeypatch.setattr(neighbours, "MAX_NEIGHBOURS", 0)
    report = report_on("front")
    assert named(report) == [("front", "web")]
    assert [gap.what for gap in report.coverage.gaps if why in gap.why] == [["service/db in the namespace back"]]


def test_a_namespace_that_is_examined_alone_says_that_its_callers_were_not(cluster):
    cluster.add("back", workload("db"), service("db", (80, 80)))
    assert "Calls from other namespaces were not examined" in report_on("back").coverage.summary
