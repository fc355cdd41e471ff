"""The answers to `capture`, and the `captures` report, as tables."""

import shlex

from stallscope.analysis.captures.result import Answers, Captures
from stallscope.common import units
from stallscope.common.paths import DEFAULT_STORE
from stallscope.render.page import Column, Page, Renderer, Row

_SPAN = (
    Column("FROM", "since", units.clock),
    Column("LENGTH", "duration_ns", units.duration),
    Column("MISSING", "missing_ns", units.duration, hide_empty=True),
)


def show_answers(page: Page, result: Answers) -> None:
    rows = result.hosts
    columns = [
        Column("HOST", "host"),
        Column("STATE", "state"),
        *_SPAN,
        Column("REASON", "reason", hide_empty=True, wrap=True),
    ]
    page.table("hosts", f"Capture {rows[0]['id']} (times in {result.zone})", columns)
    if shipped := [row for row in rows if row["since"]]:
        page.command("In a few seconds it is in the store. Next:", _timeline(shipped[0], page.store))


def show(page: Page, result: Captures) -> None:
    columns = [
        Column("ID", "id", str),
        Column("HOST", "host"),
        *_SPAN,
        Column("CAUSE", "cause"),
        Column("NAME", "name", hide_empty=True),
        Column("TID", "tid", str, hide_empty=True, spare=True),
        Column("STALL", "stall_ns", units.duration, hide_empty=True),
        Column("SUPPRESSED", "suppressed", units.count, hide_empty=True, spare=True),
        Column("KEPT", lambda row: "pinned" if row["pinned"] else "", hide_empty=True),
    ]
    page.table("captures", f"Captures, newest first (times in {result.zone})", columns, "No capture matches.")
    if rows := result.captures:
        page.command("To see the first:", _timeline(rows[0], page.store))


def _timeline(row: Row, store: str) -> str:
    words = ["stallscope", "timeline", "--host", row["host"], "--since", f"{row['since']}..{row['until']}"]
    words += ["-o", "capture.html"]
    # A store's URL is only passed on here, and has not been checked for a password.
    return shlex.join(words if store == DEFAULT_STORE or "@" in store else [*words, "--store", store])


RENDERER = Renderer({"table": show})
ANSWERS = Renderer({"table": show_answers})
