"""Finds, reads and validates the configuration file, and gives its JSON Schema for editors and checks in CI."""

import os
import re
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError
from ruamel.yaml.events import Event, ScalarEvent

from pawl.config.error_messages import explain_by_line, yaml_problem
from pawl.config.files import check_yaml_limits, expand_user, odd_spaces_in, read_text
from pawl.config.settings import Config
from pawl.domain.errors import UsageError
from pawl.domain.objects import Json

_CURLY_QUOTED = re.compile(r"[\u2018-\u201e](?:.*[\u2018-\u201e]|[^\u2018-\u201e]*)", re.DOTALL)
"""A value between curly quotes, or what is left of one that a comma has cut short."""


def locate(path: Path | None) -> Path | None:
    """The configuration file's absolute path, from `path` or else from PAWL_CONFIG. None if neither is given."""
    chosen = path or os.environ.get("PAWL_CONFIG")
    return expand_user(chosen).absolute() if chosen else None


def load(path: Path | None) -> Config:
    return Config() if path is None else parse(read_text(path), str(path))


class _Constructor(SafeConstructor):
    """Reads a bare date as text, as Kubernetes does. No setting is a timestamp."""


_Constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def parse(text: str, name: str) -> Config:
    tree, document = document_in(text, name)
    try:
        return Config.model_validate({} if document is None else document)
    except ValidationError as error:
        raise UsageError(f"{name}: {explain_by_line(error, tree, Config)}{odd_spaces_in(text)}") from error


def document_in(text: str, name: str) -> tuple[Any, Any]:
    """A YAML document as nodes, which know their lines, and as plain values. Both are None if it is empty."""
    reader = YAML(typ="safe", pure=True)
    reader.Constructor = _Constructor
    try:
        check_yaml_limits(_refusing_curly_quotes(YAML(typ="safe", pure=True).parse(text), name), name)
        with warnings.catch_warnings(action="ignore"):  # They quote the file's lines.
            tree = reader.compose(text)
            return tree, reader.constructor.construct_document(tree) if tree else None
    except RecursionError as error:
        raise UsageError(f"{name} is nested too deeply") from error
    except (YAMLError, ValueError, TypeError, LookupError, AttributeError, AssertionError, OverflowError) as error:
        raise UsageError(f"{name} is not valid YAML: {yaml_problem(error)}{odd_spaces_in(text)}") from error


def _refusing_curly_quotes(events: Iterable[Event], name: str) -> Iterator[Event]:
    """YAML keeps the quotes that a word processor types as part of the value, so a pattern would match nothing."""
    for event in events:
        if isinstance(event, ScalarEvent) and not event.style and _CURLY_QUOTED.fullmatch(event.value):
            where = f"{name}: line {event.start_mark.line + 1}"
            raise UsageError(f'{where}: YAML does not take curly quotes as quotes. Type straight ones: "')
        yield event


class _SchemaGenerator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        """Also allows null, which a list or a section holds when all its items are commented out."""
        shape = super().default_schema(schema)
        if "$ref" in shape:
            shape.pop("default", None)  # The section states its own.
            return {"anyOf": [shape, {"type": "null"}]}
        return shape | {"type": [shape["type"], "null"]} if shape.get("type") in ("array", "object") else shape


def json_schema() -> Json:
    shape = Config.model_json_schema(schema_generator=_SchemaGenerator)
    return {"$schema": GenerateJsonSchema.schema_dialect, **shape, "title": "Pawl's configuration"}
