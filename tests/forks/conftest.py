import pytest

from tests.cases.conftest import foureyes_app, skills  # noqa: F401
from tests.forks.desk import Desk


@pytest.fixture
def desk(local, skills, tmp_path):  # noqa: F811
    return Desk(local, skills, tmp_path)
