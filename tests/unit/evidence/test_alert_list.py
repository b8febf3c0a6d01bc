"""Alerts of a real Prometheus, read directly and through a gateway that stands in for servers with fewer routes.

Grafana is a stand-in too, which answers in the shape of its Prometheus-compatible API.
"""

import json
import time
from contextlib import contextmanager
from dataclasses import replace
from http.server import ThreadingHTTPServer
from urllib.parse import unquote_plus

import pytest
import requests

from pawl.agents.detection import missing_data_notes
from pawl.config import Config, PrometheusConfig, Slo
from pawl.domain.errors import TelemetryError
from pawl.drills.lab import wait_until
from pawl.evidence.evidence import Evidence
from pawl.evidence.metrics import Telemetry
from pawl.service.doctor.telemetry import check_prometheus
from pawl.tools.prometheus import Prometheus
from tests.support.cases import causes_in
from tests.support.loopback import Handler, serving
from tests.support.metering import OwnPrometheus
from tests.support.objects import NAMESPACE, resource, view, workload

SERIES = """
kube_job_failed{namespace="library",job_name="backup",pod="kube-state-metrics-0"} 1
queue_depth{k8s_namespace_name="library",k8s_deployment_name="index",namespace="collector"} 500
mesh_resets{destination_workload_namespace="library",destination_workload="desk",namespace="gateway"} 1
node_memory_pressure{namespace="monitoring",instance="10.0.0.1:9100"} 1
node_memory_pressure{namespace="monitoring",instance="10.0.0.2:9100"} 1
container_throttled{namespace="other",pod="theirs-0",node="one"} 1
"""
RULES = [
    {
        "alert": "KubeJobFailed",
        "expr": "kube_job_failed > 0",
        "labels": {"severity": "warning"},
        "annotations": {"summary": "Job failed to complete."},
    },
    {"alert": "Backlog", "expr": "queue_depth > 100"},
    {"alert": "Resets", "expr": "mesh_resets == 1"},
    {"alert": "NodeMemory", "expr": "node_memory_pressure > 0", "labels": {"severity": "warning"}},
    {"alert": "Throttled", "expr": "container_throttled > 0"},
    {"alert": "Later", "expr": "queue_depth > 1", "for": "1h"},
    {"alert": "Watchdog", "expr": "vector(1)", "labels": {"namespace": NAMESPACE}},
]
FIRING = {
    "alert KubeJobFailed on job/backup": "is firing: Job failed to complete.",
    "alert Backlog on deployment/index": "is firing, at 500 against a limit of 100",
    "alert Resets on deployment/desk": "is firing",
}
SLO = Slo(name="depth", namespace=NAMESPACE, query="max(queue_depth)", max=1000)


class Exporter(Handler):
    def do_GET(self):
        self.reply(200, SERIES.encode())


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    with serving(ThreadingHTTPServer(("127.0.0.1", 0), Exporter)) as exporter:
        server = OwnPrometheus(tmp_path_factory.mktemp("prometheus"), "", exporter)
        server.start(rules=RULES, honor_labels=True)
        try:
            server.await_series("count(ALERTS) == 8")
            yield server.url
        finally:
            server.stop()


class Gateway(Handler):
    """Gives its own answer to a request that holds one of the words in `answers`, and passes on any other."""

    def do_GET(self):
        asked = unquote_plus(self.path)
        own = next((answer for words, answer in self.server.answers.items() if words in asked), None)
        if isinstance(own, int):
            self.reply(own, b"refused")
        elif own is not None:
            self.reply(200, json.dumps({"status": "success", "data": own}).encode())
        else:
            real = requests.get(self.server.behind + self.path, timeout=60)
            self.reply(real.status_code, real.content)


@contextmanager
def gateway(behind, answers):
    with serving(ThreadingHTTPServer(("127.0.0.1", 0), Gateway)) as server:
        server.behind, server.answers = behind, answers
        yield f"http://127.0.0.1:{server.server_port}"


def telemetry_at(url, **more):
    settings = PrometheusConfig(url=url, **more)
    return Telemetry(Prometheus(settings, None), [SLO], settings)


def library(ready="True", containers_ready="True"):
    index = workload("index")
    index[-1]["spec"]["nodeName"], index[-1]["status"]["hostIP"] = "one", "10.0.0.1"
    index[-1]["status"]["conditions"] = [
        {"type": "Ready", "status": ready},
        {"type": "ContainersReady", "status": containers_ready},
    ]
    return replace(view(index, workload("desk"), resource("Job", "backup")), taken_at=time.time())


def read(telemetry, seen=None, tracked=()):
    """On a busy machine a scrape can be late, and every reading is then blank until the next."""
    found = []

    def is_fresh():
        found.append(telemetry.read(seen or library(), tracked, confirm=True))
        return found[-1].readings["SLO depth"].value

    wait_until(is_fresh, "a fresh reading")
    return found[-1]


def symptoms_in(metrics):
    return {key: r.summary.removeprefix(f"{key} ") for key, r in metrics.readings.items() if r.violated}


def test_each_alert_names_its_object_in_a_sentence_whatever_labels_hold_its_namespace(prometheus):
    assert symptoms_in(read(telemetry_at(prometheus))) == FIRING


@pytest.mark.parametrize(
    ("ready", "containers_ready", "note"),
    [
        ("True", "True", "the namespace's pods on that node all serve"),
        ("False", "False", "it is only a warning, and the node still runs its pods"),
        ("False", "True", None),
    ],
)
def test_an_alert_about_a_pods_node_is_a_symptom_or_a_note(prometheus, ready, containers_ready, note):
    metrics, key = read(telemetry_at(prometheus), library(ready, containers_ready)), "alert NodeMemory on node/one"
    assert symptoms_in(metrics).keys() - FIRING.keys() == (set() if note else {key})
    assert metrics.notes == ([f"{key} is firing, and is no symptom: {note}"] if note else [])


