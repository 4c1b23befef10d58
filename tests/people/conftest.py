import pytest

from tests.support.payments import Payments


@pytest.fixture
def host_settings():
    """No lease runs out, so a step that a worker had lost would stay lost."""
    return {"lease_seconds": 600}


@pytest.fixture
async def payments(system):
    await system.deploy((payments := Payments()).app)
    return payments


@pytest.fixture
async def admin(system):
    return await system.client("acme/admin")


@pytest.fixture
async def admin2(system):
    return await system.client("acme/admin2")
