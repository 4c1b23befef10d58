import asyncio
from collections import Counter

import pytest

from foureyes_host.store.database import connect
from tests.support.system import until

CUT = """SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
WHERE datname = current_database() AND pid <> pg_backend_pid() AND backend_type = 'client backend'"""


@pytest.mark.long
@pytest.mark.parametrize("host_settings", [{"lease_seconds": 1}])
async def test_cutting_the_hosts_connections_in_mid_run_loses_nothing_and_pays_once(system, payments):
    maker = await system.client("acme/maker")
    await maker.whoami()

    async def pay_in_turn():
        return [await (await maker.submit("pay", {"amount": "5"})).wait() for _ in range(6)]

    paying = asyncio.gather(*(pay_in_turn() for _ in range(10)))
    async with connect(system.url) as connection:
        for count in (1, 11, 21):
            await until(lambda count=count: len(payments.paid) >= count or paying.done())
            assert await connection.fetchval(CUT) > 0

    assert Counter(run.stop_reason for runs in await paying for run in runs) == {"approved": 60}
    assert len(payments.paid) == len(dict(payments.paid)) == 60
    events = Counter(it.event_type for it in await system.log())
    assert (events["run.submitted"], events["step.completed"], events["run.finished"]) == (60, 240, 60)
