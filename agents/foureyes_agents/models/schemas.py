"""The JSON schemas of a step's output and tools, as a model is shown them and as a server is sent them."""

import re
import sys
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, cast

from autogen_core.models import ChatCompletionClient
from autogen_core.tools import ParametersSchema, ToolSchema
from pydantic import BaseModel

from foureyes import limits
from foureyes.privacy.masking import MARK
from foureyes.skills.functions import Offered
from foureyes_agents.models.calls import ProviderClient

Schema = dict[str, Any]

# What OpenAI's strict mode takes. The type holds a reply to the rest.
_SHAPE = {"type", "title", "description", "enum", "const", "$ref", "$defs", "anyOf", "items"}
_OF_OBJECTS = {"properties", "required", "additionalProperties"}
_CONSTRAINTS = {"pattern", "format", "minItems", "maxItems", "multipleOf"}
_CONSTRAINTS |= {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
_FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
_LOOKS_AROUND = re.compile(r"\(\?<?[=!]")
_MOST_DEPTH, _MOST_PROPERTIES, _MOST_CHOICES = 10, 5_000, 1_000


@lru_cache(maxsize=256)
def schema_of(model: type[BaseModel]) -> Schema:
    schema = model.model_json_schema()
    for part, _ in _parts(schema):
        part.pop(MARK, None)
    return schema


def _parts(schema: Any, depth: int = 0) -> Iterator[tuple[Schema, int]]:
    """It and every schema within it, each with the number of objects around it."""
    if isinstance(schema, dict):
        yield schema, depth
        for part in schema.get("properties", {}).values():
            yield from _parts(part, depth + 1)
        within = [*schema.get("$defs", {}).values(), schema.get("items"), schema.get("additionalProperties")]
        for part in [
            *within,
            *(it for key in ("anyOf", "oneOf", "prefixItems") for it in schema.get(key, ())),
        ]:
            yield from _parts(part, depth)


def sendable(schema: Schema, wants_strict: bool = True, *, constrains: bool = True) -> tuple[Schema, bool]:
    """The schema within what servers take, and whether it is strict: every property required, and no others.

    One with an open dictionary, or with a value of no type, cannot be strict.
    """
    parts = list(_parts(schema))
    is_strict = (
        wants_strict
        and all(_is_closed(it) and depth <= _MOST_DEPTH for it, depth in parts)
        and sum(len(it.get("properties", ())) for it, _ in parts) <= _MOST_PROPERTIES
        and sum(len(it.get("enum", ())) for it, _ in parts) <= _MOST_CHOICES
    )
    allowed = _SHAPE | _OF_OBJECTS | (_CONSTRAINTS if constrains else set())
    if root := schema.get("$ref"):  # as a recursive model has
        schema = {**schema["$defs"][root.rpartition("/")[2]], "$defs": schema["$defs"]}
    return _rewritten(schema, allowed if is_strict else None), is_strict


def _is_closed(schema: Schema) -> bool:
    if schema.get("type") == "object":
        return "properties" in schema and not schema.get("additionalProperties")
    if schema.get("type") == "array":
        return "items" in schema or "prefixItems" in schema
    return any(key in schema for key in ("type", "$ref", "anyOf", "oneOf"))


def _rewritten(schema: Any, allowed: set[str] | None) -> Any:
    """`allowed` is `None` unless it is to be strict."""
    if not isinstance(schema, dict):
        return schema
    new = dict(schema)
    if "oneOf" in new:
        new["anyOf"] = new.pop("oneOf")
    if members := new.pop("prefixItems", None):
        distinct = [it for at, it in enumerate(members) if it not in members[:at]]
        new["items"] = {"anyOf": distinct} if distinct[1:] else distinct[0]
    if new.get("type") == "array":
        new.setdefault("items", {})
    for key in new.keys() & {"properties", "patternProperties", "$defs"}:
        new[key] = {name: _rewritten(it, allowed) for name, it in new[key].items()}
    for key in new.keys() & {"items", "additionalProperties"}:
        new[key] = _rewritten(new[key], allowed)
    if "anyOf" in new:
        new["anyOf"] = [_rewritten(it, allowed) for it in new["anyOf"]]
    if _LOOKS_AROUND.search(new.get("pattern", "")):  # as a `Decimal`'s does
        del new["pattern"]
    if allowed is None:
        return new
    if "$ref" in new:
        return {"$ref": new["$ref"]}
    if "properties" in new:
        new |= {"required": list(new["properties"]), "additionalProperties": False}
    return {key: it for key, it in new.items() if key in allowed and (key != "format" or it in _FORMATS)}


def tool_schema(tool: Offered) -> ToolSchema:
    # A strict schema would have a model give every argument, and an MCP tool's often exclude each other.
    schema, is_strict = sendable(schema_of(tool.arguments), wants_strict=tool._upstream is None)
    parameters = cast(ParametersSchema, schema)
    return ToolSchema(name=tool.name, description=tool.description, parameters=parameters, strict=is_strict)


def citing(schema: Schema, **groups: Sequence[str]) -> Schema:
    """A decision's schema, with its citations held to these choices. Each group needs one cited.

    A strict schema cannot say that of one list, so two groups are asked for as two lists.
    """
    # Without a most, a small model may repeat itself until it is cut off.
    lists = {
        name: {
            "type": "array",
            "items": {"type": "string", "enum": [*it]},
            "minItems": 1,
            "maxItems": len(it),
        }
        for name, it in groups.items()
        if it
    }
    if not 0 < sum(map(len, groups.values())) <= limits.CITATIONS or "citations" not in schema["properties"]:
        return schema
    both = {"type": "object", "properties": lists, "required": list(lists)}
    cited = both if len(lists) > 1 else next(iter(lists.values()))
    return {**schema, "properties": {**schema["properties"], "citations": cited}}


def output_arguments(client: ChatCompletionClient, output: type[BaseModel], schema: Schema) -> dict[str, Any]:
    """The arguments of `client.create` that hold its reply to the output's schema, where it has any."""
    openai = sys.modules.get("autogen_ext.models.openai")
    if not (
        isinstance(client, ProviderClient)
        or (openai and isinstance(client, openai.BaseOpenAIChatCompletionClient))
    ):
        return {"json_output": output} if client.model_info.get("structured_output") else {}
    # With `json_output` this client parses the reply itself. It then raises on a bad one before the
    # text and the usage can be recorded, and prints a good one in a warning.
    schema, is_strict = sendable(schema)
    if schema.get("type") != "object":  # which no server takes
        return {}
    shape = {
        "name": re.sub("[^A-Za-z0-9_-]", "_", output.__name__)[:64],
        "strict": is_strict,
        "schema": schema,
    }
    return {"extra_create_args": {"response_format": {"type": "json_schema", "json_schema": shape}}}
