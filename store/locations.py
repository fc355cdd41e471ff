"""What `--store` can name."""

from __future__ import annotations

import os
from pathlib import Path

from stallscope.common.errors import UsageError
from stallscope.common.paths import default_store


def is_server(location: str | None) -> bool:
    return location is not None and "://" in location


def directory_of(location: str | None) -> Path:
    if location == "":
        raise UsageError("--store is empty", "Give it a directory or a server's URL")
    return Path(os.path.realpath(default_store() if location is None else os.path.expanduser(location)))
