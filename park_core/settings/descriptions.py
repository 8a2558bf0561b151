"""The description and the constraints of each parameter, taken from the schema."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

from park_core.settings.schema import Settings

CONSTRAINT_FORMATS = {
    "minimum": ">= {:g}",
    "exclusiveMinimum": "> {:g}",
    "maximum": "<= {:g}",
    "exclusiveMaximum": "< {:g}",
    "enum": "one of {}",
    "minLength": "at least {} characters",
    "minItems": "at least {} entries",
    "maxItems": "at most {} entries",
    "pattern": "matches {}",
}

type Schema = dict[str, Any]  # a JSON schema


@dataclass(frozen=True)
class ParameterDescription:
    """What a parameter means, and which values it takes. `constraints` also says whether a bound is exclusive."""

    text: str
    constraints: str
    minimum: float
    maximum: float

    def clip_range(self, limit: float) -> tuple[float, float]:
        """Return the minimum and the maximum, each within ±`limit`."""
        return max(self.minimum, -limit), min(self.maximum, limit)


def describe_parameter(name: str) -> ParameterDescription:
    """Return the description of the parameter with the dotted `name`."""
    schema = _get_root_schema()
    for key in name.split("."):
        if "properties" in schema:
            schema = _resolve_schema(schema["properties"][key])
        else:  # `key` is a camera's name
            patterns = list(schema.get("patternProperties", {}).values())
            schema = _resolve_schema(patterns[0] if patterns else schema["additionalProperties"])
    bounds: dict[str, float] = {"exclusiveMinimum": -math.inf, "exclusiveMaximum": math.inf, **schema}
    return ParameterDescription(
        schema["description"],
        _format_constraints(schema),
        bounds.get("minimum", bounds["exclusiveMinimum"]),
        bounds.get("maximum", bounds["exclusiveMaximum"]),
    )


@cache
def _get_root_schema() -> Schema:
    return Settings.model_json_schema()


def _resolve_schema(schema: Schema) -> Schema:
    """Follow a reference, and reduce an optional type to the type itself."""
    if "anyOf" in schema:
        schema = schema["anyOf"][0] | schema
    if "$ref" in schema:
        schema = _get_root_schema()["$defs"][schema["$ref"].rpartition("/")[2]] | schema
    return schema


def _format_constraints(schema: Schema) -> str:
    constraints = [text.format(schema[key]) for key, text in CONSTRAINT_FORMATS.items() if key in schema]
    entries = schema.get("prefixItems") or [schema.get("items", {})]
    for index, entry in enumerate(entries, start=1):
        if entry and (entry_constraints := _format_constraints(_resolve_schema(entry))):
            constraints.append(f"{f'entry {index}' if len(entries) > 1 else 'each entry'}: {entry_constraints}")
    return ", ".join(constraints)
