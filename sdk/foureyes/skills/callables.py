"""A step's tools and actions as plain functions, which any agent framework can offer to its model."""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any

from pydantic import BaseModel, ValidationError

from foureyes.skills.functions import Offered

PlainFunction = Callable[..., Awaitable[str]]


def faults_of(error: ValidationError) -> str:
    faults = error.errors(include_url=False, include_input=False)[:10]
    return "; ".join(f"{'.'.join(map(str, it['loc'])) or 'JSON'}: {it['msg']}" for it in faults)


def as_callable(it: Offered, call: Callable[[Offered, BaseModel], Awaitable[str]]) -> PlainFunction:
    """It takes the fields of `it.arguments` by name, and gives text for a model."""

    async def function(**arguments: Any) -> str:
        try:
            checked = it.takes.validate(arguments)
        except ValidationError as error:
            return f"Error: the arguments are not valid: {faults_of(error)}"
        return await call(it, checked)

    parameters = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=inspect.Parameter.empty
            if field.is_required()
            else field.get_default(call_default_factory=True),
            annotation=field.annotation,
        )
        for name, field in it.arguments.model_fields.items()
    ]
    function.__name__ = function.__qualname__ = it.name
    function.__doc__ = it.description
    function.__annotations__ = {each.name: each.annotation for each in parameters} | {"return": str}
    function.__dict__["__signature__"] = inspect.Signature(parameters, return_annotation=str)
    return function
