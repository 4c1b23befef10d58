from contextlib import AsyncExitStack

import pytest

from tests.api.contract import check_reply
from tests.api.world import World
from tests.support.api import caller, serving


@pytest.fixture
def host_settings():
    return {"lease_seconds": 600}


@pytest.fixture
async def api(system):
    async with serving(system.host.address) as url:
        yield url


@pytest.fixture
async def http(system, api):
    """Makes a caller, such as `maker` or `globex/auditor`. With no name it has no key.

    Every reply that it gets is checked against the OpenAPI document.
    """
    async with AsyncExitStack() as exits:

        async def make(name=None, *, token=None):
            if name:
                token = await system.token(name if "/" in name else f"acme/{name}")
            return await exits.enter_async_context(
                caller(api, token, event_hooks={"response": [check_reply]})
            )

        yield make


@pytest.fixture
async def world(system, tmp_path):
    return await World(system, tmp_path).open()
