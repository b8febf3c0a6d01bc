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
_OUTCOME_LABELS = {"code", "status", "status_code", "response_code", "grpc_code", "http_status", "result", "outcome"}
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_FILTERS = ("and", "or", "unless")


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
        return {node.name for node in _walk(self._tree) if isinstance(node, ast.VectorSelector) and node.name}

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
        if not isinstance(node, ast.VectorSelector) or not node.name or node.offset:
            return None
        labels = _equalities(node)
        return (node.name, labels) if len(labels) == len(node.matchers.matchers) else None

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
        """The query over the last two samples within so many seconds, where that keeps its meaning."""
        return self._over(seconds, "irate")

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
                wanted = f'label_replace({wanted}, "{label}", {json.dumps(value.replace("$", "$$"))}, "", "")'
            return f"(({inner}) and on ({', '.join(selector[1])}) {wanted})" if selector[1] else f"({inner})"

        names = "|".join(re.escape(name) for name in self.metric_names if recorded(name))
        plain = rf'(?<![\w:"])(?P<name>{names})(?![\w:])(\{{[^}}]*\}})?+(?!\[| offset| @)'
        return self._unmask(re.sub(plain, expand, self._masked.prettify())) if names else self.text

    def restricted(self, labels: Mapping[str, str]) -> str:
        """The query with every selector leaving out the series that have another value of these labels."""
        added = ",".join(f"{label}=~{json.dumps(re.escape(value) + '|')}" for label, value in labels.items())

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
                first, *others = (self._rate_of(call, set(), function) for call in calls)
                # `or` drops a series whose labels it has seen, and a rate has lost its metric's name.
                marked = (f'label_replace({rate}, "pawl_term", "{n}", "", "")' for n, rate in enumerate(others))
                return " or ".join([first, *marked])
        for call in filter(_is_rate, _walk(self._masked)):
            selector = call.args[0].vector_selector
            by_outcome = any(matcher.name in _OUTCOME_LABELS for matcher in selector.matchers.matchers)
            is_plain = _is_of_one_metric(selector) and not selector.matchers.or_matchers
            if is_plain and (by_outcome or (selector.name or "").endswith("_bucket")):
                return self._rate_of(call, _OUTCOME_LABELS, function)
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
            counted = _is_count(node.lhs) and _is_count(node.rhs)
            return Ratio(re.sub(r"\bincrease\(", "rate(", self._print(node.rhs))) if counted else None
        ratio = self._ratio_in(node.lhs if left is None else node.rhs)
        if ratio is None or sign in _FILTERS:
            return ratio
        if sign not in _ARITHMETIC or not (left or right) or (sign == "/" and left):
            return None
        ends = [_ARITHMETIC[sign](left or end, right or end) for end in (ratio.at_none, ratio.at_all)]
        return Ratio(ratio.denominator, *ends)

    def _rate_of(self, call: Any, without: set[str], function: str) -> str:
        window = call.args[0]
        text, is_histogram = window.prettify(), (window.vector_selector.name or "").endswith("_bucket")
        for label in without | {"le"} if is_histogram else without:
            text = re.sub(rf'(?<=[{{,]){label}(=~|!~|!=|=)"pawl_string_\d+",?', "", text)
        if is_histogram:  # Its buckets overlap, and the last holds every request.
            text = re.sub(r"\{|(?=\[)", lambda at: '{le="+Inf",' if at[0] else '{le="+Inf"}', text, count=1)
        return self._unmask(f"{function}({text})")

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


def _is_count(node: Any) -> bool:
    """Whether it is events per second, summed or filtered but not scaled or averaged. A histogram's `_sum` is not."""
    node = _bare(node)
    if _is_rate(node):
        return not (node.args[0].vector_selector.name or "").endswith("_sum")
    if isinstance(node, ast.Call) and node.func.name == "clamp_min":  # Against a division by zero.
        return (_constant(node.args[1]) or 0) < 1e-6 and _is_count(node.args[0])
    if isinstance(node, ast.AggregateExpr):
        return str(node.op) == "sum" and _is_count(node.expr)
    if not isinstance(node, ast.BinaryExpr):
        return False
    return str(node.op) in ("+", "-", ">", "!=", *_FILTERS) and _is_count(node.lhs)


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
