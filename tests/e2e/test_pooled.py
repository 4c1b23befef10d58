"""With `--pooler`, the other tests here are worth something only if this one holds."""

import asyncio

import pytest

from foureyes_host.store.database import connect
from tests.support.pgbouncer import show

pytestmark = [pytest.mark.slow, pytest.mark.skipif("not config.getoption('pooler')", reason="needs --pooler")]


async def sessions(url):
    async with connect(url) as connection:
        return await connection.fetch(
            "SELECT pid, usename FROM pg_stat_activity WHERE backend_type = 'client backend'"
        )


def transactions(url):
    return sum(int(row["total_xact_count"]) for row in show(url, "STATS") if row["database"] == "postgres")


def test_every_session_of_the_database_is_the_poolers_and_a_run_crosses_it(rig, account):
    url = rig.stack.database_url
    rig.second_host()
    before = transactions(url)
    rig.applied_once(rig.submit(account), account)
    assert transactions(url) > before

    seen = asyncio.run(sessions(url))
    assert "foureyes_host" in {it["usename"] for it in seen}
    assert {it["pid"] for it in seen} <= {int(row["remote_pid"]) for row in show(url, "SERVERS")}
    assert {row["pool_mode"] for row in show(url, "POOLS") if row["database"] == "postgres"} == {
        "transaction"
    }
