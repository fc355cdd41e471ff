import pytest

from tests.cli.conftest import cli, no_settings  # noqa: F401
from tests.collector.probes.rds import scenario
from tests.tracing import Recording


@pytest.fixture(scope="package")
def played(tmp_path_factory):
    return scenario.play(tmp_path_factory.mktemp("rds"))


@pytest.fixture(scope="package")
def recording(played):
    return Recording(played.store)
