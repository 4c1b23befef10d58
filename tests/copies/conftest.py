import pytest

from tests.evidence.conftest import desk, host_settings, unaudited
from tests.support.stamping import Authority

__all__ = ["desk", "host_settings", "unaudited"]


@pytest.fixture
def authority(tmp_path_factory):
    with Authority(tmp_path_factory.mktemp("tsa") / "it").serving() as it:
        yield it


@pytest.fixture
def place(tmp_path_factory):
    return tmp_path_factory.mktemp("copies")
