"""A schedule, with hosts that are real processes."""

import asyncio
from datetime import UTC, datetime

import pytest

from foureyes_host.store.database import connect
from tests.e2e.rig import request_for
from tests.support.blocking import until

pytestmark = pytest.mark.slow


async def test_w8_two_hosts_that_find_three_times_due_start_one_run_and_record_the_others(rig, account):
    rig.second_host()
    admin, admin2, maker = map(rig.client, ("admin", "admin2", "maker"))
    terms = {"cron": "0 0 1 1 *", "zone": "UTC", "owner": "acme/maker"}
    since = datetime(datetime.now(UTC).year - 2, 1, 1, tzinfo=UTC)
    change = admin.set_schedule("yearly", "limit-change", request_for(account), backfill_from=since, **terms)
    admin2.second(change, reason="Agreed.")

    async with (
        connect(rig.stack.database_url) as one,
        connect(rig.stack.database_url) as other,
        one.transaction(),
    ):
        await one.execute("SELECT FROM chains WHERE id = 'controls/acme' FOR UPDATE")
        await other.execute("UPDATE timers SET due_at = $1 WHERE id = 'schedule/acme/yearly'", since)
        await asyncio.sleep(1.5)  # so that both have found it before either can fire it

    [schedule] = until(lambda: [it for it in maker.list_schedules() if it.last_run_id])
    rig.applied_once(schedule.last_run_id, account)
    admin2.second(admin.remove_schedule("yearly", reason="Over."), reason="Agreed.")
    assert [it.run_id for it in maker.list_runs() if it.key.startswith("schedule/")] == [schedule.last_run_id]
    assert [(it.reason, it.times) for it in schedule.skipped] == [("missed", 2)]
