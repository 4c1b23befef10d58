"""What a skill knows of something that it may wait for."""

import re
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, Generic, TypeVar

from pydantic import TypeAdapter

from foureyes.codec.typed import ValueType
from foureyes.errors import InvalidInput

Result = TypeVar("Result")


class Wait(ABC, Generic[Result]):
    """An event, a timer, a form or a child run. A workflow has it as a node, or a skill lists it."""

    def __init__(self, name: str, result: Any) -> None:
        if not (isinstance(name, str) and re.fullmatch(r"[a-z][a-z0-9_-]{0,62}", name)):
            raise InvalidInput(
                f"The first argument of {type(self).__name__} is its name, in lower case, "
                f"and not {name!r:.70}."
            )
        self.name = name.replace("-", "_")
        """Of its node."""
        self._result: TypeAdapter[Result] = TypeAdapter(result)

    @cached_property
    def _gives(self) -> ValueType:
        return ValueType(self._result)

    def _given(self, value: Any) -> Any:
        """What a skill's `value` is sent as. Raises `ValueError` if the host could not use it."""
        return value

    @abstractmethod
    def _node(self, source: str | None) -> dict[str, Any]:
        """Its own fields in a definition. `source` is the node whose output it is given."""
