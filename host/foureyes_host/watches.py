"""Callers who wait for a row to change: a run to move on, or a call to get its reply."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass

from foureyes import logs
from foureyes_host.database import Row

_log = logs.get_logger()
_CHUNK = 500


@dataclass(eq=False, slots=True)
class Watch:
    id: str
    look: Callable[[Row | None], bool]
    """Is shown the row, or `None` if the first look finds none. It returns whether the wait is over."""
    every_change: bool = False
    """Whether it cares for changes that leave the row under way."""
    seen: int = -1
    """Lets the query leave out a row that has not changed since the last look."""


class Watches:
    """Reads the watched rows in batches: those that a commit here has touched, and all at each poll."""

    def __init__(self, read: Callable[[Mapping[str, int]], Awaitable[list[Row]]]) -> None:
        self._read = read
        self._watches: dict[str, set[Watch]] = {}
        self._due: dict[str, None] = {}
        self._wake = asyncio.Event()

    def add(self, watch: Watch) -> None:
        self._watches.setdefault(watch.id, set()).add(watch)
        self.touch(watch.id)

    def remove(self, watch: Watch) -> None:
        watches = self._watches.get(watch.id, set())
        watches.discard(watch)
        if not watches:
            self._watches.pop(watch.id, None)

    def touch(self, id: str, *, under_way: bool = False) -> None:
        watches = self._watches.get(id)
        if watches and (not under_way or any(watch.every_change for watch in watches)):
            self._due[id] = None
            self._wake.set()

    async def look_at_all(self) -> None:
        ids = iter(list(self._watches))
        while chunk := list(itertools.islice(ids, _CHUNK)):
            await self._look(chunk)

    async def run(self) -> None:
        while True:
            await self._wake.wait()
            self._wake.clear()
            while chunk := list(itertools.islice(self._due, _CHUNK)):
                for id in chunk:
                    del self._due[id]
                try:
                    await self._look(chunk)
                except Exception as error:  # the next poll looks again
                    _log.warning("watch.failed", exc_info=error)

    async def _look(self, ids: list[str]) -> None:
        watching = {id: list(self._watches[id]) for id in ids if id in self._watches}
        if not watching:
            return
        seen = {id: min(watch.seen for watch in watches) for id, watches in watching.items()}
        rows = {row["id"]: row for row in await self._read(seen)}
        for id, watches in watching.items():
            row = rows.get(id)
            for watch in watches:
                if (
                    (row is not None or watch.seen < 0)
                    and watch in self._watches.get(id, ())
                    and watch.look(row)
                ):
                    self.remove(watch)
