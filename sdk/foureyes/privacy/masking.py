"""Marking fields as sensitive, and hiding them and what the detectors find in a payload."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import orjson

from foureyes.privacy.detectors import SECRET_NAME, mask_text, may_hold

MARK = "x-sensitive"
EVERYTHING = "*"
"""Among the names of sensitive fields, stands for each payload as a whole."""
MASKED = "[masked]"
MASKED_JSON = orjson.dumps(MASKED)

_TOKEN = re.compile(rb'("(?:[^"\\]++|\\.)*+")(\s*+:)?|[\[\]{}]|[^\s,"\[\]{}]++')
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
    """
    if EVERYTHING in names:
        return MASKED_JSON
    if not (b"\\" in body or may_hold(body) or any(f'"{name}"'.encode() in body for name in names)):
        return None
    try:
        orjson.loads(body)
    except orjson.JSONDecodeError:
        text = body.decode(errors="replace")
        return None if (shown := mask_text(text, spared)) == text else orjson.dumps(shown)
    parts, done = [], 0
    for start, end, replacement in _edits(body, names, spared):
        parts += [body[done:start], replacement]
        done = end
    return b"".join([*parts, body[done:]]) if parts else None


def _edits(body: bytes, names: Collection[str], spared: Collection[str]) -> Iterator[tuple[int, int, bytes]]:
    """By token, since parsing would round long numbers and overlook the first of two equal keys."""
    tokens, key, masked_keys = _TOKEN.finditer(body), None, Counter[str]()
    for token in tokens:
        field, key = key, None
        if field is not None and field in names and token[0] != b"null":
            depth, last = _DEPTHS.get(token[0], 0), token
            while depth:
                last = next(tokens)
                depth += _DEPTHS.get(last[0], 0)
            yield token.start(), last.end(), MASKED_JSON
        elif token[1]:
            text = orjson.loads(token[1])
            shown = "[secret]" if text and field and SECRET_NAME.search(field) else mask_text(text, spared)
            key = text if token[2] else None
            if shown != text:
                if token[2]:  # two keys must not become one
                    masked_keys[shown] += 1
                    shown += f" {masked_keys[shown]}" * (masked_keys[shown] > 1)
                yield *token.span(1), orjson.dumps(shown)
        elif token[0].isdigit() and (shown := mask_text(token[0].decode())) != token[0].decode():
            yield *token.span(), orjson.dumps(shown)
