"""The public views: one file `NAME.sql` each, found by listing this folder.

A file opens with comment lines that say what a row is, and goes on with one SELECT. Each result
column ends a line that is indented by four spaces, and is described in a comment there:

    -- One CPU in one window.
    SELECT
        host,  -- the host's name
        task_ns + irq_ns AS busy_ns  -- time not idle
    FROM cpu_windows

A table that is rolled up stands here for its rows and, where those have expired, its rollups; it then has a
column `minutes`. `TABLE_rollup` is its rollups alone.
"""

from __future__ import annotations

import re
from graphlib import TopologicalSorter
from importlib.resources import files
from itertools import takewhile

from stallscope.schemas.ddl import View
from stallscope.schemas.history import lasting_rows, rollups_only
from stallscope.schemas.rollups import ROLLUPS
from stallscope.schemas.tables import all_tables

_DESCRIBED_COLUMN = re.compile(r"^    (?!--)(?:.*?\W)??(\w+)`?,? +-- (.+)$", re.MULTILINE)
_SOURCE = re.compile(r"\b(?:FROM|JOIN)\s+(\w+)")


def parse_view(name: str, text: str) -> View:
    lines = text.strip().splitlines()
    heading = list(takewhile(lambda line: line.startswith("--"), lines))
    select = "\n".join(lines[len(heading) :]).rstrip(";")
    meaning = " ".join(line.removeprefix("--").strip() for line in heading)
    return View(name, meaning, _SOURCE.sub(_with_rollups, select), dict(_DESCRIBED_COLUMN.findall(select)))


def _with_rollups(source: re.Match[str]) -> str:
    if not (rollup := ROLLUPS.get(source[1].removesuffix("_rollup"))):
        # ClickHouse 26.11 can mix up the columns of a plain view of a distributed table.
        return (
            source[0].replace(source[1], f"(SELECT * FROM {source[1]})")
            if source[1] in all_tables()
            else source[0]
        )
    rows = rollups_only(rollup) if source[1] == rollup.name else lasting_rows(rollup)
    return source[0].replace(source[1], f"({rows})")


def public_views() -> list[View]:
    """Each after those that it reads."""
    found = {
        file.name.removesuffix(".sql"): file
        for file in files(__name__).iterdir()
        if file.name.endswith(".sql")
    }
    views = {name: parse_view(name, found[name].read_text("utf-8")) for name in sorted(found)}
    reads = {
        name: [source for source in _SOURCE.findall(view.select) if source in views and source != name]
        for name, view in views.items()
    }
    return [views[name] for name in TopologicalSorter(reads).static_order()]
