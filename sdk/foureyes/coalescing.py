"""Group commit, for reads: the calls that arrive during one query share the next."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import Generic, TypeVar

_Value = TypeVar("_Value")
_MOST_KEYS = 500


class Coalesced(Generic[_Value]):
    """Nothing is cached, so each caller sees all that was committed before it asked."""

    def __init__(self, read: Callable[[list[str]], Awaitable[Mapping[str, _Value]]]) -> None:
        self._read = read
        self._keys: list[str] = []
        self._next: asyncio.Task[Mapping[str, _Value]] | None = None
        self._one_at_a_time = asyncio.Lock()

    async def get(self, key: str) -> _Value | None:
        if self._next is None or len(self._keys) >= _MOST_KEYS:
            self._keys = []
            self._next = asyncio.create_task(self._read_in_turn(self._keys))
        self._keys.append(key)
        return (await asyncio.shield(self._next)).get(key)

    async def _read_in_turn(self, keys: list[str]) -> Mapping[str, _Value]:
        async with self._one_at_a_time:
            if keys is self._keys:
                self._next = None
            return await self._read(list(dict.fromkeys(keys)))
