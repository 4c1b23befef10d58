"""The record of a call that its key did not allow."""

from dataclasses import dataclass

from foureyes.records import Entry, EventType
from foureyes_host.access import Caller
from foureyes_host.commit.batch import Batch, Command, Wants
from foureyes_host.store.ledger import Payload


@dataclass(slots=True)
class RecordRefusal(Command[None]):
    """Filed with the caller's own tenants: another's log is not the caller's to write in."""

    caller: Caller
    call: str
    reason: bytes

    def want(self, wants: Wants) -> None:
        for tenant in self.caller.tenants:
            wants.chain("access", tenant)

    async def apply(self, batch: Batch) -> None:
        data = {"call": self.call, "key": self.caller.key_id}
        for tenant in sorted(self.caller.tenants):
            entry = Entry(EventType.CALL_REFUSED, data, self.caller.principal)
            batch.ledger.record("access", tenant, entry, Payload.of(self.reason))
