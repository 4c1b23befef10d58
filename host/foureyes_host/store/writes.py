"""A transaction's writes, sent as one statement. Each round trip costs more than many rows do.

asyncpg is slow over an array's items, so a column travels as one string. The busiest statements
put each `unnest` in a select list, since in FROM each would fill a store of its own first.
"""

import re
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from typing import Any

import orjson

from foureyes_host.store.queries import SQL, Queries, columns

_ARRAY = re.compile(r"\$(\d+)::(\w+)\[\]")
_BETWEEN, _NULL = "\x1f", "\x1e"
_SCALARS = ("int", "bigint", "bool", "timestamptz")
"""A list of these in JSON is an array in Postgres's own spelling, but for its brackets."""

_Part = tuple[str, int, bool]
"""A statement's name, how many arguments come before its own, and whether its columns are packed."""


class Writes:
    """They share a snapshot and run in no set order, so no two may touch one row."""

    def __init__(self) -> None:
        self._shape: list[_Part] = []
        self._arguments: list[Any] = []

    def add(self, name: str, rows: Iterable[Sequence[Any]], *shared: Any) -> None:
        """The named statement takes an array for each column, then `shared`. With no rows it is left out."""
        if rows and (arrays := list(columns(rows))):
            packed = _packed(arrays, _types(name))
            self._shape.append((name, len(self._arguments), packed is not None))
            self._arguments += [*(packed or arrays), *shared]

    async def execute(self, db: Queries) -> None:
        if self._shape:
            await db.run(_as_one(tuple(self._shape), "SELECT", 0), *self._arguments)

    async def execute_with(self, db: Queries, query: str, *arguments: Any) -> Any:
        """Gives the value of the named query, which runs first, and undoes all if it fails."""
        statement = _as_one(tuple(self._shape), SQL[query], len(self._arguments))
        return (await db.run(statement, *self._arguments, *arguments))[0][0]


@cache
def _types(name: str) -> list[str]:
    by_number = {int(number): kind for number, kind in _ARRAY.findall(SQL[name])}
    return [by_number[number] for number in sorted(by_number)]


def _packed(arrays: list[Sequence[Any]], types: list[str]) -> list[Any] | None:
    """`None` if some text would not come out the same, as it holds a separator."""
    packed: list[Any] = []
    for column, kind in zip(arrays, types, strict=True):
        nulls = column.count(None)
        if nulls == len(column):
            packed.append(None)  # `unnest` pads it with nulls
        elif kind == "text":
            text = _BETWEEN.join([_NULL if it is None else it for it in column] if nulls else column)
            if not text or text.count(_BETWEEN) != len(column) - 1 or text.count(_NULL) != nulls:
                return None
            packed.append(text)
        else:
            packed.append(f"{{{orjson.dumps(column).decode()[1:-1]}}}" if kind in _SCALARS else column)
    return packed


def _unpacking(array: re.Match[str]) -> str:
    number, kind = array.groups()
    if kind == "text":
        return f"string_to_array(${number}::text, chr({ord(_BETWEEN)}), chr({ord(_NULL)}))"
    return f"${number}::text::{kind}[]" if kind in _SCALARS else array[0]


@lru_cache(maxsize=1024)
def _as_one(shape: tuple[_Part, ...], query: str, last: int) -> str:
    parts = []
    for name, offset, is_packed in shape:
        statement = _ARRAY.sub(_unpacking, SQL[name]) if is_packed else SQL[name]
        parts.append(f"{name} AS ({_renumbered(statement, offset).removesuffix(';')})")
    return f"WITH {', '.join(parts)} {_renumbered(query, last)}" if parts else query


def _renumbered(statement: str, offset: int) -> str:
    return re.sub(r"\$(\d+)", lambda parameter: f"${int(parameter[1]) + offset}", statement)
