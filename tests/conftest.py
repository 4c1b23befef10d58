import itertools
import os
from pathlib import Path

import asyncpg
import pytest
import pytest_asyncio

from foureyes_host.store.database import connect
from foureyes_local.clean_database import clean_database
from foureyes_local.host_role import as_host
from foureyes_local.postgres import PrivatePostgres
from tests.support.pgbouncer import PooledPostgres
from tests.support.system import System

# Here, as tests in several folders import them.
pytest.register_assert_rewrite("tests.e2e.evidence", "tests.e2e.rig", "tests.runtime.agents")

_databases = itertools.count()


def pytest_addoption(parser):
    parser.addoption(
        "--pooler", action="store_true", help="reach Postgres through PgBouncer, in transaction mode"
    )


@pytest.fixture(scope="session", autouse=True)
def _no_outside_settings(tmp_path_factory):
    """No test may reach the developer's own host or model."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("FOUREYES_", "OPENAI_", "SAMPLE_BANK_")) and name != "FOUREYES_TEST_DATA":
                patch.delenv(name)
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
        yield


@pytest.fixture(scope="session", autouse=True)
def _postgres_class(pytestconfig):
    """Of this suite's own server, and of every dev stack that is started in this process."""
    chosen = PooledPostgres if pytestconfig.getoption("pooler") else PrivatePostgres
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("foureyes_local.dev_stack.PrivatePostgres", chosen)
        yield chosen


@pytest.fixture(scope="session")
def postgres(_postgres_class):
    with _postgres_class() as server:
        yield server


@pytest.fixture(scope="session")
def _foureyes_database(_system_database):
    """The plugin's `local` shares this suite's server."""
    return _system_database


@pytest.fixture
async def empty_database(postgres):
    name = f"test_{next(_databases)}"
    connection = await asyncpg.connect(postgres.url)
    await connection.execute(f"CREATE DATABASE {name}")
    yield postgres.url_for(name)
    await connection.execute(f"DROP DATABASE {name} WITH (FORCE)")
    await connection.close()


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def _system_database(postgres):
    async with connect(postgres.url) as connection:
        await connection.execute("CREATE DATABASE system")
    return postgres.url_for("system")


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def _host_database(_system_database):
    return await as_host(_system_database)


@pytest.fixture
async def _emptied_database(_system_database):
    await clean_database(_system_database)
    return _system_database


@pytest.fixture
def host_settings():
    """Override or parametrize this to give the hosts of `system` other settings."""
    return {}


@pytest.fixture
async def system(_emptied_database, _host_database, host_settings):
    """One host with no data and a lease of one second. To alter the schema, use `empty_database`."""
    async with System(_emptied_database, _host_database, **host_settings) as running:
        yield running


@pytest.fixture(scope="session")
def outside_data():
    folder = os.environ.get("FOUREYES_TEST_DATA")
    if not folder:
        pytest.skip("FOUREYES_TEST_DATA is not set")
    return Path(folder)
