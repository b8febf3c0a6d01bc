"""What is learned from the text of queries and rules."""

import promql_parser
import pytest

from pawl.config import Slo
from pawl.evidence.promql import Expression
from pawl.evidence.scrapes import ScrapeIntervals
from pawl.evidence.signal_queries import RuleCatalog

SCRAPE = 15
RATIO = 'sum(rate(loans_total{code=~"5.."}[%s])) / sum(rate(loans_total[%s]))'


def ratio(window):
    return RATIO % (window, window)


def normal(query):
    return query and promql_parser.parse(query).prettify()


def catalog(*rules):
    return RuleCatalog([{"interval": 30, "rules": list(rules)}], lambda _: ScrapeIntervals(SCRAPE, SCRAPE))


def recording(name, query):
    return {"type": "recording", "name": name, "query": query}


def alerting(query, name="Loans", **labels):
    return {"type": "alerting", "name": name, "query": query, "labels": labels}


def slo_signal(query, *rules, **more):
    return catalog(*rules).slo(Slo(name="errors", namespace="library", query=query, max=0.01, **more))


def alert_signal(query, *rules):
    [signal] = catalog(alerting(query), *rules).alerts({"Loans"})
    return signal


@pytest.mark.parametrize(
    ("query", "seconds"),
    [
        ("up", 0),
        ("rate(a[30s]) / rate(b[2m])", 120),
        ("rate(a[1m] offset 1h)", 3660),
        ("max_over_time(rate(a[1m])[10m:30s])", 660),
        ("histogram_quantile(0.9, sum by (le) (rate(a_bucket[1m30s])))", 90),
        ('a{note="[5m]"}', 0),
    ],
)
def test_look_back(query, seconds):
    assert Expression(query).lookback == seconds


@pytest.mark.parametrize(
    ("query", "traffic"),
    [
        (ratio("1m"), "rate(loans_total[1m])"),
        ('sum(rate(loans_total{app="a",code="500"}[1m]))', 'rate(loans_total{app="a"}[1m])'),
        ('sum(increase(loans_total{code="500",zone="b"}[1m]))', 'rate(loans_total{zone="b"}[1m])'),
        ("histogram_quantile(0.9, rate(wait_bucket[1m]))", "rate(wait_bucket{le='+Inf'}[1m])"),
        ("queue_length", None),
    ],
)
def test_traffic(query, traffic):
    assert normal(Expression(query).traffic()) == normal(traffic)


@pytest.mark.parametrize(
    "selector",
    [
        r'a{path=~"/v1\\.0/.*"}',
        'a{note="rate(x[5m])"}',
        "a{note='say \"s0\"'}",
        '{"http.requests"}',
        '{"a.b","c.d"="e"}',
    ],
)
def test_rewriting_keeps_selectors_whole(selector):
    expression = Expression(f"sum(rate({selector}[1h]))")
    for rewritten, expected in (
        (expression.shortened(60), "rate(%s[1m])"),
        (expression.instantaneous(45), "irate(%s[45s])"),
    ):
        assert normal(rewritten) == normal(f"sum({expected % selector})")


@pytest.mark.parametrize(
    ("query", "quiet", "firing"),
    [
        ("a > 5", 5, 5.1),
        ("a >= 5", 4.9, 5),
        ("a < 0.99", 0.99, 0.98),
        ("(a <= 0)", 0.1, 0),
        ("a > (14.4 * 0.001)", 0.014, 0.015),
        ("a < -1", -1, -2),
    ],
)
def test_an_alert_is_measured_against_its_threshold(query, quiet, firing):
    signal = alert_signal(query)
    assert (normal(signal.query), signal.by_presence) == (normal("a"), False)
    assert signal.sign * quiet <= signal.limit < signal.sign * firing


