"""Callers who wait for a row to change: a run to move on, or a call to get its reply."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from foureyes.errors import Unavailable
from foureyes.telemetry import logs

_log = logs.get_logger()
_CHUNK = 500

Seen = Any
"""A row, or a mapping with the same keys."""


@dataclass(eq=False, slots=True)
class Watch:
    id: str
    look: Callable[[Seen | None], bool]
    """Is shown the row, or `None` if the first look finds none. It returns whether the wait is over."""
    every_change: bool = False
    """Whether it cares for changes that leave the row under way."""
    seen: int = -1
    """Lets the query leave out a row that has not changed since the last look."""


class Watches:
    """Reads the watched rows in batches: those that a commit here has touched, and all at each poll."""

    def __init__(self, read: Callable[[Mapping[str, Collection[Watch]]], Awaitable[list[Seen]]]) -> None:
        self._read = read
        self._watches: dict[str, set[Watch]] = {}
        self._due: dict[str, None] = {}
        self._wake = asyncio.Event()

    def __len__(self) -> int:
        return len(self._watches)

    def add(self, watch: Watch, known: Seen | None = None) -> None:
        """With the row as this host last committed it, the first look can wait for the next poll."""
        self._watches.setdefault(watch.id, set()).add(watch)
        if known is None:
            self.touch(watch.id)
        elif watch.look(known):
            self.remove(watch)

    def remove(self, watch: Watch) -> None:
        watches = self._watches.get(watch.id, set())
        watches.discard(watch)
        if not watches:
            self._watches.pop(watch.id, None)

    def cares(self, id: str, *, under_way: bool) -> bool:
        watches = self._watches.get(id)
        return bool(watches and (not under_way or any(watch.every_change for watch in watches)))

    def touch(self, id: str) -> None:
        self._due[id] = None
        self._wake.set()

    def show(self, id: str, row: Seen) -> None:
        self._show(list(self._watches[id]), row)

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
                    if not isinstance(error, Unavailable):  # `Outages` has logged that
                        _log.warning("watch.failed", exc_info=error)

    async def _look(self, ids: list[str]) -> None:
        watching = {id: list(self._watches[id]) for id in ids if id in self._watches}
        if not watching:
            return
        rows = {row["id"]: row for row in await self._read(watching)}
        for id, watches in watching.items():
            self._show(watches, rows.get(id))

    def _show(self, watches: list[Watch], row: Seen | None) -> None:
        for watch in watches:
            is_open = watch in self._watches.get(watch.id, ())
            if is_open and (row is not None or watch.seen < 0) and watch.look(row):
                self.remove(watch)
