"""The fixture `local`. pytest loads this wherever foureyes is installed, so it imports little until used."""

from collections.abc import AsyncIterator, Iterator
from importlib.util import find_spec
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from foureyes.workflow.app import App
    from foureyes_local.local import Local


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("foureyes_app", "the app that the fixture `local` runs, as MODULE or MODULE:NAME")


@pytest.fixture
def foureyes_app(pytestconfig: pytest.Config) -> "App | None":
    """The app that `local` runs. Override this, or set `foureyes_app` in pytest's settings."""
    from foureyes.workflow.loading import load_app

    reference = pytestconfig.getini("foureyes_app")
    return load_app(reference) if reference else None


@pytest.fixture(scope="session")
def _foureyes_database() -> Iterator[str]:
    from foureyes_local.postgres import PrivatePostgres

    with PrivatePostgres() as postgres:
        yield postgres.url


if find_spec("pytest_asyncio"):
    import pytest_asyncio

    @pytest_asyncio.fixture
    async def local(foureyes_app: "App | None", _foureyes_database: str) -> AsyncIterator["Local"]:
        """The app in this process, on a clean database, with the sample identities."""
        from foureyes_local.clean_database import clean_database
        from foureyes_local.local import Local

        await clean_database(_foureyes_database)
        async with Local(foureyes_app, database_url=_foureyes_database) as running:
            yield running

else:

    @pytest.fixture(name="local")
    def _missing() -> None:
        pytest.fail(
            "The fixture `local` needs pytest-asyncio. Run `pip install pytest-asyncio`.", pytrace=False
        )
