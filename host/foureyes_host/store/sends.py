"""Recent publishes and calls. They change only under their tenant's chain of messages."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

import orjson

from foureyes_host.database import SQL, Connection
from foureyes_host.store.writes import Writes


class Reply(NamedTuple):
    """How a call ended: with a message, with `None` (no digest), or with an error in its payload."""

    chain: str
    digest: str | None = None
    type_name: str = ""
    content_type: str = ""
    failed: bool = False

    @classmethod
    def from_json(cls, text: str) -> "Reply":
        return cls(**orjson.loads(text))


class Sent(NamedTuple):
    attempt: int
    delivery_id: str | None = None
    reply: Reply | None = None


class Sends:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.known: dict[str, Sent] = {}
        self.changed: dict[str, Sent] = {}

    async def load(self, ids: Collection[str]) -> None:
        if ids:
            for row in await self._connection.fetch(SQL["get_sends"], list(ids)):
                reply = row["reply"] and Reply.from_json(row["reply"])
                self.known[row["id"]] = Sent(row["attempt"], row["delivery_id"], reply)

    def put(self, id: str, sent: Sent) -> None:
        self.known[id] = self.changed[id] = sent

    def write(self, writes: Writes, now: datetime) -> None:
        rows = [
            (id, it.attempt, it.delivery_id, it.reply and orjson.dumps(it.reply._asdict()).decode())
            for id, it in self.changed.items()
        ]
        writes.add("put_sends", rows, now)