def test_without_the_list_of_alerts_they_are_taken_from_the_rules(prometheus):
    with gateway(prometheus, {"/api/v1/alerts": 404}) as url:
        assert symptoms_in(read(telemetry_at(url))) == FIRING


@pytest.mark.parametrize("status", [400, 403, 404, 501])
def test_without_either_route_slos_are_read_and_alerts_come_from_their_series(prometheus, status):
    with gateway(prometheus, {"/api/v1/alerts": status, "/api/v1/rules": status}) as url:
        metrics = read(telemetry_at(url))
    assert (metrics.readings["SLO depth"].value, symptoms_in(metrics).keys()) == (500, FIRING.keys())
    assert "does not serve /api/v1/alerts" in metrics.notes[0]


def test_two_empty_lists_do_not_hide_recorded_alerts(prometheus):
    with gateway(prometheus, {"/api/v1/alerts": {"alerts": []}, "/api/v1/rules": {"groups": []}}) as url:
        assert symptoms_in(read(telemetry_at(url))).keys() == FIRING.keys()


@pytest.mark.parametrize(("before", "after"), [({}, 404), ({"/api/v1/alerts": 404}, 503)])
def test_a_route_that_fails_is_an_outage_and_not_the_end_of_its_alerts(prometheus, before, after):
    with gateway(prometheus, answers := dict(before)) as url:
        read(telemetry := telemetry_at(url))
        answers["/api/v1/alerts"] = after
        with pytest.raises(TelemetryError):
            telemetry.read(library())


@pytest.mark.parametrize("query", ["queue_depth default 0 > 100", 'queue_depth{a="" or b=""} > 100'])
def test_a_rule_that_pawl_or_the_server_cannot_parse_is_taken_from_the_list(prometheus, query):
    groups = requests.get(f"{prometheus}/api/v1/rules", timeout=60).json()["data"]
    groups["groups"][0]["rules"][1]["query"] = query
    with gateway(prometheus, {"/api/v1/rules": groups, "/query?query=ALERTS": {"result": []}}) as url:
        assert symptoms_in(read(telemetry_at(url))) == FIRING | {"alert Backlog on deployment/index": "is firing"}


def test_a_rule_that_the_server_fails_to_evaluate_costs_no_other_signal(prometheus):
    with gateway(prometheus, {"query=mesh_resets == 1": 422}) as url:
        metrics = read(telemetry_at(url))
    assert symptoms_in(metrics) == FIRING
    assert metrics.notes[0].startswith("alert Resets is taken from the list of alerts")


GRAFANA, SLOW = "/api/prometheus/grafana", "alert Slow desk on deployment/desk"


def grafana_says(state):
    labels = {"alertname": "Slow desk", "grafana_folder": "Library", "namespace": NAMESPACE, "app": "desk"}
    return {f"{GRAFANA}/api/v1/alerts": {"alerts": [{"labels": labels, "annotations": {}, "state": state}]}}


@pytest.mark.parametrize(
    ("state", "is_confirmed", "still_counts"),
    [("Alerting", True, True), ("Pending", False, True), ("Alerting (NoData)", False, True), ("Normal", False, False)],
)
def test_grafana_confirms_its_own_alert_which_ends_only_once_it_is_normal(
    prometheus, state, is_confirmed, still_counts
):
    with gateway("", answers := grafana_says("Alerting")) as url:
        telemetry = telemetry_at(prometheus, rulers=[{"url": url + GRAFANA}])
        tracked = [read(telemetry).readings[SLOW]]
        answers |= grafana_says(state)
        found = [SLOW in symptoms_in(read(telemetry, tracked=each)) for each in ([], tracked)]
    assert found == [is_confirmed, still_counts]


def test_a_ruler_that_does_not_answer_is_missing_data_and_costs_nothing_else(prometheus):
    with gateway("", answers := grafana_says("Alerting")) as url:
        telemetry = telemetry_at(prometheus, rulers=[{"url": url + GRAFANA}])
        tracked = [read(telemetry).readings[SLOW]]
        answers[f"{GRAFANA}/api/v1/alerts"] = 401
        metrics = read(telemetry, tracked=tracked)
        assert telemetry.active_signals().everywhere
    assert (symptoms_in(metrics), metrics.readings[SLOW].value) == (FIRING, None)
    assert missing_data_notes(Evidence(library(), metrics))[0].startswith(f"the list of alerts at {url}")


def test_the_doctor_warns_of_missing_rules_and_fails_a_ruler_that_refuses(prometheus):
    with gateway(prometheus, {"/api/v1/rules": 404, "/locked": 401, **grafana_says("Normal")}) as url:
        settings = PrometheusConfig(url=url, rulers=[{"url": url + GRAFANA}, {"url": f"{url}/locked"}])
        checks = {check.name: check.status for check in check_prometheus(Config(prometheus=settings), None)}
    asked = ["prometheus rules", f"ruler {url}{GRAFANA}", f"ruler {url}/locked"]
    assert [checks[name] for name in asked] == ["warning", "ok", "failed"]


def test_symptoms_about_objects_that_were_not_read_can_be_diagnosed(prometheus):
    whole = library(ready="False")
    seen = replace(whole, objects={r: o for r, o in whole.objects.items() if r.kind != "Job"}, forbidden={"Job"})
    evidence = Evidence(seen, read(telemetry_at(prometheus), seen))
    assert {"job/backup", "node/one"} <= {str(symptom.subject) for symptom in evidence.metric_symptoms}
    assert causes_in(evidence)
