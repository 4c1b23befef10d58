"""Behind PgBouncer in transaction mode, a session is anybody's and notifications are lost."""

import asyncio
from collections import Counter

import pytest

from foureyes import Client
from foureyes_host.bootstrap import bootstrap
from foureyes_host.store.database import Database
from foureyes_host.store.migrate import MIGRATIONS, migrate
from tests.support.pgbouncer import PgBouncer
from tests.support.system import System

PREPARED = "SELECT count(*) FROM pg_prepared_statements WHERE statement = 'SELECT $1::int'"


@pytest.fixture(scope="module")
def pooler(postgres):
    with PgBouncer(postgres.url) as running:
        yield running


async def kept_statements(url):
    database = Database(url)
    try:
        async with database.transaction() as db:
            assert await db.run("SELECT $1::int", 7) == [(7,)]
            return (await db.run(PREPARED))[0][0]
    finally:
        database.close()


async def test_statements_stay_prepared_on_a_direct_connection(postgres):
    assert await kept_statements(postgres.url) == 1


async def test_no_statement_is_left_in_a_session_that_others_share(postgres, pooler):
    assert await kept_statements(pooler.before(postgres.url)) == 0


@pytest.mark.slow
async def test_migrate_and_bootstrap_work_through_a_pooler(empty_database, pooler):
    url = pooler.before(empty_database)
    assert sorted(await asyncio.gather(migrate(url), migrate(url), migrate(url))) == [[], [], [*MIGRATIONS]]
    tokens = await bootstrap(url, ["acme"], ["ops/one", "ops/two"])
    async with System(url) as system, Client(system.host.address, tokens["ops/one"]) as client:
        assert (await client.whoami()).principal == "ops/one"


@pytest.mark.slow
class TestTwoHosts:
    @pytest.fixture
    async def system(self, _emptied_database, _host_database, pooler):
        async with System(_emptied_database, pooler.before(_host_database), lease_seconds=10) as running:
            yield running

    async def test_work_crosses_hosts_with_no_notification(self, system, payments, pooler):
        maker = await system.client("acme/maker", host=await system.add_host())

        async def pay():
            return await (await maker.submit("pay", {"amount": "5"})).wait()

        runs = await asyncio.gather(*(pay() for _ in range(20)))
        assert Counter(run.stop_reason for run in runs) == {"approved": 20}
        assert len(payments.paid) == len(dict(payments.paid)) == 20
        assert "foureyes_host@" in pooler.log()
        assert "got packet 'A'" not in pooler.log()  # a notification, sent to a session that nobody holds
