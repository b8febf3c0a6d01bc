"""The configuration's JSON Schema, for editors and for checks in CI."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from pawl.config.settings import Config
from pawl.domain.objects import Json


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
