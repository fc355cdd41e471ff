import pytest

from tests.analysis.timeline.scenes import everything
from tests.store.servers import new_store


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with new_store(tmp_path_factory.mktemp("timeline")) as opened:
        opened.insert(everything())
        yield opened
