"""The batch files that `collect --output` wrote."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from stallscope.common.errors import StallscopeError
from stallscope.schemas.batch import MAX_BYTES, SUFFIX, BadBatch, Batch, decode


def batch_files(paths: Iterable[Path]) -> list[Path]:
    """The files themselves, and every batch file at any depth of the directories, each once."""
    found: dict[Path, Path] = {}
    for path in paths:
        if not path.exists():
            raise StallscopeError(f"There is no file or directory {path}")
        files = _files_below(path) if path.is_dir() else [path]
        if not files:
            raise StallscopeError(
                f"{path} holds no *{SUFFIX} files", "Name the directory that `collect --output` wrote"
            )
        found.update({file.resolve(): file for file in files})
    return list(found.values())


def _files_below(directory: Path) -> list[Path]:
    def refuse(error: OSError) -> None:
        raise StallscopeError(f"Can't read {error.filename}: {error.strerror}")

    walk = os.walk(directory, onerror=refuse)
    return sorted(Path(folder, name) for folder, _, names in walk for name in names if name.endswith(SUFFIX))


def read_batch(path: Path) -> Batch:
    try:
        with path.open("rb") as file:
            return decode(file.read(MAX_BYTES + 1))
    except OSError as error:
        raise StallscopeError(f"Can't read {path}: {error.strerror}") from error
    except BadBatch as error:
        fix = error.fix or "Nothing was imported. Copy that file again, or move it away to import the rest"
        raise BadBatch(f"{path}: {error.cause}", fix) from error
