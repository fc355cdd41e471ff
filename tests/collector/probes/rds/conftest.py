from pathlib import Path
from types import SimpleNamespace

import pytest

from stallscope.store import open_store
from tests.cli.conftest import cli, no_settings  # noqa: F401
from tests.collector.probes.rds import scenario


@pytest.fixture(scope="package")
def played(tmp_path_factory, request):
    asking = (item for item in request.session.items if item.path.parent == Path(__file__).parent)
    thorough = any(item.get_closest_marker("thorough") for item in asking)
    return scenario.play(tmp_path_factory.mktemp("rds"), thorough)


@pytest.fixture(scope="module")
def store(played):
    with open_store(str(played.store)) as opened:
        yield opened


@pytest.fixture
def recording(cli):  # noqa: F811
    return SimpleNamespace(report=cli.json, sql=lambda query: cli.json("sql", query)["rows"])
