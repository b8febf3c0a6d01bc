"""Dotted names and native histograms, which the lab's Prometheus 2.34 does not have.

The server is a stand-in. It refuses what the PromQL parser does, and gives scripted answers in the API's shapes.
"""

import json
import time
from dataclasses import replace
from http.server import ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import promql_parser
import pytest

from pawl.config import PrometheusConfig, Slo
from pawl.evidence.cluster_labels import cluster_labels_in
from pawl.evidence.error_rates import read_error_rates
from pawl.evidence.metrics import RequestRate, Telemetry
from pawl.tools.prometheus import Prometheus
from tests.support.loopback import Handler, serving
from tests.support.objects import NAMESPACE, view, workload

METRIC, CLUSTER = "http.server.request.duration", {"k8s.cluster.name": "prod"}


def observed(status, count):
    labels = {"k8s.pod.name": "index-r1-0", "http.response.status_code": status, **CLUSTER}
    return {"metric": labels, "histogram": [0, {"count": str(count), "sum": "1"}]}


def answer_to(query):
    if query.endswith("[5m]"):
        return [{"metric": {}, "histograms": [[at, {"count": "1", "sum": "1"}] for at in (0, 15, 30)]}]
    if query.startswith("count by (__name__)"):
        return [{"metric": {"__name__": METRIC}, "value": [0, "2"]}] if '"k8s.namespace.name"' in query else []
    if query.startswith(("rate(", "sum by")):
        return [observed("200", 30), observed("503", 10)]
    return [] if query == "ALERTS" else [{"metric": CLUSTER, "value": [0, "0.5"]}]


class StandIn(Handler):
    def do_GET(self):
        data = {"groups": [], "alerts": []}
        for query in parse_qs(urlsplit(self.path).query).get("query", []):
            try:
                promql_parser.parse(query)
            except ValueError as error:
                return self.reply(400, str(error).encode())
            data = {"result": answer_to(query)}
        return self.reply(200, json.dumps({"status": "success", "data": data}).encode())


@pytest.fixture(scope="module")
def settings():
    with serving(ThreadingHTTPServer(("127.0.0.1", 0), StandIn)) as server:
        yield PrometheusConfig(url=f"http://127.0.0.1:{server.server_port}", labels=CLUSTER)


def test_an_slo_on_a_native_histogram_has_a_value_traffic_and_a_scrape_interval(settings):
    slo = Slo(name="s", namespace=NAMESPACE, query=f'histogram_quantile(0.9, sum(rate({{"{METRIC}"}}[1m])))', max=1)
    metrics = Telemetry(Prometheus(settings, None), [slo], settings).read(replace(view(), taken_at=time.time()))
    assert (metrics.readings["SLO s"].value, metrics.readings["SLO s"].interval) == (0.5, 15)
    assert metrics.traffic["SLO s"] == RequestRate(40, 40)


def test_a_pods_errors_are_counted_under_the_names_of_opentelemetry(settings):
    rates = read_error_rates(Prometheus(settings, None), view(workload("index")), 15, None, CLUSTER)
    assert [(rate.pod, rate.now, rate.counter) for rate in rates] == [("index-r1-0", 0.25, METRIC)]


def test_a_dotted_label_can_mark_the_cluster(settings):
    assert [(each.label, each.values) for each in cluster_labels_in(settings, None, [])] == [
        ("k8s.cluster.name", ["prod"])
    ]
