import pytest

from tests.support.payments import Payments


@pytest.fixture
def host_settings():
    """No lease runs out unless a test moves the clock."""
    return {"lease_seconds": 600}


@pytest.fixture
async def payments(system):
    payments = Payments()
    await system.deploy(payments.app, without=["audit"])
    return payments
