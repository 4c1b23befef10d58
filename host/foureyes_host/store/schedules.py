"""A tenant's schedules, each with its timer."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

import orjson

from foureyes.cron import Cron
from foureyes.errors import NotFound
from foureyes_host.store.queries import Queries, Row
from foureyes_host.store.reasons import Pause


class Terms(NamedTuple):
    """What two administrators agree on, besides the input."""

    name: str
    workflow: str
    cron: str
    zone: str
    owner: str

    @property
    def times(self) -> Cron:
        return Cron(self.cron, self.zone)


class Skipped(NamedTuple):
    """Times in a row that got no run, for one reason."""

    reason: str
    first: str
    last: str
    times: int


@dataclass(slots=True)
class Schedule:
    tenant: str
    terms: Terms
    input: str
    """Its digest, in the tenant's chain of controls."""
    set_by: str
    seconded_by: list[str]
    set_at: datetime
    change: str | None
    backfill_from: datetime
    next_at: datetime
    """The earliest of its times that has been neither run nor skipped."""
    last_run: str | None = None
    pauses: list[Pause] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    """Newest first."""
    last_status: str | None = None
    is_last_open: bool = False


def _from_row(row: Row) -> Schedule:
    return Schedule(
        tenant=row["tenant"],
        terms=Terms(*(row[it] for it in Terms._fields)),
        input=row["input"],
        set_by=row["set_by"],
        seconded_by=row["seconded_by"],
        set_at=row["set_at"],
        change=row["change"],
        backfill_from=row["backfill_from"],
        next_at=row["next_at"],
        last_run=row["last_run"],
        pauses=[Pause(**it) for it in orjson.loads(row["pauses"])],
        skipped=[Skipped(**it) for it in orjson.loads(row["skipped"])],
        last_status=row["last_status"],
        is_last_open=bool(row["is_last_open"]),
    )


async def load_schedules(db: Queries, tenant: str) -> list[Schedule]:
    return [_from_row(it) for it in await db.fetch("list_schedules", tenant, "", "~")]


async def find_schedule(db: Queries, tenant: str, name: str) -> Schedule | None:
    row = await db.row("list_schedules", tenant, name, name) if name.isprintable() else None
    return _from_row(row) if row else None


async def get_schedule(db: Queries, tenant: str, name: str) -> Schedule:
    if (schedule := await find_schedule(db, tenant, name)) is None:
        raise NotFound(f"There is no schedule {name[:70]!r}. `foureyes schedules list` shows them.")
    return schedule


async def put_schedule(db: Queries, it: Schedule) -> None:
    agreed = it.input, it.set_by, it.seconded_by, it.set_at, it.change, it.backfill_from
    lists = (orjson.dumps([each._asdict() for each in some]).decode() for some in (it.pauses, it.skipped))
    await db.execute("put_schedule", it.tenant, *it.terms, *agreed, it.last_run, *lists, it.next_at)
