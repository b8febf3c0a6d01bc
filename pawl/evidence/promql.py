"""Parses and rewrites PromQL: a query's window, its threshold, its ratio and the traffic behind it."""

import json
import math
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import promql_parser as ast

from pawl.config.settings import count_operators

MAX_OPERATORS = 200
"""The limit on a query's operators. The parser takes minutes over thousands of them."""
_STRING_OR_COMMENT = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]*`|#[^\n]*""")
# A quoted label name is printed without its quotes.
_PLACEHOLDER = re.compile(r'"?\bpawl_string_(\d+)\b"?')
# A list of labels, a selector with matchers, or any other word but a function's name.
_TOKEN = re.compile(
    r"\b(?:by|without|on|ignoring|group_left|group_right) \([^)]*\)"
    r"|(?P<name>[\w:]*)\{(?P<matchers>[^}]*)\}|[\w:]++(?!\()"
)
_OUTCOME_LABEL = re.compile(r"code|status|(\w+_)?status_code|response_code|grpc_code|http_status|result|outcome")
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_FILTERS = ("and", "or", "unless")
_MATCH_SIGNS = (
    (ast.MatchOp.Equal, "="),
    (ast.MatchOp.NotEqual, "!="),
    (ast.MatchOp.Re, "=~"),
    (ast.MatchOp.NotRe, "!~"),
)


def label_name(name: str) -> str:
    """A label's name as a query has to spell it. Only Prometheus 3 knows quoted names, so no other is quoted."""
    return name if re.fullmatch(r"[a-zA-Z_]\w*", name, re.ASCII) else quoted(name)


def quoted(text: str) -> str:
    """A PromQL string. It has JSON's escapes, but for the surrogate pairs."""
    return json.dumps(text, ensure_ascii=False)


def unless_another(label: str, value: str) -> str:
    """A matcher for the series that have this value of the label, or none."""
    return f"{label_name(label)}=~{quoted(re.escape(value) + '|')}"


@dataclass(frozen=True)
class Threshold:
    measure: str
    limit: float
    operator: str


@dataclass(frozen=True)
class Ratio:
    """A query that is some events over all events, perhaps scaled to a percentage or taken from 1."""

    denominator: str
    at_none: float = 0
    at_all: float = 1
    """The query's values when the numerator counts none of the events, and all of them."""


class Expression:
    """A parsed query. Raises ValueError if it is not PromQL."""

    def __init__(self, text: str) -> None:
        # A comment would swallow whatever is appended to the query.
        self.text = _STRING_OR_COMMENT.sub(lambda match: "" if match[0].startswith("#") else match[0], text)
        if count_operators(_STRING_OR_COMMENT.sub("", text)) > MAX_OPERATORS:
            raise ValueError("the query is nested too deeply")
        self._tree = _bare(ast.parse(text))
        # The parser prints strings without their escapes, so rewriting is done on a copy with placeholders.
        self._strings = _STRING_OR_COMMENT.findall(self.text)
        numbers = iter(range(len(self._strings)))
        self._masked = _bare(ast.parse(_STRING_OR_COMMENT.sub(lambda _: f'"pawl_string_{next(numbers)}"', self.text)))

    @property
    def lookback(self) -> float:
        return _lookback(self._tree)

    @property
    def delay(self) -> float:
        """The age in seconds of the newest data that the query reads, because of its offsets."""
        offsets = [node.offset for node in _walk(self._tree) if isinstance(node, ast.VectorSelector)]
        return min((max(0, offset.total_seconds()) if offset else 0 for offset in offsets), default=0)

    @property
    def metric_names(self) -> set[str]:
        return {_metric_of(node) for node in _walk(self._tree) if _is_of_one_metric(node)}

    @property
    def reads_native_histograms(self) -> bool:
        return bool(_native_rates(self._tree))

    @property
    def selectors(self) -> list[str]:
        """The query's selectors: range selectors first, and the denominator's first, as errors may have no series."""
        nodes = list(_walk(self._masked))[::-1]
        windowed = [node.vector_selector for node in nodes if isinstance(node, ast.MatrixSelector)]
        found = [self._print(node) for node in (*windowed, *nodes) if _is_of_one_metric(node)]
        return list(dict.fromkeys(re.sub(r" (offset|@) [^}]*$", "", selector) for selector in found))

    @property
    def counts_events(self) -> bool:
        return bool(self._range_functions & {"rate", "irate", "increase"})

    def values_required_of(self, label: str) -> set[str]:
        required = [_equalities(node) for node in _walk(self._tree) if isinstance(node, ast.VectorSelector)]
        return {labels[label] for labels in required if label in labels}

    def as_selector(self) -> tuple[str, dict[str, str]] | None:
        """The metric and labels, if the query is nothing but a selector with equality matchers."""
        node = self._tree
        if not _is_of_one_metric(node) or node.offset or node.matchers.or_matchers:
            return None
        labels = _equalities(node)
        is_plain = len(labels) == len(node.matchers.matchers)
        return (labels.pop("__name__", node.name), labels) if is_plain else None

    def as_threshold(self) -> Threshold | None:
        node = self._masked
        if not isinstance(node, ast.BinaryExpr) or str(node.op) not in (">", ">=", "<", "<="):
            return None
        limit = _constant(node.rhs)
        if limit is None or (node.modifier is not None and node.modifier.return_bool):
            return None
        return Threshold(self._print(node.lhs), limit, str(node.op))

    def as_ratio(self) -> Ratio | None:
        return self._ratio_in(self._masked)

    def instantaneous(self, seconds: float) -> str | None:
        """The query over the last two samples within so many seconds, where that keeps its meaning.

        Many servers' `irate` skips native histograms, so those are read over all of the seconds.
        """
        return self._over(seconds, "rate" if self.reads_native_histograms else "irate")

    def shortened(self, seconds: float) -> str | None:
        """The query over a shorter window, where that keeps its meaning."""
        return self._over(seconds, "rate")

    def inlined(self, recorded: Callable[[str], str | None]) -> str:
        """The query with each recorded series replaced by the expression that `recorded` gives for its name."""

        def expand(match: re.Match[str]) -> str:
            inner = recorded(match["name"])
            selector = Expression(self._unmask(match[0])).as_selector() if inner else None
            if selector is None:
                return match[0]
            wanted = "vector(1)"
            for label, value in selector[1].items():
                wanted = f'label_replace({wanted}, {quoted(label)}, {quoted(value.replace("$", "$$"))}, "", "")'
            on = ", ".join(map(label_name, selector[1]))
            return f"(({inner}) and on ({on}) {wanted})" if on else f"({inner})"

        names = "|".join(re.escape(name) for name in self.metric_names if recorded(name))
        plain = rf'(?<![\w:"])(?P<name>{names})(?![\w:])(\{{[^}}]*\}})?+(?!\[| offset| @)'
        return self._unmask(re.sub(plain, expand, self._masked.prettify())) if names else self.text

    def restricted(self, labels: Mapping[str, str]) -> str:
        """The query with every selector leaving out the series that have another value of these labels."""
        added = ",".join(unless_another(label, value) for label, value in labels.items())
        names = self.metric_names

        def restrict(match: re.Match[str]) -> str:
            if match["matchers"] is None:
                return f"{match[0]}{{{added}}}" if match[0] in names else match[0]
            alternatives = (f"{added},{each}" for each in match["matchers"].split(" or "))
            return f"{match['name']}{{{' or '.join(alternatives)}}}"

        return self._unmask(_TOKEN.sub(restrict, self._masked.prettify())) if labels else self.text

    def traffic(self, function: str = "rate") -> str | None:
        """A query whose series add up to all the requests behind this one, whatever their outcome."""
        for node in _walk(self._masked):
            is_ratio = isinstance(node, ast.BinaryExpr) and str(node.op) == "/"
            if is_ratio and (calls := _added_rates(node.rhs)):
                first, *others = (self._rate_of(call, function) for call in calls)
                # `or` drops a series whose labels it has seen, and a rate has lost its metric's name.
                marked = (f'label_replace({rate}, "pawl_term", "{n}", "", "")' for n, rate in enumerate(others))
                return " or ".join([first, *marked])
        for call in filter(_is_rate, _walk(self._masked)):
            selector = call.args[0].vector_selector
            by_outcome = any(self._is_an_outcome(each) for group in _alternatives(selector) for each in group)
            is_histogram = self.reads_native_histograms or self._plain(_metric_of(selector)).endswith("_bucket")
            if _is_of_one_metric(selector) and (by_outcome or is_histogram):
                return self._rate_of(call, function, of_any_outcome=True)
        return None

    def _over(self, seconds: float, function: str) -> str | None:
        """The query over another window. A rate means the same over any window, as does a ratio of two increases."""
        is_scale_free = self.as_ratio() and not any(map(_meets_a_number, _walk(self._tree)))
        if self._range_functions != {"rate"} and not (self._range_functions == {"increase"} and is_scale_free):
            return None
        text = re.sub(r"\b(rate|increase)\(", f"{function}(", self._masked.prettify())
        return self._unmask(re.sub(r"\[\w+\]", f"[{math.ceil(seconds)}s]", text))

    def _ratio_in(self, node: Any) -> Ratio | None:
        node = _bare(node)
        if not isinstance(node, ast.BinaryExpr):
            return None
        sign, left, right = str(node.op), _constant(node.lhs), _constant(node.rhs)
        if sign == "/" and right is None:
            counted = all(_is_count(side, self._plain) for side in (node.lhs, node.rhs))
            return Ratio(re.sub(r"\bincrease\(", "rate(", self._print(node.rhs))) if counted else None
        ratio = self._ratio_in(node.lhs if left is None else node.rhs)
        if ratio is None or sign in _FILTERS:
            return ratio
        if sign not in _ARITHMETIC or not (left or right) or (sign == "/" and left):
            return None
        ends = [_ARITHMETIC[sign](left or end, right or end) for end in (ratio.at_none, ratio.at_all)]
        return Ratio(ratio.denominator, *ends)

    def _rate_of(self, call: Any, function: str, of_any_outcome: bool = False) -> str:
        window = call.args[0]
        selector, text = window.vector_selector, window.prettify()
        has_buckets = self._plain(_metric_of(selector)).endswith("_bucket")

        def is_kept(matcher: Any) -> bool:
            return not (has_buckets and matcher.name == "le") and not (of_any_outcome and self._is_an_outcome(matcher))

        # Buckets overlap, and the last holds every request.
        last = ['le="+Inf"'] if has_buckets else []
        groups = [",".join([*last, *map(_spelt, filter(is_kept, group))]) for group in _alternatives(selector)]
        matchers = f"{{{' or '.join(dict.fromkeys(groups))}}}" if all(groups) else ""
        return self._unmask(f"{function}({selector.name or ''}{matchers}{text[text.rindex('[') :]})")

    def _is_an_outcome(self, matcher: Any) -> bool:
        return bool(_OUTCOME_LABEL.fullmatch(self._plain(matcher.name).replace(".", "_")))

    @property
    def _range_functions(self) -> set[str]:
        return {
            node.func.name if isinstance(node, ast.Call) else "subquery"
            for node in _walk(self._tree)
            if isinstance(node, ast.SubqueryExpr)
            or (isinstance(node, ast.Call) and any(isinstance(arg, ast.MatrixSelector) for arg in node.args))
        }

    def _print(self, masked_node: Any) -> str:
        """A node as PromQL. `str` would lose the colon of a subquery without a step."""
        return self._unmask(masked_node.prettify())

    def _plain(self, name: str) -> str:
        """The name of a metric or a label in the masked query, without any quotes."""
        return self._unmask(name).strip("\"'`")

    def _unmask(self, text: str) -> str:
        return _PLACEHOLDER.sub(lambda match: str(self._strings[int(match[1])]), text)


