import asyncio

import pytest

from foureyes.errors import Conflict, Refused, Unavailable
from foureyes_host.store.database import connect
from foureyes_host.store.migrate import MIGRATIONS, check_schema, migrate
from tests.support.system import until


async def test_each_migration_is_applied_once_however_many_migrate_at_a_time(empty_database):
    with pytest.raises(Conflict, match="foureyes migrate"):
        await check_schema(empty_database)
    applied = await asyncio.gather(*(migrate(empty_database) for _ in range(4)))
    assert sorted(applied) == [[], [], [], list(MIGRATIONS)]
    assert await migrate(empty_database) == []
    await check_schema(empty_database)


async def test_a_newer_schema_is_refused(empty_database):
    await migrate(empty_database)
    async with connect(empty_database) as connection:
        await connection.execute("INSERT INTO foureyes_migrations (name) VALUES ('9999_future')")
    for step in (migrate, check_schema):
        with pytest.raises(Conflict, match=r"9999_future.*Upgrade"):
            await step(empty_database)


async def test_a_migration_that_fails_leaves_nothing(empty_database):
    async with connect(empty_database) as connection:
        await connection.execute("CREATE TABLE records (mine int)")
        with pytest.raises(Conflict, match="in use by something else"):
            await migrate(empty_database)
        assert await connection.fetchval(
            "SELECT array_agg(tablename) FROM pg_tables WHERE schemaname = 'public'"
        ) == ["records"]


async def test_migrate_and_the_host_refuse_a_postgres_that_is_too_old(empty_database, monkeypatch):
    monkeypatch.setattr("foureyes_host.store.connections.OLDEST_POSTGRES", 99)
    for start in (migrate, check_schema):
        with pytest.raises(Conflict, match=r"runs Postgres \d+, and foureyes needs 99 or later"):
            await start(empty_database)


@pytest.mark.parametrize(
    "url", ["postgresql://owner:hunter2/x@127.0.0.1:1/db", "postgresql://127.0.0.1:1/db?password=x&hunter2"]
)
async def test_the_error_for_a_malformed_url_quotes_no_password(url):
    with pytest.raises(Unavailable, match="malformed") as raised:
        await migrate(url)
    assert "hunter2" not in str(raised.value)


async def test_migrate_says_so_when_the_database_is_read_only(postgres):
    with pytest.raises(Conflict, match="Migrate the primary"):
        await migrate(f"{postgres.url}&default_transaction_read_only=on")


async def test_a_migration_that_loses_its_connection_says_to_run_it_again(postgres):
    end_waiter = "SELECT pg_terminate_backend(pid) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"
    async with connect(postgres.url) as connection, connection.transaction():
        await connection.execute("SELECT pg_advisory_xact_lock(hashtext('foureyes'), 1)")
        migrating = asyncio.create_task(migrate(postgres.url))
        await until(lambda: connection.fetch(end_waiter))
        with pytest.raises(Unavailable, match="run it again"):
            await migrating


async def test_a_host_whose_role_was_granted_nothing_is_told_how_to_grant_it(
    _system_database, _host_database
):
    async with connect(_system_database) as connection:
        await connection.execute("CREATE ROLE ungranted LOGIN")
    with pytest.raises(Refused, match="--host-role"):
        await check_schema(_host_database.replace("//foureyes_host@", "//ungranted@"))
