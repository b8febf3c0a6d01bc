"""Turns SLOs and alerting rules into queries that react fast enough to judge a change."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from pawl.config import Slo
from pawl.config.settings import MAX_QUERY_LENGTH
from pawl.domain.alerts import NAMESPACE_LABELS, is_actionable
from pawl.domain.errors import TelemetryError
from pawl.domain.objects import Json
from pawl.domain.signals import SignalKind
from pawl.evidence.promql import Expression, Ratio, quoted
from pawl.evidence.scrapes import ScrapeIntervals
from pawl.tools.telemetry_client import TelemetryStatusError

LONG_WINDOW = 120
MAX_RULE_DEPTH = 5
USUAL_RULE_INTERVAL = 60
_OF_A_NODE = re.compile(
    r"node_(?!namespace_)|kube_node_|kubelet_(?!volume_)|(instance(_device)?|node):|k8s[._]node[._]"
)
_NAMESPACE_MATCHER = re.compile(rf'\b(?:{"|".join(map(re.escape, NAMESPACE_LABELS))})"?\s*=\s*"([a-z0-9-]+)"')
_COPY_OF_A_LABEL = re.compile(r"\{\{-?\s*(?:\$labels|\.Labels)\.(\w+)\s*-?\}\}")


@dataclass(frozen=True)
class SignalQuery:
    """The PromQL queries and the threshold with which to read one SLO or alerting rule."""

    kind: SignalKind
    name: str
    declared: str
    query: str
    """The `declared` query, over a shorter window if its own is long."""
    instant: str | None
    traffic: str | None
    lookback: float
    lag: float
    scrapes: ScrapeIntervals
    ratio: Ratio | None
    """Set if the query is a ratio of requests. Its denominator is over the last two scrapes, as `instant` is."""
    limit: float = 0
    sign: int = 1
    """-1 where lower is worse."""
    by_presence: bool = False
    """There is no threshold: the signal is violated whenever the query returns a series."""
    namespaces: frozenset[str] = frozenset()
    required: dict[str, str] = field(default_factory=dict)
    added: dict[str, str] = field(default_factory=dict)
    alert_name: str = ""
    templated: frozenset[str] = frozenset()
    """The labels that the rule fills in from a template, so that its series may not have them."""
    copied: dict[str, str] = field(default_factory=dict)
    """The labels that the rule copies from its series, each mapped to the series's name for it."""
    is_listed: bool = False
    """Pawl cannot evaluate the rule, and takes the word of the list of alerts. `query` then only gives its past."""
    about_nodes: bool = False

    @property
    def key(self) -> str:
        return f"{'SLO' if self.kind is SignalKind.SLO else 'alert'} {self.name}"

    def gives(self, key: str) -> bool:
        """Whether `key` is the key of one of this signal's readings."""
        return key == self.key or key.startswith(f"{self.key} on ")

    @cached_property
    def instant_traffic(self) -> str | None:
        expression = Expression(self.query)
        if expression.reads_native_histograms:
            return Expression(self.instant or self.query).traffic()
        return expression.traffic("irate")

    @cached_property
    def counts_requests(self) -> bool:
        return Expression(self.query).counts_events

    def as_listed(self) -> "SignalQuery":
        """The same alert, for when the server refuses its queries."""
        listed = _listed(self.alert_name, self.name, self.scrapes, USUAL_RULE_INTERVAL)
        return replace(listed, added=self.added, namespaces=self.namespaces, about_nodes=self.about_nodes)

    @cached_property
    def ends(self) -> tuple[float, float] | None:
        """A ratio's values when no request fails and when all do, if its limit lies between them."""
        if self.ratio is None or self.by_presence:
            return None
        best, worst = sorted(self.sign * end for end in (self.ratio.at_none, self.ratio.at_all))
        return (best, worst) if best <= self.limit < worst else None


