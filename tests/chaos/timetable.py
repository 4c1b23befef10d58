"""Each tenant's schedules, which all fire every minute, and the operators who backfill some of them."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from tests.chaos.acting import TICK
from tests.chaos.ledger import MINUTE, PAUSED, Instant, minutes

_BACKFILLED = ("backfilled-1", "backfilled-2")
"""Only these, since a backfill would hide a time that was lost."""
_NAMES = (PAUSED, *_BACKFILLED, *(f"plain-{it}" for it in range(1, 8)))
_REACH = timedelta(minutes=200)
_BACKFILL_SECONDS = 4
_CATCH_UP_SECONDS = 60


class Timetable:
    def __init__(self, load, ledger, tenants):
        self._load, self._ledger, self._tenants = load, ledger, tenants
        self._since = {}

    async def set_up(self):
        await asyncio.gather(*(self._set(tenant, name) for tenant in self._tenants for name in _NAMES))

    async def _set(self, tenant, name):
        admin, second, operator = (self._load.client(tenant, it) for it in ("admin", "admin2", "operator"))
        terms = {"cron": "* * * * *", "zone": "UTC", "owner": f"{tenant}/maker"}
        start = datetime.now(UTC) - _REACH - 10 * MINUTE
        change = await admin.set_schedule(name, TICK, f"{name} {{{{time}}}}", backfill_from=start, **terms)
        await second.second(change, reason="As drawn.")
        if name == PAUSED:
            await operator.pause_schedule(name, reason="Its times must be recorded as skipped.")
        self._since[tenant, name] = datetime.now(UTC)

    async def backfill(self):
        """Until cancelled. Two operators, on two hosts, ask at once for a period that grows at both ends."""
        since = earliest = datetime.now(UTC)
        while True:
            await asyncio.sleep(_BACKFILL_SECONDS)
            since = max(since - MINUTE, earliest - _REACH)
            await asyncio.gather(
                *(
                    self._backfill(tenant, operator, name, since)
                    for tenant in self._tenants
                    for name in _BACKFILLED
                    for operator in ("operator", "operator2")
                )
            )

    async def _backfill(self, tenant, operator, name, since):
        load, until = self._load, datetime.now(UTC)
        with load.noting_errors(f"{tenant}'s backfill of {name}"):
            backfill = load.client(tenant, operator).backfill
            await load.insist(backfill, name, since=since, until=until, reason="As drawn.")
            self._ledger.backfilled.update(Instant(tenant, name, it) for it in minutes(since, until))

    async def wind_up(self):
        """Note the times that have come, let the hosts catch up with them, and start no more runs."""
        until = datetime.now(UTC)
        for (tenant, name), since in self._since.items():
            self._ledger.due.update(Instant(tenant, name, it) for it in minutes(since, until))
        with suppress(TimeoutError), self._load.noting_errors("The end of the schedules"):
            async with asyncio.timeout(_CATCH_UP_SECONDS):  # after which the checks say what is missing
                await asyncio.gather(*(self._wind_up(tenant, until) for tenant in self._tenants))

    async def _wind_up(self, tenant, until):
        operator, insist = self._load.client(tenant, "operator"), self._load.insist
        while any(
            datetime.fromisoformat(it.next_times[0]) <= until for it in await insist(operator.list_schedules)
        ):
            await asyncio.sleep(0.2)
        for name in _NAMES:
            await insist(operator.pause_schedule, name, reason="The trial is over.")
        for run in await insist(operator.list_runs, workflow=TICK, limit=None):
            if run.state != "finished":
                await insist(operator.result, run.run_id)
