"""Business data as JSON bytes, within the limits."""

import json
import re
from collections import Counter
from decimal import Decimal
from typing import Any

import orjson

from foureyes import limits
from foureyes.codec import exact_json, untyped
from foureyes.codec.exact_json import Place, Unfaithful
from foureyes.errors import InvalidInput

_LOCATED_BYTES = 200_000
"""In a larger body, a fault is told without its whole path, which would take long to find."""


def dump(value: object, what: str) -> bytes:
    try:
        return check_size(untyped.write(value), what)
    except Unfaithful as error:
        raise InvalidInput(f"The {what} cannot be written as JSON: {error}.") from None


def check_size(body: bytes, what: str, limit: int = limits.PAYLOAD_BYTES) -> bytes:
    if len(body) > limit:
        raise InvalidInput(
            f"The {what} is {len(body):,} bytes, over the limit of {limit:,} ({limit // limits.MIB} MiB)."
        )
    return body


def parse(body: bytes, what: str, limit: int = limits.PAYLOAD_BYTES) -> Any:
    """JSON from outside. Its numbers keep every digit, and no object may have a key twice."""
    value = parse_floats(body, what, limit)
    if exact_json.is_written_as(value, body):
        return value
    try:
        return _parse_slowly(body)
    except Unfaithful as error:
        raise InvalidInput(f"The {what} is not valid JSON: {error}.") from None


def parse_floats(body: bytes, what: str, limit: int = limits.PAYLOAD_BYTES) -> Any:
    """For what is no business data. A canonical definition writes the float 1e20 as if it were an integer."""
    try:
        value = orjson.loads(check_size(body, what, limit))
    except orjson.JSONDecodeError as error:
        raise InvalidInput(f"The {what} is not valid JSON: {error}.") from None
    if body.count(b"{") + body.count(b"[") > limits.JSON_DEPTH and _too_deep(value):
        raise InvalidInput(f"The {what} is nested more than {limits.JSON_DEPTH} levels deep.")
    return value


def _parse_slowly(body: bytes) -> Any:
    """The standard library also takes much that is not JSON, so orjson must have accepted the body."""
    faults: list[tuple[object, Place, str]] = []

    def fault(near: Place, cause: str) -> object:
        if len(body) > _LOCATED_BYTES:
            raise Unfaithful(near, cause)
        faults.append((mark := object(), near, cause))
        return mark

    def members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
            found[key] = fault((key,), "is given twice")
        return found

    def fraction(text: str) -> object:
        number = exact_json.fraction(text)
        if isinstance(number, Decimal) and -int(number.as_tuple().exponent) > limits.DECIMAL_PLACES:
            return fault((), f"is over the limit of {limits.DECIMAL_PLACES} decimal places")
        return number

    value = json.loads(
        body, object_pairs_hook=members, parse_float=fraction if exact_json.may_round(body) else float
    )
    for mark, near, cause in faults[-1:]:
        raise Unfaithful(next((at for at, it in exact_json.leaves(value) if it is mark), near), cause)
    return value


def load(body: bytes | str) -> Any:
    """JSON that has been through `parse` already, such as a stored payload."""
    return exact_json.loads(body)


def as_text(value: object) -> str:
    """What `load` gave, or a part of it, as JSON again."""
    return exact_json.dumps(value).decode()


def check_values(value: object, what: str) -> None:
    """Before a model reads it, which would describe each of a million wrong values."""
    level: list[Any] = [value]
    left = limits.DEFINITION_VALUES - 1
    while level := [it for it in level if isinstance(it, dict | list | tuple)]:
        if (left := left - sum(map(len, level))) < 0:
            raise InvalidInput(f"The {what} has more than {limits.DEFINITION_VALUES:,} values.")
        level = [each for it in level for each in (it.values() if isinstance(it, dict) else it)]


def has_surrogate(text: str) -> bool:
    return not text.isascii() and re.search("[\ud800-\udfff]", text) is not None


def printable(message: str) -> str:
    """An error's message, shortened, and with the lone surrogates that UTF-8 cannot hold spelt out."""
    return message[: limits.ERROR_CHARS].encode(errors="backslashreplace").decode()


def _too_deep(value: Any) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(limits.JSON_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
    return bool(level)