class RuleCatalog:
    """Prometheus's alerting and recording rules, from which it builds each `SignalQuery`."""

    def __init__(
        self,
        rule_groups: list[Json],
        intervals_of: Callable[[Sequence[str]], ScrapeIntervals],
        cluster: Mapping[str, str] | None = None,
    ) -> None:
        """`cluster` holds the labels of this cluster's series. Without them, a sum would add in other clusters."""
        self._intervals_of, self._cluster = intervals_of, cluster or {}
        rules = [
            {**rule, "labels": rule.get("labels") or {}, "interval": group.get("interval", USUAL_RULE_INTERVAL)}
            for group in rule_groups
            for rule in group["rules"]
        ]
        self._alerting = [rule for rule in rules if rule["type"] == "alerting" and _calls_for_action(rule)]
        self.alert_names = {rule["name"] for rule in rules if rule["type"] == "alerting"}
        self._about_nodes: dict[str, bool] = {}
        self._recorded: dict[str, list[Json]] = {}
        for rule in rules:
            if rule["type"] == "recording":
                self._recorded.setdefault(rule["name"], []).append(rule)

    @property
    def alert_delay(self) -> float:
        """Seconds until an alert without a `for` is sure to be listed. Those with one take too long to wait for."""
        prompt = [rule["interval"] for rule in self._alerting if not rule.get("duration")]
        return min(LONG_WINDOW, max(prompt) + self._intervals_of([]).longest) if prompt else 0

    def slo(self, slo: Slo) -> SignalQuery:
        signal = self._build(SignalKind.SLO, slo.name, slo.verify_query or slo.query, slo.namespace)
        declared = Expression(slo.query).restricted(self._cluster) if slo.verify_query else signal.declared
        return replace(signal, limit=slo.max, declared=declared)

    def alerts(self, names: set[str], namespace: str = "") -> Iterator[SignalQuery]:
        seen: Counter[str] = Counter()
        for rule in self._alerting:
            seen[rule["name"]] += 1
            if rule["name"] in names:
                suffix = f" #{seen[rule['name']]}" if seen[rule["name"]] > 1 else ""
                signal = self._alert(rule, rule["name"] + suffix, namespace)
                yield replace(signal, about_nodes=self.is_about_nodes(rule["name"]))
        for name in sorted(names - self.alert_names - {""}):
            signal = _listed(name, name, self._intervals_of([]), USUAL_RULE_INTERVAL)
            yield replace(signal, about_nodes=self.is_about_nodes(name))

    def is_about_nodes(self, name: str) -> bool:
        """Whether an alert reads only metrics of nodes. Without its rule, the names of the stock alerts tell."""
        if name not in self._about_nodes:
            rules = filter(None, (_parsed(rule["query"]) for rule in self._alerting if rule["name"] == name))
            metrics = [metric for expression in rules for metric in expression.metric_names]
            by_name = name.startswith(("Node", "KubeNode", "Kubelet"))
            self._about_nodes[name] = all(map(_OF_A_NODE.match, metrics)) if metrics else by_name
        return self._about_nodes[name]

    def _alert(self, rule: Json, name: str, namespace: str) -> SignalQuery:
        try:
            return self._evaluated(rule, name, namespace)
        except (ValueError, TelemetryError) as error:
            if isinstance(error, TelemetryError) and not is_a_bad_query(error):
                raise
        # Another dialect, such as MetricsQL: only the server can say whether it fires.
        fixed = {label: value for label, value in rule["labels"].items() if "{{" not in value}
        named = frozenset(_NAMESPACE_MATCHER.findall(rule["query"]))
        return replace(
            _listed(rule["name"], name, self._intervals_of([]), rule["interval"]), added=fixed, namespaces=named
        )

    def _evaluated(self, rule: Json, name: str, namespace: str) -> SignalQuery:
        expression = Expression(rule["query"])
        if threshold := expression.as_threshold():
            sign = 1 if threshold.operator.startswith(">") else -1
            limit = sign * threshold.limit
            limit = math.nextafter(limit, -math.inf) if threshold.operator.endswith("=") else limit
            signal = replace(self._build(SignalKind.ALERT, name, threshold.measure, namespace), sign=sign, limit=limit)
        else:
            signal = replace(self._build(SignalKind.ALERT, name, expression.text, namespace), by_presence=True)
        labels = rule["labels"]
        fixed = {label: value for label, value in labels.items() if "{{" not in value}
        copied = {label: match[1] for label, value in labels.items() if (match := _COPY_OF_A_LABEL.fullmatch(value))}
        namespaces = frozenset(value for label in NAMESPACE_LABELS for value in expression.values_required_of(label))
        signal = replace(signal, alert_name=rule["name"], namespaces=namespaces, added=signal.added | fixed)
        return replace(signal, copied=copied, templated=frozenset(labels) - {*fixed, *copied})

    def _build(self, kind: SignalKind, name: str, text: str, namespace: str) -> SignalQuery:
        declared, required, added = Expression(text), {}, {}
        selector = declared.as_selector()
        if selector and len(self._recorded.get(selector[0], [])) == 1:
            rule = self._recorded[selector[0]][0]
            if recorded := _parsed(rule["query"]):
                declared, required, added = recorded, selector[1], rule["labels"]
        declared = Expression(self._inlined(declared).restricted(self._cluster))
        declared = _parsed(f"vector({declared.text})") or declared  # Wraps a scalar, which cannot be filtered.
        # A rule may read the whole cluster, whose other namespaces are scraped at intervals of their own.
        local = Expression(declared.restricted({"namespace": namespace})).selectors if namespace else []
        scrapes = self._intervals_of([*local, *declared.selectors])
        scrape = scrapes.longest
        window = max(60, 4 * scrape)
        shorter = declared.shortened(window) if declared.lookback > max(LONG_WINDOW, window) else None
        expression = Expression(shorter) if shorter else declared
        lookback = self._lookback(expression, MAX_RULE_DEPTH) + scrape
        # Three scrapes always hold two samples, and soon hold none of a pod that has gone.
        instant = None if expression.metric_names & {*self._recorded} else expression.instantaneous(3 * scrape)
        traffic, ratio = expression.traffic(), expression.as_ratio() if instant else None
        if ratio:
            ratio = replace(ratio, denominator=Expression(ratio.denominator).instantaneous(3 * scrape) or "")
        lag = (3 if expression.reads_native_histograms else 2) * scrape + expression.delay if instant else lookback
        return SignalQuery(
            kind, name, declared.text, expression.text, instant, traffic, lookback, lag,
            scrapes, ratio, required=required, added=added,
        )  # fmt: skip

    def _inlined(self, expression: Expression) -> Expression:
        """Replaces recorded series by their rules, which would otherwise hide a ratio's requests and window."""

        def recorded(name: str) -> str | None:
            rules = self._recorded.get(name, [])
            inner = _parsed(rules[0]["query"]) if len(rules) == 1 and not rules[0].get("labels") else None
            return inner.text if inner and name not in inner.metric_names else None

        for _ in range(MAX_RULE_DEPTH):
            text = expression.inlined(recorded)
            if text == expression.text or len(text) > MAX_QUERY_LENGTH:
                break
            expression = _parsed(text) or expression
        return expression

    def _lookback(self, expression: Expression, depth: int) -> float:
        rules = [rule for name in expression.metric_names for rule in self._recorded.get(name, [])] if depth else []
        inherited = [
            rule["interval"] + self._lookback(inner, depth - 1) for rule in rules if (inner := _parsed(rule["query"]))
        ]
        return float(expression.lookback + max(inherited, default=0))


def is_a_bad_query(error: TelemetryError) -> bool:
    """Whether the server could not parse or evaluate a query, and is otherwise well."""
    return isinstance(error, TelemetryStatusError) and error.status in (400, 422)


def _listed(alert: str, name: str, scrapes: ScrapeIntervals, rule_interval: float) -> SignalQuery:
    query = f'ALERTS{{alertname={quoted(alert)},alertstate="firing"}}'
    lag = rule_interval + 2 * scrapes.longest
    return SignalQuery(
        SignalKind.ALERT, name, query, query, None, None, lag, lag, scrapes, None,
        by_presence=True, alert_name=alert, is_listed=True,
    )  # fmt: skip


def _parsed(query: str) -> Expression | None:
    try:
        return Expression(query)
    except ValueError:
        return None


def _calls_for_action(rule: Json) -> bool:
    return is_actionable(rule["name"], rule["labels"])
