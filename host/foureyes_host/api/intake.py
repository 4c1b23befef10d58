"""Bounds the memory of payloads on their way in or out, by making their calls wait until there is room.

gRPC's flow control keeps an unread request with its sender. A call with no payload, such as a halt,
never waits here.
"""

import asyncio
from collections import Counter, deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from google.protobuf.message import Message

from foureyes import limits

_Request = TypeVar("_Request", bound=Message)

ROOM = 32 * limits.MIB
"""One key may fill half of it. A request is copied several times on its way to the database."""
_STALLED_SECONDS = 5
"""A sender who takes longer stops counting until the request has arrived, so that others can go on."""


class Intake:
    def __init__(self) -> None:
        self._held = Counter[str]()
        self._waiting: dict[str, deque[Share]] = {}
        """By key, in the order of their turns."""

    @contextmanager
    def share(self, key: str, expected: int) -> Iterator["Share"]:
        """For one call, until it is answered. It counts as `expected` bytes until its size is known."""
        share = Share(expected, lambda change: self._count(key, change))
        self._waiting.setdefault(key, deque()).append(share)
        self._admit()
        try:
            yield share
        finally:
            share.turn.cancel()
            share.resize(0)

    def _count(self, key: str, change: int) -> None:
        self._held[key] += change
        if not self._held[key]:
            del self._held[key]
        if change < 0:
            self._admit()

    def _admit(self) -> None:
        while self._held.total() < ROOM:
            key = next((it for it in self._waiting if self._held[it] < ROOM // 2), None)
            if key is None:
                return
            share = (line := self._waiting.pop(key)).popleft()
            if line:
                self._waiting[key] = line
            if not share.turn.done():
                share.turn.set_result(None)
                share.resize(share.expected)


class Share:
    def __init__(self, expected: int, count: Callable[[int], None]) -> None:
        self.expected = expected
        self.turn: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.size = 0
        self._count = count

    def resize(self, size: int) -> None:
        change, self.size = size - self.size, size
        self._count(change)

    async def read(self, read: Callable[[], Awaitable[_Request]]) -> _Request:
        await self.turn
        stalled = asyncio.get_running_loop().call_later(_STALLED_SECONDS, self.resize, 0)
        try:
            request = await read()
        finally:
            stalled.cancel()
        self.resize(request.ByteSize())
        return request


async def file_parts(
    intake: Intake, key: str, read: Callable[[], Awaitable[_Request]]
) -> AsyncGenerator[_Request, None]:
    """Each part takes its own turn, and counts until the next is asked for."""
    while True:
        with intake.share(key, limits.FILE_PART_BYTES) as share:
            try:
                yield await share.read(read)
            except StopAsyncIteration:
                return