def _bare(node: Any) -> Any:
    return _bare(node.expr) if isinstance(node, ast.ParenExpr) else node


def _children(node: Any) -> list[Any]:
    parts = [getattr(node, name, None) for name in ("expr", "lhs", "rhs", "param", "vector_selector")]
    return [part for part in [*parts, *getattr(node, "args", [])] if part is not None]


def _walk(node: Any) -> Iterator[Any]:
    yield node
    for child in _children(node):
        yield from _walk(child)


def _lookback(node: Any) -> float:
    own = sum(span.total_seconds() for name in ("range", "offset") if (span := getattr(node, name, None)))
    return float(max(0, own) + max(map(_lookback, _children(node)), default=0))


def _is_rate(node: Any) -> bool:
    is_call = isinstance(node, ast.Call) and node.func.name in ("rate", "irate", "increase")
    return is_call and isinstance(node.args[0], ast.MatrixSelector)


def _is_of_one_metric(node: Any) -> bool:
    """Whether a selector names one metric.

    Functions drop the metric's name, and Prometheus refuses series that differ in nothing else.
    """
    return isinstance(node, ast.VectorSelector) and bool(node.name or "__name__" in _equalities(node))


def _metric_of(selector: Any) -> str:
    """A name that is not a plain word stands within the braces."""
    return str(selector.name or _equalities(selector).get("__name__", ""))


