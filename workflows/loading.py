"""Pending batches into their store: as a recording ends, and before a report."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path

from stallscope.collector.delivery.directory import PARTIAL, Directory
from stallscope.common.errors import StallscopeError
from stallscope.common.prefetch import prefetched
from stallscope.schemas.batch import MAX_BYTES, SUFFIX, BadBatch, Batch, decode
from stallscope.store import Store
from stallscope.store.writing import span
from stallscope.workflows.pending import how_to_load, is_own, open_pending, pending_folders

DAMAGED = ".damaged"
_INSERT_BYTES = 4 * 2**20
_ABANDONED_AFTER_S = 3600


def catch_up(store: Store, *, quiet: bool = False) -> list[str]:
    """Gives a report what a recording has written so far, be it running or killed. Returns warnings."""
    warnings: list[str] = []
    for folder in filter(is_own, pending_folders(store.location)):
        try:
            load_pending(store, folder, warnings, quiet=quiet)
        except (StallscopeError, OSError) as error:
            cause = error.cause if isinstance(error, StallscopeError) else str(error.strerror)
            advice = how_to_load(folder, store.location)
            warnings.append(f"Part of a recording could not be loaded: {cause.rstrip('.')}. {advice}")
    return warnings


def load_pending(
    store: Store,
    folder: Path,
    warnings: list[str],
    *,
    quiet: bool = False,
    interrupted: Callable[[], bool] = lambda: False,
) -> bool:
    """Adds to `warnings`. It asks `interrupted` between inserts, and returns False if that stopped it."""
    with closing(open_pending(folder)) as directory:
        listed = sorted(os.listdir(directory.descriptor))
        _remove_abandoned(directory, [name for name in listed if name.endswith(PARTIAL)])
        names = [name for name in listed if name.endswith(SUFFIX)]
        if not names:
            return True
        from stallscope.workflows.trace_files import Progress  # most reports need not wait for the importers

        progress, done = Progress(), 0
        try:
            with prefetched(_groups(directory, names, warnings), 1) as groups:
                for group in groups:
                    if done and interrupted():
                        return False
                    # Not an import, which would refuse a run that overlaps another, and stage a second copy.
                    batches, times = zip(*group.values(), strict=True)
                    store.insert(batches, received_ns=times)
                    for name in group:
                        directory.remove(name)
                    done += len(group)
                    if not quiet:
                        progress.show(f"Loading the recording: {done:,} of {len(names):,} batches")
        finally:
            progress.clear()
    return True


def _groups(
    directory: Directory, names: list[str], warnings: list[str]
) -> Iterator[dict[str, tuple[Batch, int]]]:
    """An insert's worth at a time: by name, each batch and when it was written."""
    group, size = {}, 0
    for name in names:
        try:
            payload = directory.read(name, MAX_BYTES + 1)
            batch = decode(payload)
            group[name] = batch, _written_ns(directory, name, batch)
        except FileNotFoundError:  # another process has stored it
            continue
        except BadBatch as error:
            warnings.append(_set_aside(directory, name, error))
            continue
        size += len(payload)
        if size >= _INSERT_BYTES:
            yield group
            group, size = {}, 0
    if group:
        yield group


def _written_ns(directory: Directory, name: str, batch: Batch) -> int:
    """So that the wait for a load is not the host's lag. A file's time is coarse, and can be too early."""
    _, end = span(batch) or (0, 0)
    return max(os.stat(name, dir_fd=directory.descriptor).st_mtime_ns, end)


def _set_aside(directory: Directory, name: str, error: BadBatch) -> str:
    """A power cut leaves the last files empty, and they must not hold up the rest. Returns the warning."""
    path = directory.path / name
    if error.fix:  # a later version wrote it, and can load it
        return f"{path} is not loaded: {error}"
    with suppress(FileNotFoundError):
        os.rename(name, name + DAMAGED, src_dir_fd=directory.descriptor, dst_dir_fd=directory.descriptor)
    return f"{path}{DAMAGED} is left out: {error.cause}"


def _remove_abandoned(directory: Directory, partial: list[str]) -> None:
    for name in partial:
        with suppress(FileNotFoundError):
            if time.time() - os.stat(name, dir_fd=directory.descriptor).st_mtime > _ABANDONED_AFTER_S:
                directory.remove(name)
