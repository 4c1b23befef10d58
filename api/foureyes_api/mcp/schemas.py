"""A workflow's input schema as a tool's, which must be that of an object."""

from typing import Any

from foureyes_api.mcp.protocol import Json

REQUEST = "request"

_DEFINITIONS = ("$defs", "definitions")
_BY_NAME = (*_DEFINITIONS, "properties", "patternProperties", "dependentSchemas")
_DATA = ("const", "default", "enum", "examples")


def as_object(schema: Json) -> Json | None:
    """`None` unless it takes only objects. A model that holds itself has just a `$ref` at its top."""
    match schema:
        case {"type": "object"}:
            return schema
        case {"$ref": str(ref), "$defs": dict(definitions), **rest} if not rest:
            target = definitions.get(ref.removeprefix("#/$defs/"))
            if isinstance(target, dict) and target.get("type") == "object":
                return {**target, "$defs": definitions}
    return None


def wrapped(schema: Json) -> Json:
    """That of an object whose one field, `request`, has this schema."""
    top = {}
    if "$id" not in schema:  # with one, its references stay within it wherever it is put
        schema = _moved(schema)
        top = {name: schema.pop(name) for name in ("$schema", *_DEFINITIONS) if name in schema}
    outer = {"properties": {REQUEST: schema}, "required": [REQUEST], "additionalProperties": False}
    return {"type": "object", **outer, **top}


def with_field(schema: Json, name: str, field: Json) -> Json:
    return {**schema, "properties": {**schema.get("properties", {}), name: field}}


def _moved(schema: Any) -> Any:
    """A copy whose pointers lead to the same places from inside `request`. Definitions stay at the top."""
    if isinstance(schema, list):
        return list(map(_moved, schema))
    if not isinstance(schema, dict) or "$id" in schema:
        return schema
    copy = {}
    for keyword, value in schema.items():
        if keyword in _BY_NAME:
            value = {name: _moved(it) for name, it in value.items()}
        elif keyword == "$ref":
            first, *path = value.split("/")
            if first == "#" and not (path and path[0] in _DEFINITIONS):
                value = "/".join(["#", "properties", REQUEST, *path])
        elif keyword not in _DATA:
            value = _moved(value)
        copy[keyword] = value
    return copy
