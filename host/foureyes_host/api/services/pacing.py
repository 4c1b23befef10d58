"""Holds a stream's messages to their tenant's rate. To refuse one and take the next would reorder them."""

import asyncio
from collections import deque
from collections.abc import Callable

from foureyes import limits
from foureyes_host.commit.overload import Overload

_ROOM = 32 * limits.MIB
_EACH_BYTES = 1_500


class Pacing:
    def __init__(self, overload: Overload) -> None:
        self._overload = overload
        self._held: dict[str, deque[tuple[Callable[[], None], int]]] = {}
        self._size = 0
        self._has_any = asyncio.Event()

    def in_turn(self, tenant: str, size: int, submit: Callable[[], None]) -> None:
        if tenant not in self._held and self._overload.is_within_rate(tenant):
            submit()
        else:
            self._overload.refused[tenant, "rate"] += 1
            self._held.setdefault(tenant, deque()).append((submit, size + _EACH_BYTES))
            self._size += size + _EACH_BYTES
            self._has_any.set()

    async def until_room(self) -> None:
        """The stream is not read meanwhile, which is what holds its sender back."""
        while self._size > _ROOM:
            await asyncio.sleep(0.05)

    async def release(self) -> None:
        while await self._has_any.wait():
            await asyncio.sleep(0.02)
            for tenant, line in list(self._held.items()):
                while line and self._overload.is_within_rate(tenant):
                    submit, size = line.popleft()
                    self._size -= size
                    submit()
                if not line:
                    del self._held[tenant]
            if not self._held:
                self._has_any.clear()
