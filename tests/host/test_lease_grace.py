import asyncio
from datetime import datetime, timedelta

import pytest

from foureyes_host.store.database import connect
from tests.support.payments import one_step
from tests.support.system import until

pytestmark = pytest.mark.slow

LEASE = timedelta(seconds=1)


@pytest.mark.parametrize("host_settings", [{"lease_seconds": LEASE.total_seconds()}])
async def test_workers_get_time_to_renew_after_the_database_has_stalled(system):
    await system.publish(one_step())
    run = await (await system.client("acme/maker")).submit("job", "text")
    await (await system.raw_worker()).take()

    async with connect(system.url) as connection, connection.transaction():
        await connection.execute("LOCK deliveries")
        await asyncio.sleep(2 * LEASE.total_seconds())  # the stall, in which no heartbeat could be heard
        resumed_at = await connection.fetchval("SELECT clock_timestamp()")

    [retried] = await until(lambda: system.events(run.run_id, "step.retried"))
    assert retried.data["cause"] == "lease_expired"
    assert datetime.fromisoformat(retried.ts) >= resumed_at + LEASE
