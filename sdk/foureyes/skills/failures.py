"""A call's error as the facts of its record, and as an error again for an attempt that resumes."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from foureyes.errors import FoureyesError, LeaseLost


def is_passing(error: BaseException) -> bool:
    """Whether it is an outage, and so says nothing of the step's code or of what that asked."""
    return isinstance(error, LeaseLost) or (isinstance(error, FoureyesError) and error.retryable)


def facts_of(error: Exception) -> dict[str, str | bool]:
    facts: dict[str, str | bool] = {"error": type(error).__name__, "error_module": type(error).__module__}
    return facts | {"passing": True} if is_passing(error) else facts


def raised_again(facts: Mapping[str, Any], text: str) -> Exception:
    """With the same class and text, and none of its other attributes. Nothing is imported for it."""
    kind = getattr(sys.modules.get(facts["error_module"]), facts["error"], None)
    bases = kind.__mro__ if isinstance(kind, type) and issubclass(kind, Exception) else ()
    with suppress(Exception):  # its constructor may want more than a text
        if bases and str(error := bases[0](text)) == text:
            assert isinstance(error, Exception)
            return error
    members = {"__init__": Exception.__init__, "__str__": lambda _: text}
    for base in (it for it in bases if issubclass(it, Exception)):
        with suppress(TypeError):  # it cannot be subclassed
            twin: Exception = type(facts["error"], (base,), members)(text)
            return twin
    return Exception(text)
