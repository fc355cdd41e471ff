"""Keeps compiled probes for the next start. They run in the kernel, so only root's files are trusted."""

from __future__ import annotations

import hashlib
import json
import os
import tempfile
from contextlib import suppress
from pathlib import Path

from .compiling import STUBS, Source, Unit

FOLDER_VARIABLE = "STALLSCOPE_PROBE_CACHE"
_FORMAT = 1
_MOST = 32  # files; the oldest go


def path_for(source: Source, compiler: str) -> Path | None:
    """Its name follows from all that could change the code. `compiler` is a file of bcc."""
    if not (folder := os.environ.get(FOLDER_VARIABLE, "/var/cache/stallscope")):
        return None
    stubs = [path.read_bytes() for path in sorted(Path(STUBS).rglob("*.h"))]
    kernel, installed = os.uname()[2:], os.stat(compiler).st_mtime_ns
    described = repr((_FORMAT, source, stubs, kernel, compiler, installed))
    return Path(folder, f"{hashlib.sha256(described.encode()).hexdigest()}.probes")


def read(path: Path) -> Unit | None:
    with suppress(OSError, ValueError), path.open() as file:
        if _is_roots(path.parent.stat()) and _is_roots(os.fstat(file.fileno())):
            unit: Unit = json.load(file)
            return unit
    return None


def write(path: Path, unit: Unit) -> None:
    """Where that fails, the next start compiles again."""
    if os.geteuid():
        return
    with suppress(OSError):
        path.parent.mkdir(0o700, exist_ok=True)
        if not _is_roots(path.parent.stat()):
            return
        # With the same suffix, what a crash leaves behind goes in its turn.
        with tempfile.NamedTemporaryFile("w", dir=path.parent, suffix=path.suffix) as file:
            json.dump(unit, file)
            file.flush()
            path.unlink(missing_ok=True)
            os.link(file.name, path)
        for old in sorted(path.parent.glob(f"*{path.suffix}"), key=os.path.getmtime)[:-_MOST]:
            old.unlink()


def _is_roots(status: os.stat_result) -> bool:
    return status.st_uid == 0 and not status.st_mode & 0o022
