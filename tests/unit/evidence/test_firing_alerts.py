"""Which of a real Prometheus's alerts are symptoms."""

from http.server import ThreadingHTTPServer

import pytest

from pawl.config import EndpointConfig, PrometheusConfig
from pawl.evidence.alert_attribution import subject_of, why_no_symptom
from pawl.evidence.metrics import Telemetry
from pawl.evidence.scrapes import ScrapeIntervals
from pawl.evidence.signal_queries import RuleCatalog
from pawl.tools.prometheus import Prometheus
from tests.support.loopback import Handler, serving
from tests.support.metering import OwnPrometheus, await_reading
from tests.support.objects import NAMESPACE, NOW, autoscaler, resource, stamp, view, workload


class Queues(Handler):
    def do_GET(self):
        self.reply(
            200,
            b'queue_depth{app="index",cluster="ours"} 500\nqueue_depth{app="desk",cluster="theirs"} 500\n'
            b'queue_growth{app="desk"} 1\n',
        )


def test_a_pending_alert_and_another_clusters_are_no_symptoms(tmp_path):
    with serving(ThreadingHTTPServer(("127.0.0.1", 0), Queues)) as exporter:
        server = OwnPrometheus(tmp_path, NAMESPACE, exporter)
        telemetry = Telemetry(
            Prometheus(EndpointConfig(url=server.url), None),
            [],
            PrometheusConfig(url=server.url, labels={"cluster": "ours"}),
        )

        def symptoms():
            readings = telemetry.read(view(workload("index"), workload("desk"))).readings
            return [(key, reading.interval) for key, reading in readings.items() if reading.violated]

        server.start()
        try:
            server.await_series("count(ALERTS) == 3")
            await_reading(symptoms, [("alert QueueBacklog on deployment/index", 2)])
        finally:
            server.stop()


def is_symptom(query, labels, *objects, severity="warning"):
    rule = {"type": "alerting", "name": "A", "query": query, "labels": {"severity": severity}}
    [signal] = RuleCatalog([{"rules": [rule]}], lambda _: ScrapeIntervals(30, 30)).alerts({"A"})
    alert = {"labels": {"alertname": "A", "severity": severity, **labels}, "activeAt": stamp(NOW - 60)}
    seen = view(*objects)
    return why_no_symptom(alert, signal, seen, subject_of(labels, seen)) is None


@pytest.mark.parametrize(
    ("failing", "severity", "symptom"),
    [(None, "warning", False), ({"main": "CrashLoopBackOff"}, "warning", True), (None, "critical", True)],
)
def test_an_autoscaler_at_its_maximum_is_no_symptom_while_its_pods_serve(failing, severity, symptom):
    query = "kube_horizontalpodautoscaler_status_current_replicas == kube_horizontalpodautoscaler_spec_max_replicas"
    objects = workload("index", failing=failing), autoscaler("index", 1, 2)
    assert is_symptom(query, {"horizontalpodautoscaler": "index"}, *objects, severity=severity) == symptom


def test_an_applications_own_warning_is_a_symptom_though_its_pods_serve():
    assert is_symptom("queue_depth > 100", {"app": "index"}, workload("index"))


def job_pod(job, phase, ago):
    return resource("Pod", f"{job}-x", owner=resource("Job", job), created=NOW - ago, status={"phase": phase})


@pytest.mark.parametrize(
    ("pods", "symptom"),
    [
        ([job_pod("backup-100", "Failed", 900)], True),
        ([job_pod("backup-100", "Failed", 86_400)], False),
        ([job_pod("backup-100", "Failed", 900), job_pod("backup-105", "Succeeded", 600)], False),
        ([job_pod("backup-100", "Failed", 900), job_pod("backup-095", "Succeeded", 1200)], True),
        ([job_pod("backup-100", "Running", 86_400)], True),
    ],
)
def test_a_failed_job_is_a_symptom_for_an_hour_or_until_a_later_run_succeeds(pods, symptom):
    assert is_symptom("kube_job_failed > 0", {"job_name": "backup-100"}, pods) == symptom


def test_a_job_whose_pods_are_gone_is_as_old_as_its_own_condition_says():
    def failed(ago):
        return resource(
            "Job", "backup", status={"conditions": [{"type": "Failed", "lastTransitionTime": stamp(NOW - ago)}]}
        )

    found = [is_symptom("kube_job_failed > 0", {"job_name": "backup"}, failed(ago)) for ago in (900, 86_400)]
    assert found == [True, False]
