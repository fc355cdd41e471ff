from contextlib import nullcontext

import pytest

from stallscope.store import open_store
from tests.cli.conftest import Cli, no_settings  # noqa: F401


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with open_store(str(tmp_path_factory.mktemp("imports") / "store"), create=True) as opened:
        yield opened


@pytest.fixture
def cli(store, capsys, monkeypatch):
    """Commands share the module's store, which is slow to reopen."""
    monkeypatch.setattr("stallscope.store.open_store", lambda location, **_: nullcontext(store))
    return Cli(store.location, capsys)


@pytest.fixture
def saved(tmp_path):
    def save(lines, name="trace.txt"):
        (tmp_path / name).write_text("".join(lines))
        return tmp_path / name

    return save
