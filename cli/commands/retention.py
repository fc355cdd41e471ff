from __future__ import annotations

import json
from typing import Annotated, Any, Literal

import typer

from stallscope.cli.options import StoreOption
from stallscope.common import units
from stallscope.common.errors import UsageError
from stallscope.common.paths import DEFAULT_STORE
from stallscope.common.text import counted, warn
from stallscope.common.times import parse_duration

_DAY_NS = 86_400 * 10**9
_HOLDS = {
    "detail": "detail that collectors stream",
    "capture": "detail shipped by a capture or a trigger",
    "thread": "summaries of threads, stacks and CPUs",
    "summary": "the other window summaries",
    "history": "rollups and stall records",
    "keep": "imported, recorded and pinned data",
}


def _days_option(name: str) -> Any:
    return typer.Option(metavar="DAYS", help=f"Keep {_HOLDS[name]} for so long, as in 7d.")


def command(
    detail: Annotated[str | None, _days_option("detail")] = None,
    capture: Annotated[str | None, _days_option("capture")] = None,
    thread: Annotated[str | None, _days_option("thread")] = None,
    summary: Annotated[str | None, _days_option("summary")] = None,
    history: Annotated[str | None, _days_option("history")] = None,
    format: Annotated[Literal["table", "json"], typer.Option(help="How to print it.")] = "table",
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """A change applies to what is already stored too: shortening a class deletes its older rows."""
    from stallscope.workflows.retention import change_and_list

    given = {"detail": detail, "capture": capture, "thread": thread, "summary": summary, "history": history}
    changes = {name: _whole_days(text) for name, text in given.items() if text is not None}
    rows, warnings = change_and_list(store, changes)
    if format == "json":
        print(json.dumps({"retention": rows, "warnings": warnings}, indent=2))
        return
    print(f"{'CLASS':<9}{'KEPT':<11}{'SIZE':>8}{'A DAY':>10}  HOLDS")
    for row in sorted(rows, key=lambda row: list(_HOLDS).index(row["class"])):
        kept = "for ever" if row["days"] is None else counted(row["days"], "day")
        size, daily = ("-" if row[key] is None else units.size(row[key]) for key in ("bytes", "bytes_a_day"))
        print(f"{row['class']:<9}{kept:<11}{size:>8}{daily:>10}  {_HOLDS[row['class']]}")
    warn(warnings)


def _whole_days(text: str) -> int:
    if text.isascii() and text.isdigit() and len(text) < 20:
        return int(text)
    days, rest = divmod(parse_duration(text), _DAY_NS)
    if rest:
        raise UsageError(f"{text} is not a whole number of days", "Write it as in 7d")
    return days
