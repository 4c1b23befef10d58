"""Tells other hosts that something was committed, so that they poll now. A lost hint only delays them."""

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import suppress

from foureyes.errors import Unavailable
from foureyes.ids import new_id
from foureyes.telemetry import logs
from foureyes_host.commit.duty import Duty
from foureyes_host.store.database import SILENCE_SECONDS, Database, connect

_log = logs.get_logger()
_GREETING_SECONDS = 10
"""Every host sends a hint this often, so one that hears none is alone, and need send no more."""


class Hints:
    def __init__(self, database: Database, on_hint: Callable[[], None]) -> None:
        self._database = database
        self._on_hint = on_hint
        self._name = new_id()
        self._heard_at = -math.inf
        self._is_shut_out = False
        self.duty = Duty("hint", self._send, every=_GREETING_SECONDS, rest=0.01)

    @property
    def _has_company(self) -> bool:
        return time.monotonic() - self._heard_at < 3 * _GREETING_SECONDS

    def hint(self) -> None:
        if self._has_company:
            self.duty.hurry()

    async def _send(self) -> None:
        await self._database.fetch("notify", self._name)

    async def listen(self) -> None:
        """Ends when the connection is lost, or falls silent."""
        try:
            await self._listen()
        except Unavailable as error:
            if not self._is_shut_out:
                _log.warning("hints.unavailable", detail=str(error))
            self._is_shut_out = True

    async def _listen(self) -> None:
        lost = asyncio.Event()
        async with connect(self._database.url) as connection:
            self._is_shut_out = False
            connection.add_termination_listener(lambda _: lost.set())
            # A pooler would leave the LISTEN on a session that it then gives to others.
            if not connection.is_shared:
                async with asyncio.timeout(SILENCE_SECONDS):
                    await connection.add_listener("foureyes", self._heard)
                self.duty.hurry()
            while not lost.is_set():
                await connection.execute("SELECT", timeout=SILENCE_SECONDS)
                with suppress(TimeoutError):
                    async with asyncio.timeout(SILENCE_SECONDS):
                        await lost.wait()

    def _heard(self, _connection: object, _pid: int, _channel: str, sender: object) -> None:
        if sender != self._name:
            if not self._has_company:
                self.duty.hurry()
            self._heard_at = time.monotonic()
            self._on_hint()
