"""The start of an export, and the signed notes that it rests on."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from foureyes.errors import Conflict, NotFound
from foureyes.ids import id_prefix, new_id
from foureyes.records import Entry, EventType
from foureyes_host.audit import sealing
from foureyes_host.commit.batch import Batch, Command
from foureyes_host.commit.wants import Wants
from foureyes_host.store.ledger import chain_id
from foureyes_host.store.queries import Queries, Row

_POLL_SECONDS = 0.02
_ATTEST_SECONDS = 30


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
        id = new_id()
        if any(self.scope.values()):
            chains = [chain_id("controls", self.tenant), *filter(None, [self.scope["run"]])]
            batch.deliveries.add(sealing.attestation(self.tenant, chains, batch.now, id))
            return id
        await batch.db.execute("put_export", self.tenant, id, self.log["sealed"], self.log["checkpoint"], "")
        return id


async def sound_log(db: Queries, tenant: str) -> Row:
    for log in await db.fetch("get_log", tenant):
        if log["alarm"]:
            raise Conflict(f"The audit agent refuses to seal this log: {log['alarm']}.")
        if log["checkpoint"]:
            return log
    raise NotFound("Nothing has been sealed yet. Is the audit agent running?")


async def signed_notes(db: Queries, tenant: str, id: str) -> Row:
    with suppress(TimeoutError):
        async with asyncio.timeout(_ATTEST_SECONDS):
            while not (rows := await db.fetch("get_export", tenant, id)):
                await sound_log(db, tenant)
                await asyncio.sleep(_POLL_SECONDS)
            return rows[0]
    raise Conflict(f"The audit agent has not answered in {_ATTEST_SECONDS} s. Is it running?")


async def live_log(db: Queries, tenant: str) -> tuple[list[Row], list[str]]:
    """Every archive, oldest first, and the runs that may have a record in one and have not left."""
    while archives := await db.fetch("list_archives", tenant, 2**31 - 1, None):
        # An id tells its run's time to within a batch.
        before, stayed = id_prefix(max(it["last_at"] for it in archives) + timedelta(seconds=1)), [""]
        while page := await db.fetch("runs_before", tenant, stayed[-1], before, 10_000):
            stayed += [it["id"] for it in page]
        if await db.fetch("last_archive", tenant) == archives[:1]:
            return archives[::-1], stayed[1:]
    return [], []
