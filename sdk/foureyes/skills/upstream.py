"""What a step needs of a tool that an MCP server runs. The step's definition pins how it is defined."""

from decimal import Decimal
from typing import Any, ClassVar, Protocol

from pydantic import BaseModel, ConfigDict

from foureyes.codec.exact_json import fraction
from foureyes.errors import StepFailed
from foureyes.skills.step import Step

TOOL_ERROR = "tool_error"
"""How a run or an action ends when an MCP tool answers with an error."""

Listings = dict[object, dict[str, Any]]
"""The tools of each server that has been asked, by name."""


class Arguments(BaseModel):
    """Of a tool that has a JSON Schema and no Python type. They are kept exactly as they are given."""

    model_config = ConfigDict(extra="allow")
    pinned: ClassVar[dict[str, Any]]

    @classmethod
    def check(cls, arguments: dict[str, Any]) -> None:
        """Raises `InvalidInput` unless they fit the schema."""

    @classmethod
    def model_json_schema(cls, *_: Any, **__: Any) -> dict[str, Any]:
        return {"properties": {}, **{key: it for key, it in cls.pinned.items() if key != "$schema"}}


class Upstream(Protocol):
    name: str

    def definition(self, listings: Listings) -> dict[str, Any]:
        """As its server gives it now."""

    def arguments(self, step: Step) -> type[Arguments]: ...

    async def check(self, step: Step, arguments: dict[str, Any]) -> None:
        """Raises unless the server is there, the tool is as it was pinned, and the arguments fit it."""

    async def close(self) -> None: ...


def pin_of(name: str, step: Step) -> dict[str, Any]:
    if name not in step.mcp:
        raise StepFailed(
            f"The workflow '{step.workflow}' does not pin the MCP tool '{name}'. Publish it from the app."
        )
    return step.mcp[name]


def error_in(result: dict[str, Any]) -> str | None:
    """What the tool said, if its result is an error."""
    if not result["isError"]:
        return None
    return "\n".join(it["text"] for it in result["content"] if "text" in it) or "It gave no reason."


def with_numbers(value: Any) -> Any:
    """A `Decimal` is sent as a number. Elsewhere, with no type to say so, it would be written as text."""
    if isinstance(value, dict):
        return {key: with_numbers(it) for key, it in value.items()}
    if isinstance(value, list | tuple):
        return list(map(with_numbers, value))
    if isinstance(value, Decimal) and value.is_finite():
        return (
            int(value) if value == value.to_integral_value() and abs(value) < 2**63 else fraction(str(value))
        )
    return value
