"""Writing and reading a value of a declared type. What is written is read back, and must be equal."""

import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from enum import Enum
from functools import lru_cache
from typing import Any, Literal

import orjson
from pydantic import PydanticUndefinedAnnotation, PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import SchemaSerializer, SchemaValidator, to_json

from foureyes.codec import exact_json
from foureyes.codec.exact_json import LongDecimal, Place, Unfaithful, check_finite, fields_of, leaves
from foureyes.codec.spellings import Spellings
from foureyes.privacy.detectors import mask_text

Route = Literal["input", "output", "message"]
"""An output has the keys of its type's serialization schema, and the others those of its validation schema.

Under `Any`, an input or an output may hold a date or a model, since its reader may declare that type. A
message is read as the very type that was sent, so there it would arrive as text or as a dict.
"""
_TEXT = re.compile(rb'"((?:[^"\\]++|\\.)*+)"(:)?')
_JSON = (str, int, float, bool, list, dict, type(None))


class ValueType:
    def __init__(self, adapter: TypeAdapter[Any]) -> None:
        adapter.rebuild()
        self.adapter = adapter
        self.spellings = Spellings(adapter.core_schema)
        self._reader: Any = adapter.validator
        self._input_writer = adapter.serializer
        if self.spellings.is_changed:
            # Otherwise each class's own validator and serializer would be used, whatever the schema says.
            afresh: dict[str, Any] = {"_use_prebuilt": False}
            self._reader = SchemaValidator(self.spellings.schema, **afresh)
            self._input_writer = SchemaSerializer(self.spellings.schema, **afresh)

    def read(self, body: bytes | str) -> Any:
        """Raises `ValidationError`."""
        encoded = body.encode() if isinstance(body, str) else body
        if exact_json.may_round(encoded):
            # pydantic's own parser reads every fraction as a float.
            with suppress(orjson.JSONDecodeError, ValidationError):
                data = exact_json.loads(encoded)
                if not exact_json.is_written_as(data, encoded) and _long_decimals(data):
                    return self._reader.validate_python(data, strict=False)
        return self._reader.validate_json(body)

    def validate(self, value: Any) -> Any:
        """Python data, with its fields under any of their keys. Raises `ValidationError`."""
        return self._reader.validate_python(value)

    def includes(self, value: Any) -> bool:
        """Whether it is of this type as it is, and not data from which one can be made."""
        try:
            return _is_equal(self.adapter.validate_python(value, strict=True), value)
        except ValidationError:
            return False

    def write(self, value: Any, route: Route = "input", place: Place = ()) -> bytes:
        """Raises `Unfaithful`."""
        body = self.write_unchecked(value, route, place)
        try:
            back = self.read(body)
        except ValidationError as error:
            check_finite(value, place)
            fault = error.errors(include_url=False, include_input=False)[0]
            cause = mask_text(fault["msg"][:300])
            raise Unfaithful((*place, *fault["loc"]), f"cannot be read back ({cause})") from None
        if not _is_equal(value, back):
            check_finite(value, place)
            self._compare(value, back, place, route, is_untyped=self.spellings.has_any)
        elif route == "output" and not self.spellings.has_any:
            # Nothing validates a default or a dataclass's field, so a `Decimal` may hold the integer 0.
            body = self.write_unchecked(back, route, place)
        if b"Infinity" in body or (len(body) > 300 and exact_json.may_round(body, digits=300)):
            check_finite(value, place)
        return body

    def write_unchecked(self, value: Any, route: Route, place: Place = ()) -> bytes:
        is_output = route == "output"
        writer = self.adapter.serializer if is_output else self._input_writer
        try:
            body = writer.to_json(value, by_alias=True, round_trip=not is_output, warnings=False)
        except ValueError as error:
            raise Unfaithful(place + _unwritable(value), f"has no form in JSON ({error})") from None
        if self.spellings.has_any and exact_json.may_round(body) and (numbers := _long_decimals(value)):
            # pydantic writes every decimal as text.
            body = _TEXT.sub(lambda it: it[1] if it[1].decode() in numbers and not it[2] else it[0], body)
        return body

    def _compare(self, sent: Any, back: Any, place: Place, route: Route, *, is_untyped: bool) -> None:
        """Finds where they differ. They may only seem to, as a class's `==` looks at private attributes."""
        if _is_equal(sent, back) or isinstance(sent, Iterator):
            return
        members = fields_of(sent)
        if members is not None and type(sent) is type(back):
            arrived, spellings = fields_of(back) or {}, self.spellings
            for name, it in members.items():
                is_extra = name in (getattr(sent, "model_extra", None) or ())
                has_any = is_extra or (spellings.has_any and (type(sent), name) in spellings.untyped)
                self._compare(it, arrived.get(name), (*place, name), route, is_untyped=has_any)
        elif (parts := _paired(sent, back, any_keys=is_untyped and route != "message")) is not None:
            for key, one, other in parts:
                self._compare(one, other, (*place, key), route, is_untyped=is_untyped)
        elif is_untyped and route != "message" and type(back) in _JSON and type(sent) not in _JSON:
            if members is not None and (typed := of_class(type(sent))):
                typed.write(sent, route, place)
        elif type(sent) is not type(back):
            kinds = type(sent).__name__, type(back).__name__
            raise Unfaithful(place, "is of the type {}, and would arrive as {}".format(*kinds))
        elif not _is_alike(sent, back):
            raise Unfaithful(place, "would arrive with another value")


def of_class(kind: type) -> ValueType | None:
    """`None` if pydantic cannot make sense of its annotations."""
    return _of_class(kind)


@lru_cache(maxsize=1024)
def _of_class(kind: type) -> ValueType | None:
    try:
        return ValueType(TypeAdapter(kind))
    except (PydanticUserError, PydanticUndefinedAnnotation):
        return None


def _is_equal(one: Any, other: Any) -> bool:
    try:
        return bool(one == other)
    except (ValueError, ArithmeticError):  # as an array does, and a signalling NaN
        return False


def _is_alike(one: Any, other: Any) -> bool:
    """Two of one type that are the same, though `==` says not."""
    if isinstance(one, datetime):  # an hour that the clocks repeat equals nothing in another zone
        return one.isoformat() == datetime.isoformat(other)
    # A class with no `==` of its own, such as AutoGen's `Image`, gives nothing to compare by.
    return not isinstance(one, Enum) and not any("__eq__" in vars(it) for it in type(one).__mro__[:-1])


def _paired(sent: Any, back: Any, *, any_keys: bool) -> list[tuple[Any, Any, Any]] | None:
    """The members of two containers, if they have the same places."""
    if isinstance(sent, dict) and isinstance(back, dict):
        if sent.keys() == back.keys():
            return [(key, it, back[key]) for key, it in sent.items()]
        if any_keys and len(sent) == len(back):
            return list(zip(sent, sent.values(), back.values(), strict=True))
    sequence = (list, tuple, deque)
    if isinstance(sent, sequence) and isinstance(back, sequence) and len(sent) == len(back):
        return [(at, *pair) for at, pair in enumerate(zip(sent, back, strict=True))]
    return None


def _long_decimals(value: Any) -> set[str]:
    return {str(it) for _, it in leaves(value) if isinstance(it, LongDecimal)}


def _unwritable(value: Any) -> Place:
    """The first part that pydantic cannot write on its own."""
    for place, it in leaves(value):
        try:
            to_json(it)
        except ValueError:
            return place
    return ()