def _alternatives(selector: Any) -> list[list[Any]]:
    """The selector's lists of matchers. MetricsQL allows several, joined by `or`."""
    return list(selector.matchers.or_matchers or [selector.matchers.matchers])


def _spelt(matcher: Any) -> str:
    """A matcher of the masked query."""
    sign = next(sign for kind, sign in _MATCH_SIGNS if matcher.op == kind)
    return f'{matcher.name}{sign}"{matcher.value}"'


def _native_rates(node: Any) -> list[Any]:
    """The rates of native histograms: those within a function of histograms, other than a classic one's buckets."""
    calls = (each for each in _walk(node) if isinstance(each, ast.Call) and each.func.name.startswith("histogram_"))
    rates = (rate for call in calls for rate in _walk(call) if _is_rate(rate))
    selectors = ((rate, rate.args[0].vector_selector) for rate in rates)
    return [rate for rate, each in selectors if _is_of_one_metric(each) and not _metric_of(each).endswith("_bucket")]


def _added_rates(node: Any) -> list[Any]:
    """The first rate in an expression and those added to it, as in successes plus failures."""
    if _is_rate(node):
        return [node]
    found = list(filter(None, map(_added_rates, _children(node))))
    is_sum = isinstance(node, ast.BinaryExpr) and str(node.op) == "+"
    return [call for calls in (found if is_sum else found[:1]) for call in calls]


