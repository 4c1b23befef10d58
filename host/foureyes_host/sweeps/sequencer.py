"""Behind the commits, orders each tenant's records into one log and offers it to the audit agent."""

from foureyes_host.database import SQL, Database
from foureyes_host.queue import log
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
    async with database.transaction() as connection:
        if not await connection.fetchval(SQL["try_sequencer_lock"]):
            return [], False
        is_done = await connection.execute(SQL["sequence_records"], _COMMITS) != f"INSERT 0 {_COMMITS}"
        short = _SHORT_WHEN_BUSY if is_busy else _SHORT_STRETCHES
        behind = await connection.fetch(
            SQL["logs_to_offer"], _WORTH_A_SEAL, short, database.clock_offset, seconds / _ROUND_SECONDS
        )
        deliveries = Deliveries(connection)
        for tenant, offered, size, sealed, now in behind:
            deliveries.add(log.stretch(tenant, offered, min(size, offered + _STRETCH), sealed, now))
        writes = Writes()
        deliveries.write(writes)
        writes.add("mark_offered", [(it.tenant, it.envelope["end"], it.id) for it in deliveries.new.values()])
        await writes.execute(connection)
        return [it.lane for it in deliveries.new.values()], is_done
