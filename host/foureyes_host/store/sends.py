"""Recent publishes and calls. They change only under their tenant's chain of messages."""

from collections.abc import Collection
from datetime import datetime
from typing import Any, NamedTuple

import orjson

from foureyes_host.store.integrity import ALTERED, intact
from foureyes_host.store.queries import Queries, Row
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


def checked_reply(row: Row) -> dict[str, Any]:
    """A row of `get_replies`. If its payload fails its digest, the call fails instead."""
    reply = Reply.from_json(row["reply"])
    body = intact(reply.digest, row["salt"], row["body"])
    if reply.digest is None or body is not None:
        return {"id": row["id"], "reply": row["reply"], "body": body}
    error = {"type": "Unreadable", "message": f"The stored reply {ALTERED}."}
    failure = reply._replace(failed=True)._asdict()
    return {"id": row["id"], "reply": orjson.dumps(failure), "body": orjson.dumps(error)}


class Sent(NamedTuple):
    attempt: int
    delivery_id: str | None = None
    reply: Reply | None = None


class Sends:
    def __init__(self, db: Queries) -> None:
        self._db = db
        self.known: dict[str, Sent] = {}
        self.changed: dict[str, Sent] = {}

    async def load(self, ids: Collection[str]) -> None:
        if ids:
            for row in await self._db.fetch("get_sends", list(ids)):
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
