"""The most that a condition can cost on given values, worked out before it runs.

The CEL library stops after 10,000 turns of its macros, and has no other bound: one turn may search a whole
list, or double a text. It shows its syntax tree only as a serialized `cel.expr.CheckedExpr`, whose field
numbers are read here.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple

from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet  # type: ignore[import-not-found]

from foureyes.errors import InvalidInput
from foureyes.workflow.cost import pattern_size

Path = tuple[str, ...]
"""A variable, and the fields that are selected from it."""

VALUE = 8
"""The weight of any value. A text weighs one more for each character."""
_OPERATION = 20
_TIME_ZONE = 5_000
_COMPILING = 200
_CONSTANT, _NAME, _SELECT, _CALL, _LIST, _MAP, _MACRO = range(3, 10)


class Size(NamedTuple):
    weight: int = VALUE
    length: int = 0
    member: "Size | None" = None
    """At least as large as each of its items, keys and values."""

    @classmethod
    def containing(cls, members: Collection["Size"]) -> "Size":
        return cls(VALUE + sum(it.weight for it in members), len(members), _largest(members))


SCALAR = Size()
_Sizes = Mapping[Path | str, Size]
"""Of the paths that are read, and of the macros' variables by name."""
_Estimate = Callable[[_Sizes], tuple[int, Size]]


def _largest(sizes: Iterable[Size | None]) -> Size | None:
    if len(distinct := {it for it in sizes if it}) < 2:
        return next(iter(distinct), None)
    weights, lengths, members = zip(*distinct, strict=True)
    return Size(max(weights), max(lengths), _largest(members))


def _fields(message: bytes) -> dict[int, list[Any]]:
    fields = defaultdict(list)
    for field in UnknownFieldSet(Empty.FromString(message)):
        fields[field.field_number].append(field.data)
    return fields


def _kind(expression: bytes) -> tuple[int, dict[int, list[Any]]]:
    fields = _fields(expression)
    return max(fields), _fields(fields[max(fields)][0])


class Estimator:
    def __init__(self, serialized: bytes, variables: Collection[str]) -> None:
        self.paths: set[Path] = set()
        self._variables = variables
        self._estimate = self._read(_fields(_fields(serialized)[2][0])[4][0], frozenset())
        self._last: tuple[_Sizes | None, int] = None, 0

    def cost(self, sizes: _Sizes) -> int:
        last = self._last
        if sizes != last[0]:  # flags, numbers and amounts have the same size every time
            last = self._last = sizes, self._estimate(sizes)[0]
        return last[1]

    def _read(self, expression: bytes, bound: frozenset[str]) -> _Estimate:
        kind, fields = _kind(expression)
        selected: list[str] = []
        while kind == _SELECT:
            selected.insert(0, fields[2][0].decode())
            kind, fields = _kind(expression := fields[1][0])
        name = fields[1][0].decode() if kind == _NAME else ""
        if name not in bound and name.lstrip(".") in self._variables:
            self.paths.add(path := (name.lstrip("."), *selected))
            return lambda sizes: (_OPERATION * len(path), sizes[path])
        estimate = self._unselected(kind, fields, bound)
        for _ in selected:
            estimate = _call("_[_]", [estimate], 0)
        return estimate

    def _unselected(self, kind: int, fields: dict[int, list[Any]], bound: frozenset[str]) -> _Estimate:
        if kind == _CONSTANT:
            constant = 1, Size(VALUE + sum(map(len, fields[6] + fields[7])))
            return lambda _: constant
        if kind == _NAME:
            name = fields[1][0].decode()
            return lambda sizes: (_OPERATION, sizes.get(name, SCALAR))
        if kind == _MACRO:
            item, result = fields[1][0].decode(), fields[3][0].decode()
            over, step = self._read(fields[2][0], bound), self._read(fields[6][0], bound | {item, result})
            return _macro(item, over, step)
        if kind == _CALL:
            function, arguments = fields[2][0].decode(), fields[1] + fields[3]
            pattern = _pattern(arguments[-1]) if function == "matches" else 0
            return _call(function, [self._read(it, bound) for it in arguments], pattern)
        entries = map(_fields, fields[2] if kind == _MAP else ())
        members = fields[1] if kind == _LIST else [each for it in entries for each in it[3] + it[4]]
        return _call("[]", [self._read(it, bound) for it in members], 0)


def _pattern(expression: bytes) -> int:
    kind, fields = _kind(expression)
    if kind != _CONSTANT:
        raise InvalidInput("its condition must give `matches` a pattern in quotes")
    return pattern_size(b"".join(fields[6]).decode(errors="replace"))


def _macro(item: str, over: _Estimate, step: _Estimate) -> _Estimate:
    def estimate(sizes: _Sizes) -> tuple[int, Size]:
        cost, items = over(sizes)
        each, added = step({**sizes, item: items.member or SCALAR})
        turns = items.length
        size = Size(VALUE + turns * added.weight, turns * added.length, added.member)
        copying = 4 * size.length  # `map` and `filter` copy their result at every turn
        return cost + (turns + 1) * (each + 5 * _OPERATION + copying), size

    return estimate


def _call(function: str, arguments: list[_Estimate], pattern: int) -> _Estimate:
    def estimate(sizes: _Sizes) -> tuple[int, Size]:
        cost, weight, given = _OPERATION, 0, []
        for argument in arguments:
            own, size = argument(sizes)
            cost, weight = cost + own, weight + size.weight
            given.append(size)
        match function:
            case "_[_]":
                return cost + weight - given[0].weight, given[0].member or SCALAR
            case "_?_:_" | "dyn":
                return cost, _largest(given) or SCALAR
            case "[]":
                return cost + weight, Size.containing(given)
            case "_+_" | "string" | "bytes":
                members = _largest(it.member for it in given)
                return cost + weight, Size(weight + 3 * VALUE, sum(it.length for it in given), members)
            case "contains":
                return cost + given[0].weight * (1 + given[1].weight // 32), SCALAR
            case "matches":
                return cost + (given[0].weight + _COMPILING) * (pattern + 4), SCALAR
        return cost + weight + _TIME_ZONE * function.startswith("get"), SCALAR

    return estimate
