import pytest

from tests.collector.probes.user_stacks.builds import build


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    return build(tmp_path_factory.mktemp("built"))
