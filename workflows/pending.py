"""The folder in which a recording's batches wait until they are loaded into its store.

A file is removed only once the store has its rows, and storing a batch twice changes nothing. So any number
of processes may write and load there at once, with no lock, and any of them may be killed.
"""

from __future__ import annotations

import hashlib
import os
import shlex
import stat
from pathlib import Path

from stallscope.collector.delivery.directory import Directory
from stallscope.common.errors import StallscopeError
from stallscope.common.paths import default_store
from stallscope.store import is_server

FOLDER = "pending-batches"


def pending_folders(location: str) -> list[Path]:
    """Where they may be, best first. `location` is that of an opened store."""
    if not is_server(location):
        return [Path(location, FOLDER)]
    name = f"{FOLDER}-{hashlib.sha256(os.fsencode(location.rstrip('/'))).hexdigest()[:16]}"
    # The second is for a host whose home folder is read-only.
    temporary = os.path.abspath(os.environ.get("TMPDIR") or "/tmp")
    return [Path(default_store()).with_name(name), Path(temporary, f"stallscope-{os.geteuid()}-{name}")]


def is_own(folder: Path) -> bool:
    """It may be in a shared directory, where anyone could have taken the name."""
    try:
        found = folder.lstat()
    except OSError:
        return False
    return stat.S_ISDIR(found.st_mode) and found.st_uid == os.geteuid()


def open_pending(*folders: Path) -> Directory:
    """The first that can be made or used."""
    causes = []
    for folder in folders:
        try:
            directory = Directory(folder, "--store")
        except StallscopeError as error:
            causes.append(error.cause)
            continue
        if is_own(folder) and os.path.samestat(folder.lstat(), os.fstat(directory.descriptor)):
            return directory
        directory.close()
        causes.append(f"{folder} is a link, or belongs to another user")
    raise StallscopeError(". ".join(causes), "Batches wait there: make it a writable directory of your own")


def how_to_load(folder: Path, location: str) -> str:
    return (
        f"The batches that are not stored yet stay in {folder}. The next report or `record` with --store "
        f"{shlex.quote(location)} loads them, and so does `stallscope import {shlex.quote(str(folder))} "
        "--store STORE`"
    )