def _meets_a_number(node: Any) -> bool:
    """Whether a count is compared with or added to a constant, which ties the query to its own window."""
    if not isinstance(node, ast.BinaryExpr) or str(node.op) in ("*", "/"):
        return False
    return any(_is_count(one) and _constant(other) for one, other in ((node.lhs, node.rhs), (node.rhs, node.lhs)))


def _is_count(node: Any, plain: Callable[[str], str] = str) -> bool:
    """Whether it is events per second, summed or filtered but not scaled or averaged. A histogram's `_sum` is not."""
    node = _bare(node)
    if _is_rate(node):
        return not plain(_metric_of(node.args[0].vector_selector)).endswith("_sum")
    if isinstance(node, ast.Call) and node.func.name == "histogram_count":
        return _is_count(node.args[0], plain)
    if isinstance(node, ast.Call) and node.func.name == "clamp_min":  # Against a division by zero.
        return (_constant(node.args[1]) or 0) < 1e-6 and _is_count(node.args[0], plain)
    if isinstance(node, ast.AggregateExpr):
        return str(node.op) == "sum" and _is_count(node.expr, plain)
    if not isinstance(node, ast.BinaryExpr):
        return False
    return str(node.op) in ("+", "-", ">", "!=", *_FILTERS) and _is_count(node.lhs, plain)


def _equalities(selector: Any) -> dict[str, str]:
    return {m.name: m.value for m in selector.matchers.matchers if m.op == ast.MatchOp.Equal}


def _constant(node: Any) -> float | None:
    node = _bare(node)
    if isinstance(node, ast.NumberLiteral):
        return float(node.val)
    if isinstance(node, ast.BinaryExpr):
        left, right = _constant(node.lhs), _constant(node.rhs)
        if left is not None and right and str(node.op) in _ARITHMETIC:
            return float(_ARITHMETIC[str(node.op)](left, right))
    return None
