import itertools
import os
from pathlib import Path

import asyncpg
import pytest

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


@pytest.fixture
async def system(empty_database):
    """One host on a fresh database, with a lease of one second."""
    await migrate(empty_database)
    async with System(empty_database) as running:
        yield running


@pytest.fixture(scope="session")
def outside_data():
    folder = os.environ.get("FOUREYES_TEST_DATA")
    if not folder:
        pytest.skip("FOUREYES_TEST_DATA is not set")
    return Path(folder)
