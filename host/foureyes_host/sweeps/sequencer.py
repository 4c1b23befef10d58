"""Behind the commits, orders each tenant's records into one log and offers it to the audit agent."""

from foureyes_host.database import SQL, Database
from foureyes_host.queue import log
from foureyes_host.store.deliveries import Deliveries, Lane
from foureyes_host.store.writes import Writes

_STRETCH = 5_000


async def sequence(database: Database) -> list[Lane]:
    """Gives the lanes in which a delivery is now ready."""
    async with database.transaction() as connection:
        if not await connection.fetchval(SQL["try_sequencer_lock"]):
            return []
        await connection.execute(SQL["sequence_records"])
        behind = await connection.fetch(SQL["logs_to_offer"])
        if not behind:
            return []
        now = await connection.fetchval(SQL["now"], database.clock_offset, [])
        deliveries = Deliveries(connection)
        for tenant, offered, size, sealed in behind:
            deliveries.add(log.stretch(tenant, offered, min(size, offered + _STRETCH), sealed, now))
        writes = Writes()
        deliveries.write(writes)
        writes.add("mark_offered", [(it.tenant, it.envelope["end"], it.id) for it in deliveries.new.values()])
        await writes.execute(connection)
        return [it.lane for it in deliveries.new.values()]