@pytest.mark.parametrize("query", ["up == 0", "absent(up)", "a > b", "a > 1 and b > 1", "a > bool 1"])
def test_an_alert_without_a_threshold_is_judged_by_presence(query):
    assert (alert_signal(query).query, alert_signal(query).by_presence) == (query, True)


def test_a_rule_in_another_dialect_is_judged_by_the_server():
    assert alert_signal("WITH (f = a) f > 1").query.startswith("ALERTS{")


def test_rules_that_call_for_no_action_are_left_out_and_twins_are_told_apart():
    rules = [alerting("vector(1)", "Watchdog"), alerting("a > 1", "Note", severity="info"), *[alerting("a > 1")] * 2]
    assert [signal.name for signal in catalog(*rules).alerts({"Watchdog", "Note", "Loans"})] == ["Loans", "Loans #2"]


def test_the_wait_is_the_window_and_one_scrape():
    assert slo_signal(ratio("30s")).lookback == 30 + SCRAPE


def test_a_long_window_of_rates_is_shortened_to_four_scrapes():
    signal = slo_signal(ratio("1h"))
    assert (normal(signal.query), signal.declared, signal.lookback) == (normal(ratio("1m")), ratio("1h"), 60 + SCRAPE)


@pytest.mark.parametrize("query", ["increase(a[1h])", "avg_over_time(a[1h])"])
def test_a_window_that_carries_the_meaning_is_not_shortened(query):
    assert (slo_signal(query).query, slo_signal(query).lookback) == (query, 3600 + SCRAPE)


def test_a_verify_query_judges_in_place_of_the_declared_one():
    signal = slo_signal("increase(a[1h])", verify_query="increase(a[1m])")
    assert (signal.query, signal.declared, signal.lookback) == ("increase(a[1m])", "increase(a[1h])", 60 + SCRAPE)


def test_a_recorded_series_is_read_from_its_expression():
    signal = slo_signal('loans:errors{app="index"}', recording("loans:errors", ratio("5m")))
    assert (normal(signal.query), signal.required) == (normal(ratio("1m")), {"app": "index"})


def test_recording_rules_that_cannot_be_inlined_add_their_windows_and_intervals():
    rules = recording("outer", "sum(inner)"), recording("inner", "rate(a[5m])"), recording("inner", "rate(b[5m])")
    assert slo_signal("max_over_time(outer[1m])", *rules).lookback == 60 + 30 + 30 + 300 + SCRAPE


def test_a_ratio_of_recorded_series_is_weighed_by_its_own_requests():
    rules = recording("bad", "sum by (app) (rate(a{code='500'}[5m]))"), recording("all", "sum by (app) (rate(a[5m]))")
    signal = slo_signal('bad{app="index"} / all{app="index"}', *rules)
    only_index = 'label_replace(vector(1), "app", "index", "", "")'
    assert normal(signal.ratio.denominator) == normal(f"(sum by (app) (irate(a[45s]))) and on (app) {only_index}")
    assert (signal.lag, signal.ends) == (2 * SCRAPE, (0, 1))


@pytest.mark.parametrize(
    ("query", "ends"),
    [
        (f"{ratio('5m')} > 0.01", (0, 1)),
        (f"100 * ({ratio('5m')}) > 1", (0, 100)),
        (f"1 - {ratio('5m')} > 0.01", (0, 1)),
        (f"{ratio('5m')} < 0.99", (-1, 0)),
        ("sum(increase(a[1h])) / sum(increase(b[1h])) > 0.01", (0, 1)),
        ("(sum(rate(a[1m])) or vector(0)) / clamp_min(sum(rate(b[1m])), 1e-9) > 0.01", (0, 1)),
        ("sum(rate(a[1m])) / (sum(rate(b[1m])) > 0) > 0.01", (0, 1)),
        ("rate(wait_sum[1m]) / rate(wait_count[1m]) > 0.5", None),
        ("rate(retries[1m]) / rate(calls[1m]) > 3", None),
        ("rate(cpu[1m]) / cores > 0.5", None),
        ("rate(a[1m]) / (60 * rate(b[1m])) > 0.5", None),
    ],
)
def test_a_share_of_requests_is_told_from_other_quotients(query, ends):
    assert alert_signal(query).ends == ends


