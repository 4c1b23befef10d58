from datetime import UTC, datetime, timedelta

import pytest

from tests.support.payments import one_step
from tests.support.system import until


@pytest.fixture
def host_settings():
    return {"lease_seconds": 600}


class Office:
    """A tenant with the workflow `job`, and a clock that starts at noon on Monday 1 March 2027."""

    def __init__(self, system):
        self.system, self.hosts = system, [system.host]

    def set_clock(self, time):
        """A second past that time, which is in UTC. No timer is looked at."""
        offset = datetime.fromisoformat(time).replace(tzinfo=UTC) - datetime.now(UTC) + timedelta(seconds=1)
        for host in self.hosts:
            host.core.database.clock_offset = host._clock_offset = offset

    async def open(self):
        self.set_clock("2027-03-01T12:00")
        await self.system.publish(one_step())
        self.admin, self.admin2, self.maker, self.operator = [
            await self.system.client(f"acme/{it}") for it in ("admin", "admin2", "maker", "operator")
        ]

    async def go_to(self, time):
        self.set_clock(time)
        await self.catch_up()

    async def catch_up(self):
        """Until no schedule is due, but those that are broken."""
        core = self.system.host.core

        async def is_done():
            await core.timers.sweep()
            due = await core.database.fetch("due", core.database.clock_offset, 100)
            return all(kind != "schedule" or id.endswith("/broken") for kind, _, id in due)

        await until(is_done)

    async def propose(self, name="nightly", workflow="job", input="Close {{date}}", **terms):
        terms = {"cron": "30 2 * * *", "zone": "UTC", "owner": "acme/maker", **terms}
        return await self.admin.set_schedule(name, workflow, input, **terms)

    async def set(self, *what, **terms):
        await self.admin2.second(await self.propose(*what, **terms), reason="Agreed.")

    async def runs(self):
        """Oldest first, with their inputs."""
        return [await self.maker.get_run(it.run_id) for it in reversed(await self.maker.list_runs())]

    async def inputs(self):
        return [it.input for it in await self.runs()]

    async def cancel_all(self):
        for run in await self.maker.list_runs():
            await self.operator.cancel(run.run_id, reason="Over.")

    async def skipped(self):
        """As the log has them."""
        records = [it.data for it in await self.system.log() if it.event_type == "schedule.skipped"]
        return [(it["reason"], it["first"], it["last"], it["times"]) for it in records]


@pytest.fixture
async def office(system):
    made = Office(system)
    await made.open()
    return made
