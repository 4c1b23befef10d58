"""The record of a read that showed someone personal data."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from foureyes.records import Entry, EventType
from foureyes_host.access import Caller
from foureyes_host.commit.batch import Batch, Command, Wants
from foureyes_host.store.ledger import Payload


@dataclass(slots=True)
class RecordRead(Command[None]):
    caller: Caller
    tenant: str
    event_type: EventType
    data: Mapping[str, Any]
    payload: bytes | None = None

    def want(self, wants: Wants) -> None:
        wants.chain("access", self.tenant)

    async def apply(self, batch: Batch) -> None:
        entry = Entry(self.event_type, {**self.data, "key": self.caller.key_id}, self.caller.principal)
        batch.ledger.record("access", self.tenant, entry, Payload.of(self.payload) if self.payload else None)
