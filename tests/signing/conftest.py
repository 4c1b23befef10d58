import pytest

from tests.signing.bank import Bank, Branch


@pytest.fixture
def bank():
    return Bank()


@pytest.fixture
def foureyes_app(bank):
    return bank.app


@pytest.fixture
def young(local, bank, tmp_path):
    """A tenant that does not yet require signatures."""
    return Branch(local, bank, tmp_path)


@pytest.fixture
async def branch(young):
    await young.local.require_signatures()
    return young
