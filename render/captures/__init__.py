"""The answers to `capture`, and the `captures` report, as tables."""

from stallscope.analysis.captures.result import Answers, Captures
from stallscope.analysis.shared.result import Question
from stallscope.common import units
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
        page.command("In a few seconds it is in the store. Next:", _timeline(page, shipped[0]))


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
        page.command("To see the first:", _timeline(page, rows[0]))


def _timeline(page: Page, row: Row) -> str:
    question = Question.of("timeline", host=row["host"], since=f"{row['since']}..{row['until']}")
    return f"{question.command()} -o capture.html{page.command_of(None)}"


RENDERER = Renderer({"table": show})
ANSWERS = Renderer({"table": show_answers})
