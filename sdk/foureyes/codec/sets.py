"""Sets in a steady order. Python orders one by hashes that differ from process to process."""

from contextlib import suppress
from typing import Any

from pydantic import TypeAdapter

from foureyes.codec import exact_json

_ANY = TypeAdapter[Any](Any)


def with_sets_sorted(body: bytes, value: object) -> bytes:
    """`body` is `value` as JSON."""
    if b"[" in body:
        with suppress(ValueError, TypeError):  # a serializer of the user's own gave it another shape
            shape = _ANY.dump_python(value, round_trip=True, warnings=False)
            if _has_set(shape):
                return exact_json.dumps(_sorted(exact_json.loads(body), shape))
    return body


def _has_set(shape: object) -> bool:
    parts = shape.values() if isinstance(shape, dict) else shape if isinstance(shape, list | tuple) else ()
    return isinstance(shape, set | frozenset) or any(map(_has_set, parts))


def _sorted(data: Any, shape: Any) -> Any:
    if isinstance(data, list) and isinstance(shape, set | frozenset):
        return sorted(data, key=exact_json.dumps)
    if isinstance(data, list) and isinstance(shape, list | tuple):
        return [_sorted(*it) for it in zip(data, shape, strict=True)]
    if isinstance(data, dict) and isinstance(shape, dict):
        return {key: _sorted(data[key], it) for key, it in zip(data, shape.values(), strict=True)}
    return data
