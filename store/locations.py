"""What `--store` can name."""

from __future__ import annotations

import os
from pathlib import Path

from stallscope.common.errors import UsageError


def default_directory() -> Path:
    data_home = Path(os.environ.get("XDG_DATA_HOME", ""))
    return (data_home if data_home.is_absolute() else Path.home() / ".local/share") / "stallscope/store"


def is_server(location: str | None) -> bool:
    return location is not None and "://" in location


def directory_of(location: str | None) -> Path:
    if location == "":
        raise UsageError("--store is empty", "Give it a directory or a server's URL")
    return Path(os.path.realpath(default_directory() if location is None else os.path.expanduser(location)))
