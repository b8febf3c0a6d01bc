"""Service level objectives, and the limits on their queries."""

import re
from typing import Annotated

import promql_parser
from pydantic import AfterValidator, Field

from pawl.config.section import Namespace, Section

MAX_QUERY_LENGTH = 4_000
MAX_QUERY_OPERATORS = 100


def count_operators(query: str) -> int:
    """Counts a query's operators and opening brackets, outside strings."""
    return len(re.findall(r"[-+*/%^(<>]|\b(?:and|or|unless)\b", re.sub(r'"[^"]*"', "", query)))


def valid_promql(query: str) -> str:
    if len(query) > MAX_QUERY_LENGTH:
        raise ValueError(f"is longer than the limit of {MAX_QUERY_LENGTH:,} characters")
    if count_operators(query) > MAX_QUERY_OPERATORS:
        raise ValueError(f"is nested too deeply: the limit is {MAX_QUERY_OPERATORS} operators and brackets")
    try:
        promql_parser.parse(query)
    except ValueError as error:
        raise ValueError(f"not valid PromQL: {error}") from error
    return query


Query = Annotated[str, Field(max_length=MAX_QUERY_LENGTH), AfterValidator(valid_promql)]


class Slo(Section):
    """A query for which higher is worse. A value above max is a symptom."""

    name: str = Field(min_length=1)
    namespace: Namespace
    query: Query
    max: float
    verify_query: Query | None = None
