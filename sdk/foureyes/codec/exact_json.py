"""JSON whose numbers keep every digit. orjson does the work wherever it would lose none."""

import json
import math
import os
import sys
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass
from decimal import MIN_EMIN, Decimal, InvalidOperation
from typing import Any

import orjson

from foureyes.privacy.detectors import mask_text

Place = tuple[object, ...]
"""Keys and indexes, from the top of a value."""

_SHAPES = bytes.maketrans(b"123456789.E", b"0000000000e")
_FLOAT_DIGITS = 15
"""A float keeps any number of this many digits, unless its exponent is below -307."""


class LongDecimal(Decimal):
    """A JSON number that a float would round. It is written as a number again, unlike other decimals."""


class Unfaithful(ValueError):
    """A part of a value would not arrive as it left. `cause` completes a sentence about that part."""

    def __init__(self, place: Place, cause: str) -> None:
        path = mask_text(".".join(str(it)[:70] for it in place))[:300]
        super().__init__(f"{f'`{path}`' if place else 'the value'} {cause}")


def may_round(body: bytes, digits: int = _FLOAT_DIGITS) -> bool:
    """Quick, and true also of some bodies that only have many digits in a text."""
    shapes = body.translate(_SHAPES)
    return b"0" * (digits + 1) in shapes or b"0e-000" in shapes


def loads(body: bytes | str) -> Any:
    value = orjson.loads(body)
    body = body.encode() if isinstance(body, str) else body
    return (
        json.loads(body, parse_float=fraction)
        if may_round(body) and not is_written_as(value, body)
        else value
    )


def is_written_as(value: Any, body: bytes) -> bool:
    """If so, reading the body has lost no digit and no member."""
    try:
        return orjson.dumps(value) == body
    except orjson.JSONEncodeError:
        return False


def fraction(text: str) -> float | LongDecimal:
    rounded = float(text)
    if (len(text) <= _FLOAT_DIGITS and abs(rounded) > 1e-300) or repr(rounded) == text:
        return rounded
    try:
        exact = LongDecimal(text)
    except InvalidOperation:  # its exponent has some twenty digits
        return LongDecimal((0, (1,), MIN_EMIN))
    return rounded if Decimal(repr(rounded)) == exact else exact


def is_long(value: object) -> bool:
    """Whether it is a number that neither a float nor 64 bits can hold."""
    return isinstance(value, LongDecimal) or (isinstance(value, int) and not -(2**63) <= value < 2**64)


def dumps(value: Any, *, sort_keys: bool = False) -> bytes:
    """Of what `loads` gave."""
    try:
        return orjson.dumps(value, option=orjson.OPT_SORT_KEYS if sort_keys else 0)
    except orjson.JSONEncodeError:
        return formatted(value, separators=(",", ":"), ensure_ascii=False, sort_keys=sort_keys).encode()


def formatted(value: Any, default: Callable[[Any], Any] = dict, **options: Any) -> str:
    """As `json.dumps`. That cannot write a decimal as a number, so each goes in as marked text first."""
    mark = os.urandom(16).hex()
    text = json.dumps(
        value, default=lambda it: f"{mark}{it}{mark}" if isinstance(it, Decimal) else default(it), **options
    )
    return text.replace(f'"{mark}', "").replace(f'{mark}"', "")


def with_long(value: Any, change: Callable[[Any], Any]) -> Any:
    """A copy of JSON data, with `change` applied to each long number."""
    if isinstance(value, dict):
        return {key: with_long(it, change) for key, it in value.items()}
    if isinstance(value, list | tuple):
        return [with_long(it, change) for it in value]
    return change(value) if is_long(value) else value


def fields_of(value: Any) -> dict[str, Any] | None:
    """Those of a dataclass or of a pydantic model, by name."""
    kind = type(value)
    if hasattr(kind, "__pydantic_root_model__"):
        return {name: getattr(value, name, None) for name in kind.model_fields} | (value.model_extra or {})
    if is_dataclass(kind):
        names = (it.name for it in fields(kind))
        return {name: getattr(value, name, None) for name in names}
    return None


def leaves(value: Any) -> Iterator[tuple[Place, Any]]:
    """All that is not a container, a dataclass or a model, in order."""
    waiting: list[tuple[Place, Any]] = [((), value)]
    seen: dict[int, object] = {}
    while waiting:
        place, part = waiting.pop()
        members: Any = None
        if isinstance(part, list | tuple | set | frozenset | deque):
            members = dict(enumerate(part))
        elif not isinstance(part, str | int | float | None):
            members = part if isinstance(part, dict) else fields_of(part)
        if members is None:
            yield place, part
        elif id(part) not in seen:
            seen[id(part)] = part
            waiting += (((*place, key), it) for key, it in reversed(members.items()))


def check_finite(value: Any, place: Place = ()) -> None:
    """Most readers of JSON take a number beyond the range of a float for an infinity."""
    for below, it in leaves(value):
        if isinstance(it, float) and not math.isfinite(it):
            raise Unfaithful((*place, *below), "is NaN or an infinity, which JSON cannot hold")
        if isinstance(it, int) and abs(it) > sys.float_info.max:
            raise Unfaithful((*place, *below), "is over the limit of 1.79e308 for a number")
