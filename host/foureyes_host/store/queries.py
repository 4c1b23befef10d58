"""The named queries of sql/. Nothing outside the store holds a connection, or writes SQL."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from importlib.resources import files
from typing import Any

import asyncpg

Row = asyncpg.Record

SQL = {
    name: text.rstrip()
    for file in (files(__package__) / "sql").iterdir()
    for part in file.read_text(encoding="utf-8").split("-- name: ")[1:]
    for name, text in [part.split("\n", 1)]
}


def columns(rows: Iterable[Sequence[Any]]) -> Iterable[Sequence[Any]]:
    """Rows turned into the arrays that `unnest` takes."""
    return zip(*rows, strict=True)


class Queries(ABC):
    @abstractmethod
    async def run(self, statement: str, *arguments: Any) -> list[Row]: ...

    async def fetch(self, name: str, *arguments: Any) -> list[Row]:
        return await self.run(SQL[name], *arguments)

    execute = fetch

    async def row(self, name: str, *arguments: Any) -> Row | None:
        rows = await self.run(SQL[name], *arguments)
        return rows[0] if rows else None

    async def value(self, name: str, *arguments: Any) -> Any:
        rows = await self.run(SQL[name], *arguments)
        return rows[0][0] if rows else None
