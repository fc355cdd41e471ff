"""Repairing the files of metadata that the embedded engine cut short, with which it would not start.

The rows are elsewhere and whole. A table's definition follows from its declaration, and the engine's link
to its folder gives its id. The engine must not be running.
"""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator
from pathlib import Path

from stallscope.schemas.migrations import attach_statement, stored_tables
from stallscope.store.connection import DEFAULT_DATABASE

log = logging.getLogger(__name__)

# While this file exists, the views and the TTLs are still to be made again.
UNFINISHED = "repairing"
_PAGE_BYTES = 4096


def repair(folder: Path) -> bool:
    """Whether the schema must be made again once the engine runs. `repaired` says that it has been."""
    if damaged := dict(_damaged_files(folder)):
        log.warning("Repairing %d files that a full disk cut short in %s", len(damaged), folder.parent)
        (folder / UNFINISHED).touch()
    for path, text in damaged.items():
        if text is None:
            path.unlink()
            continue
        with open(folder / "repaired.tmp", "w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        os.replace(file.name, path)
    return (folder / UNFINISHED).exists()


def repaired(folder: Path) -> None:
    (folder / UNFINISHED).unlink(missing_ok=True)


def _damaged_files(folder: Path) -> Iterator[tuple[Path, str | None]]:
    """Each damaged file, with its right text, or None if it is to go."""
    definitions = folder / "metadata" / DEFAULT_DATABASE
    database = definitions.with_suffix(".sql")
    if _is_empty(database):
        text = f"ATTACH DATABASE _ UUID '{definitions.resolve().name}'\nENGINE = Atomic\n"
        yield database, text if definitions.is_symlink() else None
    tables = {table.name: table for table in stored_tables()}
    for path in definitions.glob("*.sql"):
        content, rows = path.read_bytes(), folder / "data" / DEFAULT_DATABASE / path.stem
        if path.stem in tables and rows.is_symlink():
            if not content.endswith(b"'\n") or b"\nCOMMENT '" not in content:
                yield path, attach_statement(tables[path.stem], rows.resolve().name)
            yield from ((file, None) for file in rows.glob("mutation_*.txt") if _is_empty(file))
            if _is_empty(rows / "format_version.txt"):
                yield rows / "format_version.txt", "1"
        # A view has no last clause to look for, but a write is cut at the edge of a page.
        elif not rows.exists() and (len(content) % _PAGE_BYTES == 0 or not content.endswith(b"\n")):
            yield path, None


def _is_empty(path: Path) -> bool:
    return path.exists() and path.stat().st_size == 0
