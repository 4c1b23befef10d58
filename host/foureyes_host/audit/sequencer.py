"""Behind the commits, orders each tenant's records into one log and offers it to the audit agent."""

from math import ceil
from typing import NamedTuple

from foureyes_host.audit import sealing
from foureyes_host.store import tags
from foureyes_host.store.database import Database
from foureyes_host.store.deliveries import Deliveries, Lane
from foureyes_host.store.writes import Writes

_COMMITS = 10_000
_STRETCH = 10_000
_WORTH_A_SEAL = 500
_SHORT_STRETCHES, _SHORT_A_SECOND_WHEN_BUSY = 100, 16
"""A seal costs about as much as that many records. So a turn offers only so many shorter stretches, of the
logs that were sealed longest ago, lest a busy host with a thousand tenants do little but seal."""
_ROUND_SECONDS = 30
"""However many they are, all of those get an offer in about this long."""
_MANY_TENANTS, _PAUSE_SECONDS = 100, 1.5
"""Much of a turn's work is for each tenant. With that many, and no long stretch, a busy host pauses."""


class Sequenced(NamedTuple):
    lanes: list[Lane]
    """Those in which a delivery is now ready."""
    is_done: bool
    """Whether every commit now has its place."""
    pause: float = 0
    """Seconds to wait before the next turn."""


async def sequence(database: Database, is_busy: bool, seconds: float) -> Sequenced:
    """A turn, `seconds` after the last."""
    async with database.transaction() as db:
        if not await db.value("try_sequencer_lock"):
            return Sequenced([], False)
        added = await db.fetch("sequence_records", _COMMITS, tags.TILE)
        is_done = sum(it["commits"] for it in added) < _COMMITS
        is_spread = len(added) >= _MANY_TENANTS and all(it["records"] < _WORTH_A_SEAL for it in added)
        short = ceil(_SHORT_A_SECOND_WHEN_BUSY * seconds) if is_busy else _SHORT_STRETCHES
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
        pause = _PAUSE_SECONDS if is_busy and is_done and is_spread else 0
        return Sequenced([it.lane for it in deliveries.new.values()], is_done, pause)
