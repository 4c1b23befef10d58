import asyncio
import gc
import itertools
import os
import sys
from collections import Counter
from pathlib import Path

import asyncpg
import pytest
import trustme

from foureyes_examples.bank.client import _bank_on
from foureyes_host.store.database import connect
from foureyes_local.clean_database import clean_database
from foureyes_local.host_role import as_host
from foureyes_local.postgres import PrivatePostgres
from tests.support.issuer import Issuer
from tests.support.pgbouncer import PooledPostgres
from tests.support.system import System
from tests.support.warm_connections import WarmConnections

# Here, as tests in several folders import them.
pytest.register_assert_rewrite(
    "tests.cases.office", "tests.e2e.evidence", "tests.e2e.rig", "tests.runtime.agents"
)

# Otherwise every run would rewrite each test module's assertions, and every child compile its imports.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
gc.set_threshold(50_000, 10, 10)

_databases = itertools.count()


def pytest_addoption(parser):
    parser.addoption(
        "--pooler", action="store_true", help="reach Postgres through PgBouncer, in transaction mode"
    )


def pytest_configure(config):
    config.option.loadscopereorder = False  # xdist would start with the files that have the most tests.


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """In a parallel run the longest tests start first, so that none is left running alone at the end.

    Those are the slow ones, and the ones that have a file nearly to themselves.
    """
    if hasattr(config, "workerinput"):
        slow = {it.path for it in items if it.get_closest_marker("slow")}
        sizes = Counter(it.path for it in items)
        items.sort(key=lambda it: (it.path not in slow, sizes[it.path], it.path))


def pytest_collection_finish():
    gc.freeze()  # What was imported never dies, so the collector need not look at it again.


@pytest.fixture(autouse=True)
async def _no_task_outlives_its_test():
    """All tests share one event loop, so that they can share connections."""
    before = asyncio.all_tasks()
    yield
    left = asyncio.all_tasks() - before - {asyncio.current_task()}
    for task in left:
        task.cancel()
    await asyncio.gather(*left, return_exceptions=True)
    _bank_on.cache_clear()  # The samples keep one for each event loop, and tests have their own banks.


@pytest.fixture(scope="session", autouse=True)
def _prompt_acknowledgements():
    """A host lets a result's acknowledgement wait for the next frame, and a raw worker waits for it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("foureyes_host.api.services.workers._ACK_SECONDS", 0.002)
        yield


@pytest.fixture(scope="session", autouse=True)
def _no_outside_settings(tmp_path_factory):
    """No test may reach the developer's own host or model."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("FOUREYES_", "OPENAI_", "SAMPLE_BANK_")) and name != "FOUREYES_TEST_DATA":
                patch.delenv(name)
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
        yield


@pytest.fixture(scope="session")
def _one_authority(tmp_path_factory):
    trustme.CA().cert_pem.write_to_path(path := tmp_path_factory.mktemp("authority") / "ca.pem")
    return path


@pytest.fixture(autouse=True)
def _no_public_authorities(request, _one_authority):
    """Each HTTP client would take 50 ms to load them. Only slow tests reach a package index or a model."""
    with pytest.MonkeyPatch.context() as patch:
        if not request.node.get_closest_marker("slow"):
            patch.setenv("SSL_CERT_FILE", str(_one_authority))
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


@pytest.fixture
def _foureyes_database(_system_database, _warm_connections):
    """The plugin's `local` shares this suite's server."""
    _warm_connections.pass_on()
    return _system_database


@pytest.fixture
async def empty_database(postgres):
    name = f"test_{next(_databases)}"
    connection = await asyncpg.connect(postgres.url)
    await connection.execute(f"CREATE DATABASE {name}")
    yield postgres.url_for(name)
    await connection.execute(f"DROP DATABASE {name} WITH (FORCE)")
    await connection.close()


@pytest.fixture(scope="session")
async def _system_database(postgres):
    async with connect(postgres.url) as connection:
        await connection.execute("CREATE DATABASE system")
    return postgres.url_for("system")


@pytest.fixture(scope="session")
async def _host_database(_system_database):
    return await as_host(_system_database)


@pytest.fixture(scope="session")
async def _warm_connections(_system_database, _host_database):
    warm = WarmConnections({_system_database, _host_database})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(asyncpg, "connect", warm.connect)
        yield warm
    warm.pass_on(most=0)


@pytest.fixture
async def _emptied_database(_foureyes_database):
    await clean_database(_foureyes_database)
    return _foureyes_database


@pytest.fixture
def host_settings():
    """Override or parametrize this to give the hosts of `system` other settings."""
    return {}


@pytest.fixture
async def system(_emptied_database, _host_database, host_settings):
    """One host with no data and a lease of one second. To alter the schema, use `empty_database`."""
    async with System(_emptied_database, _host_database, **host_settings) as running:
        yield running


@pytest.fixture
def issuer():
    with Issuer() as running:
        yield running


@pytest.fixture(scope="session")
def outside_data():
    folder = os.environ.get("FOUREYES_TEST_DATA")
    if not folder:
        pytest.skip("FOUREYES_TEST_DATA is not set")
    return Path(folder)
