from contextlib import AsyncExitStack

import pytest

from tests.console.cases import Cases
from tests.support.console import Visitor, chromium, new_page, press, serving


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


@pytest.fixture
def cases(system):
    return Cases(system)


@pytest.fixture
async def browser():
    async with chromium() as browser:
        yield browser


@pytest.fixture
def person(system, console, browser):
    async def sign_in(name):
        page = await new_page(browser, console)
        await page.goto("/")
        await page.get_by_label("Your key").fill(await system.token(f"acme/{name}"))
        await press(page, "Sign in with a key")
        return page

    return sign_in
