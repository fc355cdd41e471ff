import json
from contextlib import nullcontext
from dataclasses import dataclass

import pytest

from stallscope.cli.main import run


@pytest.fixture(autouse=True)
def no_settings(monkeypatch, tmp_path):
    """Keeps the developer's own configuration and zone out of the tests."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.setattr("stallscope.common.config.SYSTEM_FILE", tmp_path / "absent.toml")
    monkeypatch.setenv("TZ", "UTC")


@dataclass
class Result:
    status: int
    out: str
    err: str


class Cli:
    """Runs commands in this process, on one store."""

    def __init__(self, location, capsys):
        self._location, self._capsys = location, capsys

    def __call__(self, command, *arguments):
        status = run([command, "--store", self._location, *map(str, arguments)])
        return Result(status, *self._capsys.readouterr())

    def json(self, *arguments):
        result = self(*arguments, "--format", "json")
        assert result.status == 0, result.err
        return json.loads(result.out)


@pytest.fixture
def cli(store, capsys, monkeypatch):
    """For a module with a `store` fixture. Commands share its engine, which is slow to reopen."""
    monkeypatch.setattr("stallscope.store.open_store", lambda location: nullcontext(store))
    return Cli(store.location, capsys)