def test_a_window_is_never_shortened_below_four_of_its_own_scrapes():
    slowly = RuleCatalog([], lambda selectors: ScrapeIntervals(15, 60 if "loans_total" in selectors else 15))
    signal = slowly.slo(Slo(name="errors", namespace="library", query=ratio("5m"), max=0.01))
    assert (normal(signal.query), signal.lag) == (normal(ratio("4m")), 120)


def test_a_rule_with_thousands_of_operators_is_judged_by_the_server():
    assert alert_signal(" or ".join(["a"] * 30_000)).query.startswith("ALERTS{")


def test_a_rule_that_reads_itself_has_a_finite_look_back():
    assert slo_signal("max(total)", recording("total", "total + 1")).lookback < 600


@pytest.mark.parametrize(
    "query",
    [
        pytest.param("# the desk's errors\nrate(a{code='500'}[30s])", id="an apostrophe in a comment"),
        pytest.param("rate(a[30s])" + "+1" * 600, id="a long sum"),
    ],
)
def test_a_query_that_the_configuration_accepts_can_be_analysed(query):
    try:
        Slo(name="errors", namespace="library", query=query, max=0.01)
    except ValueError as refusal:
        too_much = "deep" in str(refusal) or "at most" in str(refusal)
    else:
        too_much = False
    assert too_much or slo_signal(query).lookback == 30 + SCRAPE


def test_the_scrape_interval_is_that_of_the_counters_and_not_of_what_they_are_joined_with():
    query = "sum(rate(loans_total[5m]) * on (pod) group_left (team) kube_pod_labels)"
    assert Expression(query).selectors[0] == "loans_total"


@pytest.mark.parametrize(
    ("query", "delay"),
    [("rate(a[1m] offset 90s) / rate(b[1m] offset 90s)", 90), ("rate(a[1m]) / rate(a[1m] offset 1d)", 0)],
)
def test_a_query_that_reads_only_the_past_shows_a_change_that_much_later(query, delay):
    assert slo_signal(query).lag == 2 * SCRAPE + delay


@pytest.mark.parametrize(
    "measure", [f"max_over_time(({ratio('5m')})[30m:])", "avg_over_time(a[30m:])", 'rate(a{b="1" or c="2"}[1m])']
)
def test_an_alerts_measure_is_sent_as_it_was_written(measure):
    assert normal(alert_signal(f"{measure} > 1").query) == normal(measure)


@pytest.mark.parametrize("query", ['sum(rate({code="500"}[1m]))', 'rate({code="500" or code="503"}[1m])'])
def test_there_is_no_traffic_where_dropping_the_outcome_would_leave_no_valid_selector(query):
    assert Expression(query).traffic() is None


def test_a_rule_for_the_whole_cluster_is_timed_by_the_namespaces_own_scrapes():
    def intervals_of(selectors):
        return ScrapeIntervals(30, 30 if "library" in selectors[0] else 60)

    rules = RuleCatalog([{"rules": [alerting(f"{ratio('5m')} > 0.01")]}], intervals_of)
    assert [signal.lag for name in ("library", "") for signal in rules.alerts({"Loans"}, name)] == [60, 120]


