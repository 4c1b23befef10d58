"""A transaction's writes, sent as one statement. Each round trip costs more than many rows do.

A write statement in sql/ has `{text}`, `{int}` and the like where it takes a column of its rows as an array,
`{bytea}` for such a column already unnested, and `{shared}` for one value. asyncpg is slow over an array's
items, so a column travels as one string. The busiest statements put each `unnest` in a select list, since in
FROM each would fill a store.
"""

import itertools
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from string import Formatter
from typing import Any

import orjson

from foureyes.ids import new_id
from foureyes_host.store.queries import SQL, Queries, Row, columns

_PARAMETERS = {
    "text": "(string_to_array(${}, $1, $2))[2:]",  # it starts with a separator, so that it is never empty
    **{kind: f"${{}}::text::{kind}[]" for kind in ("int", "bigint", "bool", "timestamptz")},
    "bytea": "substring(${}::bytea FROM unnest(${}::text::int[]) FOR unnest(${}::text::int[]))",
    "shared": "${}",
}


class _SeparatorInText(Exception):
    pass


class Writes:
    """They share a snapshot and run in no set order, so no two may touch one row."""

    def __init__(self) -> None:
        self._names: list[str] = []
        self._values: list[tuple[str, Any]] = []

    def add(self, name: str, rows: Iterable[Sequence[Any]], *shared: Any) -> None:
        """With no rows, the statement is left out."""
        if rows and (arrays := list(columns(rows))):
            self._names.append(name)
            column, value = iter(arrays), iter(shared)
            self._values += [(it, next(value if it == "shared" else column)) for it in _kinds(name)]

    async def execute(self, db: Queries) -> None:
        if self._names:
            await self.execute_with(db, "nothing")

    async def execute_with(self, db: Queries, query: str, *values: Any) -> list[Row]:
        """Gives the rows of the named query, which runs first, and undoes all if it fails."""
        self._values += zip(_kinds(query), values, strict=True)
        try:
            arguments = self._packed("\x1f", "\x1e")
        except _SeparatorInText:
            arguments = self._packed(f"\x1f{new_id()}", f"\x1e{new_id()}")
        return await db.run(statement(tuple(self._names), query), *arguments)

    def _packed(self, between: str, null: str) -> list[Any]:
        packed: list[Any] = [between, null]
        for kind, value in self._values:
            if kind == "shared":
                packed.append(value)
            elif kind == "bytea":
                sizes = list(map(len, value))
                packed += (
                    b"".join(value),
                    _array([*itertools.accumulate(sizes[:-1], initial=1)]),
                    _array(sizes),
                )
            elif not value:
                packed.append("")
            elif (nulls := value.count(None)) == len(value):
                packed.append(None)  # `unnest` pads it with nulls
            elif kind == "text":
                text = between + between.join(
                    [null if it is None else it for it in value] if nulls else value
                )
                if text.count(between) != len(value) or text.count(null) != nulls:
                    raise _SeparatorInText
                packed.append(text)
            else:
                packed.append(_array(value))
        return packed


def _array(values: Sequence[object]) -> str:
    """A list of these in JSON is an array in Postgres's own spelling, but for its brackets."""
    return f"{{{orjson.dumps(values).decode()[1:-1]}}}"


@cache
def _kinds(name: str) -> list[str]:
    return [kind for _, kind, _, _ in Formatter().parse(SQL[name]) if kind]


@lru_cache(maxsize=1024)
def statement(writes: tuple[str, ...], query: str) -> str:
    numbers = itertools.count(3)

    def spelt(name: str) -> str:
        return "".join(
            text
            + (
                _PARAMETERS[kind].format(*itertools.islice(numbers, 3 if kind == "bytea" else 1))
                if kind
                else ""
            )
            for text, kind, _, _ in Formatter().parse(SQL[name].removesuffix(";"))
        )

    parts = ["separators AS (SELECT $1::text, $2::text)", *(f"{it} AS ({spelt(it)})" for it in writes)]
    return f"WITH {', '.join(parts)} {spelt(query)}"
