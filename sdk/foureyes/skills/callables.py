"""A step's tools and actions as plain functions, which any agent framework can offer to its model."""

import inspect
from collections.abc import Awaitable, Callable
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError
from pydantic.fields import FieldInfo

from foureyes.codec.payloads import printable
from foureyes.errors import FoureyesError, StepFailed
from foureyes.skills.failures import is_passing
from foureyes.skills.functions import Offered

PlainFunction = Callable[..., Awaitable[str]]

_BOUNDS = ("gt", "ge", "lt", "le", "multiple_of", "min_length", "max_length", "pattern")
_ERROR_CHARS = 1_000


def faults_of(error: ValidationError) -> str:
    faults = error.errors(include_url=False, include_input=False)[:10]
    return "; ".join(f"{'.'.join(map(str, it['loc'])) or 'JSON'}: {it['msg']}" for it in faults)


def as_callable(
    it: Offered,
    call: Callable[[Offered, BaseModel], Awaitable[str]],
    fail_step: Callable[[FoureyesError], None],
) -> PlainFunction:
    """It takes the fields of `it.arguments` by name, and gives text for a model.

    Some frameworks tell the model of any error, and some end on it. So a tool's own error is always text,
    and one that is about the step goes to `fail_step` before a framework can catch it.
    """

    async def function(**arguments: Any) -> str:
        try:
            checked = it.takes.validate(arguments)
        except ValidationError as error:
            return f"Error: the arguments are not valid: {faults_of(error)}"
        try:
            return await call(it, checked)
        except Exception as error:
            if isinstance(error, FoureyesError) and (isinstance(error, StepFailed) or is_passing(error)):
                fail_step(error)
                raise
            return f"Error: the tool failed: {printable(str(error))[:_ERROR_CHARS] or type(error).__name__}"

    parameters = [_parameter(name, field) for name, field in it.arguments.model_fields.items()]
    function.__name__ = function.__qualname__ = it.name
    function.__doc__ = it.description or it.name  # LangChain refuses a function with none
    function.__annotations__ = {each.name: each.annotation for each in parameters} | {"return": str}
    function.__dict__["__signature__"] = inspect.Signature(parameters, return_annotation=str)
    return function


def _parameter(name: str, field: FieldInfo) -> inspect.Parameter:
    """With what a model should know of the field, and none of its validators, which must not run twice."""
    told = {key: getattr(it, key) for it in field.metadata for key in _BOUNDS if hasattr(it, key)}
    told = {key: it for key, it in (told | {"description": field.description}).items() if it is not None}
    hint: Any = Annotated[field.annotation, Field(**told)] if told else field.annotation
    needs_value = field.is_required() or field.default_factory_takes_validated_data
    default = inspect.Parameter.empty if needs_value else field.get_default(call_default_factory=True)
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=hint)
