import pytest

from tests.cases.office import Office, Skills


@pytest.fixture
def skills():
    return Skills()


@pytest.fixture
def foureyes_app(skills):
    return skills.app


@pytest.fixture
def office(local, skills, tmp_path):
    return Office(local, skills, tmp_path)
