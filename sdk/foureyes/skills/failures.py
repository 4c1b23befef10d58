"""A call's error as part of its record, and as an error again for an attempt that resumes."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from foureyes.codec.payloads import printable
from foureyes.errors import FoureyesError, LeaseLost


def is_passing(error: BaseException) -> bool:
    """Whether it is an outage, and so says nothing of the step's code or of what that asked."""
    return isinstance(error, LeaseLost) or (isinstance(error, FoureyesError) and error.retryable)


def facts_of(error: Exception) -> dict[str, str | bool]:
    facts: dict[str, str | bool] = {"error": type(error).__name__, "error_module": type(error).__module__}
    return facts | {"passing": True} if is_passing(error) else facts


def payload_of(error: Exception) -> dict[str, Any]:
    text = printable(str(error))
    is_plain = all(type(it) is int or (type(it) is str and it == printable(it)) for it in error.args)
    return {"error": text, "args": error.args} if is_plain and error.args != (text,) else {"error": text}


def raised_again(facts: Mapping[str, Any], payload: Mapping[str, Any]) -> Exception:
    """With the same text, and of the same class if that can be made. Nothing is imported for it."""
    kind = getattr(sys.modules.get(facts["error_module"]), facts["error"], None)
    if isinstance(kind, type) and issubclass(kind, Exception):
        with suppress(Exception):  # its constructor may want anything
            if str(error := kind(*payload.get("args", [payload["error"]]))) == payload["error"]:
                return error
    return Exception(payload["error"])


def can_be_raised_again(error: Exception) -> bool:
    again = raised_again(facts_of(error), payload_of(error))
    return (type(again), again.args, vars(again)) == (type(error), error.args, vars(error))
