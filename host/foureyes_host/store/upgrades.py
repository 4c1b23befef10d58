"""What a run's row lacks if an earlier release started it, read from its records."""

from foureyes.engine.events import Upgraded
from foureyes.records import EDITION, EventType, Record
from foureyes_host.store.queries import Queries

_MARKS = (b'"choice":"request_changes"', b'"event_type":"step.overridden"')
_ALL_BYTES = 2**62


async def upgrade_of(db: Queries, run_id: str) -> Upgraded:
    rows = [
        row
        for mark in _MARKS
        for row in await db.fetch("read_step", run_id, 0, mark, [*EventType], None, _ALL_BYTES)
    ]
    by_people = EventType.VOTE_CAST, EventType.STEP_OVERRIDDEN
    return Upgraded(EDITION, any(Record(row["line"]).event_type in by_people for row in rows))
