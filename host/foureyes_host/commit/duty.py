"""Runs one duty for ever: at an interval, and sooner when asked."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from foureyes.errors import Unavailable
from foureyes.telemetry import logs

_log = logs.get_logger()
_STUCK_SECONDS = 15
_LONGEST_TURN = 0.25
"""A longer one was probably waiting, and earns no more rest."""


class Duty:
    def __init__(
        self,
        name: str,
        work: Callable[[], Awaitable[None]],
        *,
        every: float,
        rest: float = 0,
        share: float = 0.5,
    ) -> None:
        """However often it is hurried, it rests for `rest` seconds, and works only `share` of the time."""
        self._name = name
        self._work = work
        self._every = every
        self._rest = rest
        self._rest_ratio = 1 / share - 1
        self._hurried = asyncio.Event()
        self._has_failed = False
        self._started = time.monotonic()

    @property
    def is_well(self) -> bool:
        """Its last turn succeeded, and the present one is not stuck."""
        return not self._has_failed and time.monotonic() - self._started < self._every + _STUCK_SECONDS

    def hurry(self) -> None:
        self._hurried.set()

    async def run(self) -> None:
        while True:
            self._hurried.clear()
            started = self._started = time.monotonic()
            try:
                await self._work()
                self._has_failed = False
            except Exception as error:
                self._has_failed = True
                if not isinstance(error, Unavailable):  # `Outages` has logged that
                    _log.warning("duty.failed", duty=self._name, exc_info=error)
                await asyncio.sleep(1)
            await asyncio.sleep(
                max(self._rest, min(time.monotonic() - started, _LONGEST_TURN) * self._rest_ratio)
            )
            with suppress(TimeoutError):
                async with asyncio.timeout(self._every):
                    await self._hurried.wait()
