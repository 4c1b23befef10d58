from contextlib import AsyncExitStack

import pytest

from tests.support.console import Visitor, serving


@pytest.fixture
def host_settings():
    return {"lease_seconds": 600, "prices": {"scripted": {"input": 1, "output": 2}}}


@pytest.fixture
def console_settings():
    return {}


@pytest.fixture
async def console(system, tmp_path, console_settings):
    async with serving(system.host.address, tmp_path, **console_settings) as url:
        yield url


@pytest.fixture
async def visitor(system, console):
    """Makes one, signed in as that identity if one is named."""
    async with AsyncExitStack() as exits:

        async def make(name=None, *, token=None):
            made = await exits.enter_async_context(Visitor(console))
            if name or token:
                answer = await made.post("/sign-in", data={"key": token or await system.token(name)})
                assert answer.url.path.startswith("/t/"), answer.text
            return made

        yield make
