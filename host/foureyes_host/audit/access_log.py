"""The records of reads that showed someone personal data, and of calls that their keys did not allow."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from foureyes.records import Entry, EventType
from foureyes_host.access import Caller
from foureyes_host.commit.batch import Batch, Command
from foureyes_host.commit.wants import Wants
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


@dataclass(slots=True)
class RecordRefusal(Command[None]):
    """Filed with the caller's own tenants: another's log is not the caller's to write in."""

    caller: Caller
    call: str
    reason: bytes

    @property
    def tenant(self) -> str:
        return min(self.caller.tenants)

    def want(self, wants: Wants) -> None:
        for tenant in self.caller.tenants:
            wants.chain("access", tenant)

    async def apply(self, batch: Batch) -> None:
        data = {"call": self.call, "key": self.caller.key_id}
        for tenant in sorted(self.caller.tenants):
            entry = Entry(EventType.CALL_REFUSED, data, self.caller.principal)
            batch.ledger.record("access", tenant, entry, Payload.of(self.reason))
