"""What Pawl reads from a real Prometheus, for queries of the shapes that people write."""

import math
import time
from dataclasses import replace
from http.server import ThreadingHTTPServer

import pytest

from pawl.config import EndpointConfig, PrometheusConfig, Slo
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.history import OwnTransaction, OwnWork
from pawl.evidence.metrics import Telemetry
from pawl.evidence.scrapes import ScrapeIntervals
from pawl.evidence.signal_queries import RuleCatalog
from pawl.tools.prometheus import Prometheus, Series
from tests.support.loopback import Handler, serving
from tests.support.metering import OwnPrometheus, await_reading
from tests.support.objects import NAMESPACE, view, workload

RATES = {
    'calls_total{app="index",code="200"}': 5,
    'calls_total{app="index",code="500"}': 5,
    'mesh_total{destination_workload="index",destination_namespace="library"}': 5,
    'jobs_total{cluster="eu.1"}': 1,
    'jobs_total{cluster="eux1"}': 100,
    "jobs_total": 2,
    "passed_total": 10,
    "failed_total": 0,
    **{f'wait_bucket{{le="{bound}"}}': 10 for bound in ("0.1", "1", "+Inf")},
}


class Counters(Handler):
    """A stand-in for an application. Each counter grows at its rate, by the clock."""

    def do_GET(self):
        counters = "".join(f"{series} {rate * time.monotonic()}\n" for series, rate in RATES.items())
        self.reply(200, f"{counters}replicas_up 0\n".encode())


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    with serving(ThreadingHTTPServer(("127.0.0.1", 0), Counters)) as exporter:
        server = OwnPrometheus(tmp_path_factory.mktemp("prometheus"), NAMESPACE, exporter)
        server.start(scrape=1)
        try:
            server.await_series("count_over_time(up[1m]) >= 4")
            yield Prometheus(EndpointConfig(url=server.url), None)
        finally:
            server.stop()


def now():
    return replace(view(workload("index")), taken_at=time.time())


def read_slo(prometheus, query):
    return Telemetry(prometheus, [Slo(name="s", namespace=NAMESPACE, query=query, max=0.01)]).read(now())


def read_alert(prometheus, query, **labels):
    telemetry, rule = Telemetry(prometheus, []), {"type": "alerting", "name": "A", "query": query, "labels": labels}
    signal_queries = list(RuleCatalog([{"rules": [rule]}], telemetry.scrapes.intervals_of).alerts({"A"}))
    return telemetry.with_trends(
        now(), telemetry.read_at(now(), signal_queries, None, confirm=True), OwnWork(), 20, False
    )


@pytest.mark.parametrize(
    "query",
    [
        "sum(rate(failed_total[1m])) / (sum(rate(failed_total[1m])) + sum(rate(passed_total[1m])))",
        "1 - rate(passed_total[1m]) / (rate(passed_total[1m]) + rate(failed_total[1m]))",
        "histogram_quantile(0.9, sum by (le) (rate(wait_bucket[1m])))",
    ],
)
def test_traffic_counts_every_request_once(prometheus, query):
    await_reading(lambda: read_slo(prometheus, query).traffic["SLO s"].instant, pytest.approx(10, rel=0.3))


def test_failures_are_counted_though_the_division_drops_labels(prometheus):
    query = "sum by (app) (rate(calls_total{code='500'}[1m])) / on (app) sum by (app, job) (rate(calls_total[1m]))"
    await_reading(lambda: read_slo(prometheus, query).readings["SLO s"].requests.share, pytest.approx(0.5, rel=0.1))


def test_a_least_number_of_requests_does_not_become_a_least_rate(prometheus):
    query = "sum(increase(calls_total{code='500'}[1h])) / (sum(increase(calls_total[1h])) > 20)"
    await_reading(lambda: read_slo(prometheus, query).readings["SLO s"].value, pytest.approx(0.5, rel=0.1))


def test_a_level_that_is_just_at_an_inclusive_threshold_has_a_past(prometheus):
    await_reading(lambda: read_alert(prometheus, "replicas_up <= 0").trends["alert A"].lasted > 0, True)


def test_an_alert_belongs_where_the_labels_that_its_rule_copies_say(prometheus):
    query = "sum by (destination_workload, destination_namespace) (rate(mesh_total[1m])) > 0"
    labels = {"namespace": "{{ $labels.destination_namespace }}", "workload": "{{$labels.destination_workload}}"}
    await_reading(lambda: list(read_alert(prometheus, query, **labels).readings), ["alert A on deployment/index"])


class IdleForAMinute:
    """A stand-in for a Prometheus whose last slow request is a few minutes old."""

    def query(self, promql, at=None):
        return [Series({"namespace": NAMESPACE}, 4 if "[10m]" in promql else math.nan)]


def test_an_alert_whose_shortened_window_holds_no_request_keeps_its_declared_value():
    rule = {"type": "alerting", "name": "A", "query": "histogram_quantile(0.9, rate(wait_bucket[10m])) > 1"}
    signal_queries = list(RuleCatalog([{"rules": [rule]}], lambda _: ScrapeIntervals(15, 15)).alerts({"A"}))
    assert (
        Telemetry(IdleForAMinute(), []).read_at(now(), signal_queries, None, confirm=True).readings["alert A"].value
        == 4
    )


