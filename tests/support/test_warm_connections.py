import asyncio
from datetime import UTC, datetime

import asyncpg
import pytest

from foureyes_host.store.database import connect
from tests.support.system import System, until

OF_HOSTS = "SELECT pid FROM pg_stat_activity WHERE usename = 'foureyes_host' AND datname = 'system'"


async def test_a_host_is_given_the_server_processes_of_the_host_before_it(
    _emptied_database, _host_database, _warm_connections
):
    _warm_connections.pass_on(most=0)
    async with System(_emptied_database, _host_database) as first:
        await first.token("acme/maker")
        used = {row["pid"] for row in await first.sql(OF_HOSTS)}
    ended = datetime.now(UTC)
    _warm_connections.pass_on()
    async with System(_emptied_database, _host_database) as second:
        await second.token("acme/maker")
        assert used & {row["pid"] for row in await second.sql(f"{OF_HOSTS} AND query_start > $1", ended)}


async def test_a_reused_connection_has_lost_its_settings_and_its_locks(_emptied_database):
    first = await asyncpg.connect(_emptied_database)
    pid = first.get_server_pid()
    await first.execute("SET application_name = 'first'; SELECT pg_advisory_lock(1)")
    await first.close()

    second = await asyncpg.connect(_emptied_database)
    assert (second.get_server_pid(), await second.fetchval("SHOW application_name")) == (pid, "")
    assert await second.fetch("SELECT FROM pg_locks WHERE locktype = 'advisory' AND pid = $1", pid) == []
    await second.close()


@pytest.mark.parametrize("statement", ["BEGIN", "SELECT pg_sleep(0.2)"])
async def test_a_connection_that_is_in_use_is_really_ended(system, statement):
    async with connect(system.url) as connection:
        pid = connection.get_server_pid()
        await asyncio.wait([running := asyncio.create_task(connection.fetch(statement))], timeout=0.1)
    await asyncio.gather(running, return_exceptions=True)
    await until(lambda: system.sql("SELECT WHERE $1 NOT IN (SELECT pid FROM pg_stat_activity)", pid))
