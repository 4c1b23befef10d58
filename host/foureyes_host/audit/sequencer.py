"""Behind the commits, orders each tenant's records into one log and offers it to the audit agent."""

from foureyes_host.audit import sealing
from foureyes_host.store.database import Database
from foureyes_host.store.deliveries import Deliveries, Lane
from foureyes_host.store.writes import Writes

_COMMITS = 5_000
_STRETCH = 10_000
_WORTH_A_SEAL = 500
_SHORT_STRETCHES, _SHORT_WHEN_BUSY = 100, 4
"""A seal costs about as much as that many records. So a turn offers only so many shorter stretches, of the
logs that were sealed longest ago, lest a busy host with a thousand tenants do little but seal."""
_ROUND_SECONDS = 30
"""However many they are, all of those get an offer in about this long."""


async def sequence(database: Database, is_busy: bool, seconds: float) -> tuple[list[Lane], bool]:
    """A turn, `seconds` after the last.

    Gives the lanes in which a delivery is now ready, and whether every commit now has its place.
    """
    async with database.transaction() as db:
        if not await db.value("try_sequencer_lock"):
            return [], False
        is_done = len(await db.fetch("sequence_records", _COMMITS)) < _COMMITS
        short = _SHORT_WHEN_BUSY if is_busy else _SHORT_STRETCHES
        behind = await db.fetch(
            "logs_to_offer", _WORTH_A_SEAL, short, database.clock_offset, seconds / _ROUND_SECONDS
        )
        deliveries = Deliveries(db)
        for tenant, offered, size, sealed, now in behind:
            deliveries.add(sealing.stretch(tenant, offered, min(size, offered + _STRETCH), sealed, now))
        writes = Writes()
        deliveries.write(writes)
        writes.add("mark_offered", [(it.tenant, it.envelope["end"], it.id) for it in deliveries.new.values()])
        await writes.execute(db)
        return [it.lane for it in deliveries.new.values()], is_done
