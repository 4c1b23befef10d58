"""Marking fields as sensitive, and hiding them and what the detectors find in a payload."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import Any

import orjson

from foureyes.privacy.detectors import (
    MASKED,
    SECRET_NAME,
    Detectors,
    TooManyCandidates,
    mask_text,
    may_contain,
)

MARK = "x-sensitive"
EVERYTHING = "*"
"""Among the names of sensitive fields, stands for each payload as a whole."""
MASKED_JSON = orjson.dumps(MASKED)

_STRING = rb'"(?:[^"\\]++|\\.)*+"'
_TOKEN = re.compile(rb"(%s)(\s*+:\s*+)?|(?<![\w.+-])[0-9]{13,19}+(?![\w.])" % _STRING)
"""A string, which may be a key, or a number as long as a card's. Nothing else can hold a find."""
_SCALAR = re.compile(rb"[\w.+-]++")
_STRING_OR_BRACKET = re.compile(rb"%s|[\[\]{}]" % _STRING)
_SHORTEST_FIND = len("a@b.cc")
_PIECES_AT_ONCE = 2_000
_DEPTHS = {b"{": 1, b"[": 1, b"}": -1, b"]": -1}
_APPLICATORS = ("anyOf", "oneOf", "allOf", "items", "prefixItems", "additionalProperties", "propertyNames")


class Sensitive:
    """In `Annotated[str, Sensitive]`, marks a field that readers see only if they may unmask it."""

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: Any) -> dict[str, Any]:
        return {**handler(schema), MARK: True}


def marked_names(schemas: Iterable[dict[str, Any]]) -> set[str]:
    """A mark belongs to the nearest field around it, or else to the whole value."""
    names = set()
    for root in schemas:
        if MARK.encode() in orjson.dumps(root):
            fields = [(EVERYTHING, root)]
            for part in _objects(root):
                if isinstance(part.get("properties"), dict):
                    fields += part["properties"].items()
            marked = _marked([schema for _, schema in fields], root)
            found = {name for name, schema in fields if id(schema) in marked}
            # A mark in a place that is not understood must not come to nothing.
            names |= found or ({EVERYTHING} if any(it.get(MARK) is True for it in _objects(root)) else set())
    return names


def _objects(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _objects(part)


def _marked(schemas: list[Any], root: dict[str, Any]) -> set[int]:
    """The ids of those that lead to a mark. Each part is visited once, however many refer to it."""
    users: dict[int, list[int]] = {}
    waiting, reached = [(id(schemas), it) for it in schemas], []
    while waiting:
        user, part = waiting.pop()
        if isinstance(part, dict | list):
            if id(part) not in users:
                waiting += [(id(part), it) for it in _applied(part, root)]
                if isinstance(part, dict) and part.get(MARK) is True:
                    reached.append(id(part))
            users.setdefault(id(part), []).append(user)
    marked = set()
    while reached:
        marked.add(at := reached.pop())
        reached += users.pop(at, ())
    return marked


def _applied(part: dict[str, Any] | list[Any], root: dict[str, Any]) -> Iterator[Any]:
    """The schemas that describe the same field as this one."""
    if isinstance(part, list):
        yield from part
        return
    yield from map(part.get, _APPLICATORS)
    _, home, name = ["", "", *str(part.get("$ref")).split("/")][-3:]
    if isinstance(members := root.get(home), dict):
        yield members.get(name)
    if isinstance(patterns := part.get("patternProperties"), dict):
        yield from patterns.values()


def mask(body: bytes, names: Collection[str] = (), spared: Collection[str] = ()) -> bytes | None:
    """JSON with the fields of these names and the detectors' finds hidden, or `None` if there are none.

    All else keeps its bytes. A body that is not JSON is read as text, and comes back as a JSON string.
    One with too many candidates to check is hidden whole.
    """
    if EVERYTHING in names:
        return MASKED_JSON
    if not (b"\\" in body or may_contain(body) or any(f'"{name}"'.encode() in body for name in names)):
        return None
    try:
        orjson.loads(body)
    except orjson.JSONDecodeError:
        text = body.decode(errors="replace")
        return None if (shown := mask_text(text, spared)) == text else orjson.dumps(shown)
    parts, done = [], 0
    try:
        for start, end, replacement in _edits(body, names, Detectors(spared)):
            parts += [body[done:start], replacement]
            done = end
    except TooManyCandidates:
        return MASKED_JSON
    return b"".join([*parts, body[done:]]) if parts else None


def _edits(body: bytes, names: Collection[str], detectors: Detectors) -> Iterator[tuple[int, int, bytes]]:
    pieces, masked_keys = _pieces(body, names), Counter[str]()
    while some := list(islice(pieces, _PIECES_AT_ONCE)):
        searched = detectors.mask_each([text for _, _, text, _, _ in some])
        for (start, end, text, is_key, instead), shown in zip(some, searched, strict=True):
            if (shown := instead or shown) != text:
                if is_key:  # two keys must not become one
                    masked_keys[shown] += 1
                    shown += f" {masked_keys[shown]}" * (masked_keys[shown] > 1)
                yield start, end, orjson.dumps(shown)


def _pieces(body: bytes, names: Collection[str]) -> Iterator[tuple[int, int, str, bool, str]]:
    """Each one's start, end and text, whether it is a key, and what replaces it if its field is hidden.

    By token, since parsing would round long numbers and overlook the first of two equal keys.
    """
    at, key, value_at = 0, "", -1
    while token := _TOKEN.search(body, at):
        start, at = token.span()
        string, colon = token.groups()
        text = orjson.loads(string) if string else token[0].decode()
        if colon:
            yield start, token.end(1), text, True, ""
            key, value_at = text, at
            if key in names and not body.startswith(b"null", at):
                yield value_at, (at := _end_of_value(body, at)), "", False, MASKED
        elif start == value_at and string and text and SECRET_NAME.search(key):
            yield start, at, text, False, "[secret]"
        elif len(text) >= _SHORTEST_FIND:
            yield start, at, text, False, ""


def _end_of_value(body: bytes, start: int) -> int:
    if scalar := _SCALAR.match(body, start):
        return scalar.end()
    depth = 0
    for token in _STRING_OR_BRACKET.finditer(body, start):
        if not (depth := depth + _DEPTHS.get(token[0], 0)):
            return token.end()
    return len(body)
