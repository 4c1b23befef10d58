import itertools
import os
from pathlib import Path

import asyncpg
import pytest
import pytest_asyncio
import structlog

from foureyes_host.database import connect
from foureyes_host.migrate import migrate
from foureyes_local.postgres import PrivatePostgres
from tests.support.system import System

_databases = itertools.count()


@pytest.fixture(scope="session", autouse=True)
def _no_outside_settings():
    """No test may reach the developer's own host or model."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("FOUREYES_", "OPENAI_", "SAMPLE_BANK_")) and name != "FOUREYES_TEST_DATA":
                patch.delenv(name)
        yield


@pytest.fixture(scope="session")
def postgres():
    with PrivatePostgres() as server:
        yield server


@pytest.fixture
async def empty_database(postgres):
    name = f"test_{next(_databases)}"
    connection = await asyncpg.connect(postgres.url)
    await connection.execute(f"CREATE DATABASE {name}")
    yield postgres.url_for(name)
    await connection.execute(f"DROP DATABASE {name} WITH (FORCE)")
    await connection.close()


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def _migrated_database(postgres):
    async with connect(postgres.url) as connection:
        await connection.execute("CREATE DATABASE system")
    await migrate(postgres.url_for("system"))
    return postgres.url_for("system")


@pytest.fixture
async def _emptied_database(_migrated_database):
    """Deleting the rows is several times quicker than making a database."""
    async with connect(_migrated_database) as connection, connection.transaction():
        tables = await connection.fetchval(
            "SELECT array_agg(tablename) FROM pg_tables"
            " WHERE schemaname = 'public' AND tablename <> 'foureyes_migrations'"
        )
        # The lock waits out any commit that the last test's hosts had already sent.
        await connection.execute(f"LOCK {', '.join(tables)} IN SHARE MODE")
        await connection.execute(";".join(f"DELETE FROM {table}" for table in tables))
    return _migrated_database


@pytest.fixture
def host_settings():
    """Override or parametrize this to give the hosts of `system` other settings."""
    return {}


@pytest.fixture
def _plain_logs():
    """By default structlog draws each traceback with rich, which stalls the loop for longer than a lease."""
    before = structlog.get_config()
    renderer = structlog.dev.ConsoleRenderer(colors=False, exception_formatter=structlog.dev.plain_traceback)
    structlog.configure(processors=[renderer])
    yield
    structlog.configure(**before)


@pytest.fixture
async def system(_emptied_database, host_settings, _plain_logs):
    """One host with no data and a lease of one second. To alter the schema, use `empty_database`."""
    async with System(_emptied_database, **host_settings) as running:
        yield running


@pytest.fixture(scope="session")
def outside_data():
    folder = os.environ.get("FOUREYES_TEST_DATA")
    if not folder:
        pytest.skip("FOUREYES_TEST_DATA is not set")
    return Path(folder)