@pytest.mark.parametrize(
    ("query", "traffic"),
    [
        ("histogram_quantile(0.9, sum(rate(wait[1m])))", "rate(wait[1m])"),
        ("1 - histogram_fraction(0, 0.2, sum(rate(wait{code='200'}[1m])))", "rate(wait[1m])"),
        ('histogram_quantile(0.9, rate({"a.b_bucket","c.d"="e"}[1m]))', 'rate({le="+Inf","a.b_bucket","c.d"="e"}[1m])'),
        ('sum(rate({"a.b","http.response.status_code"=~"5.."}[1m]))', 'rate({"a.b"}[1m])'),
        ('sum(rate(a{code="500",b="c" or code="503",b="d"}[1m] offset 5m))', 'rate(a{b="c" or b="d"}[1m] offset 5m)'),
        ('sum(rate(a{code="500" or b="d"}[1m]))', "rate(a[1m])"),
        ('rate(a{code="500" or code="503"}[1m])', "rate(a[1m])"),
        ('rate(a_bucket{le="1" or b="c"}[1m]) / rate(a_bucket{le="2" or le="3"}[1m])', 'rate(a_bucket{le="+Inf"}[1m])'),
    ],
)
def test_traffic_of_native_histograms_dotted_names_and_filters_joined_by_or(query, traffic):
    assert normal(Expression(query).traffic()) == normal(traffic)


def test_a_ratio_of_native_histograms_counts_requests_and_is_never_read_with_irate():
    counts = "histogram_count(sum(rate(wait{code='500'}[%s]))) / histogram_count(sum(rate(wait[%s])))"
    signal = slo_signal(counts % ("1m", "1m"))
    assert (normal(signal.instant), signal.instant_traffic) == (normal(counts % ("45s", "45s")), "rate(wait[45s])")
    assert (normal(signal.ratio.denominator), signal.lag) == ("histogram_count(sum(rate(wait[45s])))", 45)


def test_a_mean_of_dotted_metrics_is_no_ratio_of_requests():
    assert Expression('rate({"a.b_sum"}[1m]) / rate({"a.b_count"}[1m])').as_ratio() is None


SELECTORS = [
    '{"a.b"}',
    '{"a.b_bucket", "c.d"=~"é.*", le="1"}',
    '{"größe 😀", "with space"!="}"}',
    'a{code="500" or code="503"}',
    'a_bucket{le="1" or le="2", b="c"}',
    '{__name__="a" or __name__="b"}',
    '{__name__=~"a|b", code="500"}',
    'recorded{"c.d"="😀"}',
    'recorded{b="1" or b="2"}',
]
SHAPES = [
    "X",
    "sum(rate(X[5m]))",
    'sum by ("k8s.pod.name") (rate(X[5m])) / on ("k8s.pod.name") group_left ("c.d") sum(increase(X[5m]))',
    "histogram_quantile(0.9, sum(rate(X[10m] offset 1m)))",
    "max_over_time(rate(X[1m])[1h:])",
]


@pytest.mark.parametrize("selector", SELECTORS)
@pytest.mark.parametrize("shape", SHAPES)
def test_every_query_that_is_derived_parses_and_keeps_to_the_cluster(shape, selector):
    def intervals_of(selectors):
        assert all(map(normal, selectors))
        return ScrapeIntervals(SCRAPE, SCRAPE)

    query = shape.replace("X", selector)
    rules = [alerting(f"{query} > 0.1"), recording("recorded", "sum by (b) (c)")]
    known = RuleCatalog([{"rules": rules}], intervals_of, {"k8s.cluster.name": "prod"})
    for signal in (*known.alerts({"Loans"}, "library"), known.slo(Slo(name="s", namespace="a", query=query, max=1))):
        derived = [signal.query, signal.instant, signal.traffic, signal.instant_traffic]
        assert not signal.is_listed
        for each in filter(None, [*derived, signal.ratio and signal.ratio.denominator]):
            assert '"k8s.cluster.name"=~"prod|"' in normal(each)
            assert "pawl_string" not in each


@pytest.mark.parametrize(
    "query", ['rate(a{namespace="library"}) > 1', 'a{namespace="library"} default 0', 'a{namespace="library"}[5m+1m]']
)
def test_a_rule_that_cannot_be_parsed_keeps_its_namespace(query):
    assert (alert_signal(query).is_listed, alert_signal(query).namespaces) == (True, {"library"})
