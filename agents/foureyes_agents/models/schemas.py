"""Strict JSON schemas for a step's output and tools, and how a client is told of them."""

import re
import sys
from functools import lru_cache
from typing import Any, cast

from autogen_core.models import ChatCompletionClient
from autogen_core.tools import ParametersSchema, ToolSchema
from pydantic import BaseModel

from foureyes.skills import Tool


@lru_cache(maxsize=256)
def strict_schema(model: type[BaseModel]) -> dict[str, Any]:
    """Every property required, no others allowed, and no defaults."""
    from openai import pydantic_function_tool  # Slow to import, and needed only once there is a model.

    schema = dict(pydantic_function_tool(model)["function"]["parameters"])
    _drop_defaults(schema)
    return schema


def _drop_defaults(schema: dict[str, Any]) -> None:
    schema.pop("default", None)
    parts = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
    for part in [*parts, *schema.get("anyOf", ()), schema.get("items")]:
        if isinstance(part, dict):
            _drop_defaults(part)


def tool_schema(tool: Tool) -> ToolSchema:
    parameters = cast(ParametersSchema, strict_schema(tool.arguments))
    return ToolSchema(name=tool.name, description=tool.description, parameters=parameters, strict=True)


def output_arguments(client: ChatCompletionClient, output: type[BaseModel]) -> dict[str, Any]:
    """The arguments of `client.create` that hold its reply to the output's schema, where it has any."""
    openai = sys.modules.get("autogen_ext.models.openai")
    if openai and isinstance(client, openai.BaseOpenAIChatCompletionClient):
        # With `json_output` this client parses the reply itself. It then raises on a bad one before the
        # text and the usage can be recorded, and prints a good one in a warning.
        name = re.sub("[^A-Za-z0-9_-]", "_", output.__name__)[:64]
        schema = {"name": name, "strict": True, "schema": strict_schema(output)}
        return {"extra_create_args": {"response_format": {"type": "json_schema", "json_schema": schema}}}
    return {"json_output": output} if client.model_info.get("structured_output") else {}
