"""Runs one duty for ever: at an interval, and sooner when asked."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from foureyes import logs

_log = logs.get_logger()


class Duty:
    def __init__(
        self, name: str, work: Callable[[], Awaitable[None]], *, every: float, rest: float = 0
    ) -> None:
        """However often it is hurried, it rests for `rest` seconds, or as long as it last took."""
        self._name = name
        self._work = work
        self._every = every
        self._rest = rest
        self._hurried = asyncio.Event()

    def hurry(self) -> None:
        self._hurried.set()

    async def run(self) -> None:
        while True:
            self._hurried.clear()
            started = time.monotonic()
            try:
                await self._work()
            except Exception as error:
                _log.warning("duty.failed", duty=self._name, exc_info=error)
                await asyncio.sleep(1)
            await asyncio.sleep(max(self._rest, min(time.monotonic() - started, 1)))
            with suppress(TimeoutError):
                async with asyncio.timeout(self._every):
                    await self._hurried.wait()
