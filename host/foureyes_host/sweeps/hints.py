"""Tells other hosts that something was committed, so that they poll now. A lost hint only delays them."""

import asyncio
from collections.abc import Callable

from foureyes.ids import new_id
from foureyes_host.database import Database, connect


class Hints:
    def __init__(self, database: Database, on_hint: Callable[[], None]) -> None:
        self._database = database
        self._on_hint = on_hint
        self._name = new_id()
        self.is_due = False

    async def send(self) -> None:
        if self.is_due:
            self.is_due = False
            await self._database.fetch("notify", self._name)

    async def listen(self) -> None:
        """Returns when the connection is lost."""
        lost = asyncio.Event()
        async with connect(self._database.url) as connection:
            connection.add_termination_listener(lambda _: lost.set())
            await connection.add_listener("foureyes", self._heard)
            await lost.wait()

    def _heard(self, _connection: object, _pid: int, _channel: str, sender: object) -> None:
        if sender != self._name:
            self._on_hint()