def test_a_selector_of_several_metrics_can_be_read(prometheus):
    assert read_alert(prometheus, 'count by (namespace) ({__name__=~"passed_total|failed_total"}) > 0').readings


def test_the_last_hour_is_asked_for_once_for_each_reading_of_the_namespace(prometheus, monkeypatch):
    ends, query_range = [], prometheus.query_range

    def counted(query, end, *span):
        ends.append(end)
        return query_range(query, end, *span)

    monkeypatch.setattr(prometheus, "query_range", counted)
    slos = [Slo(name=name, namespace=NAMESPACE, query="passed_total", max=1) for name in "ab"]
    telemetry, first = Telemetry(prometheus, slos), now()
    later = replace(first, taken_at=first.taken_at + 1)
    for seen in (first, first, later):
        trends = telemetry.with_trends(seen, telemetry.read(seen), OwnWork(), 20, of_all=True).trends
        assert trends["SLO a"].lasted == trends["SLO b"].lasted > 0
    assert ends == [first.taken_at, later.taken_at]


def test_a_query_that_gives_a_scalar_has_a_past(prometheus):
    telemetry = Telemetry(prometheus, [Slo(name="s", namespace=NAMESPACE, query="scalar(passed_total)", max=1)])
    assert telemetry.with_trends(now(), telemetry.read(now()), OwnWork(), 20, False).trends["SLO s"].lasted


@pytest.mark.parametrize("selector", ["jobs_total", "jobs_total{job='meter'}", "{__name__='jobs_total'}"])
def test_a_sum_leaves_out_other_clusters(prometheus, selector):
    slo = Slo(name="s", namespace=NAMESPACE, query=f"sum without (cluster, jobs_total) (rate({selector}[3s]))", max=1)
    telemetry = Telemetry(prometheus, [slo], PrometheusConfig(service="m/p:9090", labels={"cluster": "eu.1"}))
    await_reading(lambda: telemetry.read(now()).readings["SLO s"].value, pytest.approx(3, rel=0.3))


def test_a_violation_that_is_newer_than_the_last_step_began_now(prometheus):
    telemetry, view = Telemetry(prometheus, []), now()
    signal = telemetry.catalog().slo(Slo(name="s", namespace=NAMESPACE, query="replicas_up", max=1))
    assert telemetry.onset(signal, view, OwnWork()) == view.taken_at


@pytest.mark.parametrize(
    ("work", "onset"),
    [
        ([], 1040),
        ([OwnTransaction([], since=1012, until=1038, stands=False)], 1000),
        ([OwnTransaction([], since=1012, until=1038, stands=True)], 1040),
        ([OwnTransaction([], since=1036, until=1045, stands=False)], 1040),
    ],
    ids=["nobody's lull", "an undone repair", "a kept repair", "an undone change after the lull had begun"],
)
def test_a_violation_does_not_begin_again_because_a_repair_was_undone(prometheus, monkeypatch, work, onset):
    telemetry = Telemetry(prometheus, [])
    signal = telemetry.catalog().slo(Slo(name="s", namespace=NAMESPACE, query="replicas_up", max=1))
    violated_at(prometheus, monkeypatch, {NAMESPACE: [1000, 1005, 1010, 1015, 1040, 1045]})
    assert telemetry.onset(signal, ClusterState(NAMESPACE, {}, taken_at=1046), OwnWork(work)) == onset


def test_another_namespace_s_outage_does_not_date_this_one_s(prometheus, monkeypatch):
    telemetry = Telemetry(prometheus, [])
    signal = telemetry.catalog().slo(Slo(name="s", namespace=NAMESPACE, query="replicas_up", max=1))
    of_a_shared_rule = replace(signal, required={"namespace": NAMESPACE})
    violated_at(prometheus, monkeypatch, {NAMESPACE: [1040, 1045], "other": range(900, 1046, 5)})
    assert telemetry.onset(of_a_shared_rule, ClusterState(NAMESPACE, {}, taken_at=1046), OwnWork()) == 1040


def violated_at(prometheus, monkeypatch, times):
    """Stands in for an hour of history."""
    rows = [{"metric": {"namespace": name}, "values": [[at, "1"] for at in each]} for name, each in times.items()]
    monkeypatch.setattr(prometheus, "result_of", lambda query: rows)


@pytest.mark.parametrize(("failed", "symptom"), [('calls_total{code="500"}', True), ("failed_total", False)])
def test_a_ratio_that_is_violated_as_declared_is_a_symptom_until_its_requests_show_that_it_has_ended(
    prometheus, failed, symptom
):
    query = f"sum(rate({failed}[1h])) / sum(rate(calls_total[1h]))"
    telemetry = Telemetry(prometheus, [Slo(name="s", namespace=NAMESPACE, query=query, max=0.01)])
    metrics = telemetry.read(now())
    clean, violated = (metrics.readings["SLO s"].model_copy(update={"value": value}) for value in (0, 0.1))
    by_chance = replace(metrics, readings={"SLO s": clean}, as_declared={"SLO s": violated})
    assert telemetry.with_trends(now(), by_chance, OwnWork(), 20, of_all=False).readings["SLO s"].violated == symptom
