"""What a run's row lacks if an earlier release started it, read from its records."""

from foureyes.engine.events import Upgraded
from foureyes.records import EDITION, EventType
from foureyes_host.store.blocks import event_type_in, find_lines
from foureyes_host.store.queries import Queries

_MARKS = (b'"choice":"request_changes"', b'"event_type":"step.overridden"')


async def upgrade_of(db: Queries, run_id: str) -> Upgraded:
    marked = find_lines(db, run_id, lambda line: any(mark in line for mark in _MARKS))
    kinds = {event_type_in(line) async for _, _, line in marked}
    return Upgraded(EDITION, EventType.VOTE_CAST in kinds or EventType.STEP_OVERRIDDEN in kinds)
