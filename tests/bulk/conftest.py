import pytest

from tests.bulk.outage import Outage


@pytest.fixture
def host_settings():
    return {"lease_seconds": 600}


@pytest.fixture
async def outage(system, tmp_path):
    return await Outage(system, tmp_path).open()
