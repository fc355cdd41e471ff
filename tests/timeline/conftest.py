from contextlib import nullcontext

import pytest

from stallscope.aggregator.store import open_store
from tests.cli.conftest import Cli, no_settings  # noqa: F401
from tests.timeline.scenes import everything


@pytest.fixture(scope="package")
def store(tmp_path_factory):
    with open_store(str(tmp_path_factory.mktemp("timeline") / "store"), create=True) as opened:
        opened.insert(everything())
        yield opened


@pytest.fixture
def cli(store, capsys, monkeypatch):
    monkeypatch.setattr("stallscope.aggregator.store.open_store", lambda location: nullcontext(store))
    return Cli(store.location, capsys)
