"""The start of an export."""

from dataclasses import dataclass
from typing import Any

from foureyes.ids import new_id
from foureyes.records import Entry, EventType
from foureyes_host.audit import sealing
from foureyes_host.commit.batch import Batch, Command
from foureyes_host.commit.wants import Wants
from foureyes_host.store.ledger import chain_id
from foureyes_host.store.queries import Row


@dataclass(slots=True)
class BeginExport(Command[str]):
    """Gives the id under which its notes are, or will be once the audit agent has answered."""

    principal: str
    tenant: str
    scope: dict[str, Any]
    log: Row

    def want(self, wants: Wants) -> None:
        wants.chain("access", self.tenant)

    async def apply(self, batch: Batch) -> str:
        batch.ledger.record(
            "access", self.tenant, Entry(EventType.AUDIT_EXPORTED, self.scope, self.principal)
        )
        if any(self.scope.values()):
            chains = [chain_id("controls", self.tenant), *filter(None, [self.scope["run"]])]
            batch.deliveries.add(delivery := sealing.attestation(self.tenant, chains, batch.now))
            return delivery.id.rpartition("-")[2]
        id = new_id()
        await batch.db.execute("put_export", self.tenant, id, self.log["sealed"], self.log["checkpoint"], "")
        return id
