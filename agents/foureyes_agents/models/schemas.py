"""Strict JSON schemas for a step's output and tools, and how a client is told of them."""

import re
import sys
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, cast

from autogen_core.models import ChatCompletionClient
from autogen_core.tools import ParametersSchema, ToolSchema
from pydantic import BaseModel

from foureyes import limits
from foureyes.masking import MARK
from foureyes.skills import Tool


@lru_cache(maxsize=256)
def strict_schema(model: type[BaseModel]) -> dict[str, Any]:
    """Every property required, no others allowed, and no defaults or marks."""
    from openai import pydantic_function_tool  # Slow to import, and needed only once there is a model.

    schema = dict(pydantic_function_tool(model)["function"]["parameters"])
    _drop_defaults(schema)
    return schema


def _drop_defaults(schema: dict[str, Any]) -> None:
    schema.pop("default", None)
    schema.pop(MARK, None)
    parts = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
    for part in [*parts, *schema.get("anyOf", ()), *schema.get("prefixItems", ()), schema.get("items")]:
        if isinstance(part, dict):
            _drop_defaults(part)


def tool_schema(tool: Tool) -> ToolSchema:
    parameters = cast(ParametersSchema, strict_schema(tool.arguments))
    return ToolSchema(name=tool.name, description=tool.description, parameters=parameters, strict=True)


def citing(schema: dict[str, Any], *groups: Sequence[str]) -> dict[str, Any]:
    """A decision's schema, with its citations held to these choices. Each group needs one cited."""
    choices = [it for group in groups for it in group]
    if not 0 < len(choices) <= limits.CITATIONS or "citations" not in schema["properties"]:
        return schema
    # Without a most, a small model may repeat itself until it is cut off.
    counts = {"minItems": sum(map(bool, groups)), "maxItems": len(choices)}
    cited = {"type": "array", "items": {"type": "string", "enum": choices}, **counts}
    return {**schema, "properties": {**schema["properties"], "citations": cited}}


def output_arguments(
    client: ChatCompletionClient, output: type[BaseModel], schema: dict[str, Any]
) -> dict[str, Any]:
    """The arguments of `client.create` that hold its reply to the output's schema, where it has any."""
    openai = sys.modules.get("autogen_ext.models.openai")
    if openai and isinstance(client, openai.BaseOpenAIChatCompletionClient):
        # With `json_output` this client parses the reply itself. It then raises on a bad one before the
        # text and the usage can be recorded, and prints a good one in a warning.
        name = re.sub("[^A-Za-z0-9_-]", "_", output.__name__)[:64]
        strict = {"name": name, "strict": True, "schema": schema}
        return {"extra_create_args": {"response_format": {"type": "json_schema", "json_schema": strict}}}
    return {"json_output": output} if client.model_info.get("structured_output") else {}
