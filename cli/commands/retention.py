from __future__ import annotations

import json
from typing import Annotated, Any, Literal

import typer

from stallscope.cli.options import StoreOption
from stallscope.common.errors import UsageError
from stallscope.common.paths import DEFAULT_STORE
from stallscope.common.text import counted, warn
from stallscope.common.times import parse_duration

_DAY_NS = 86_400 * 10**9
_HOLDS = {
    "detail": "detail that collectors stream",
    "capture": "detail shipped by a capture or a trigger",
    "summary": "window summaries",
    "keep": "imported, recorded and pinned data",
}


def _days_option(name: str) -> Any:
    return typer.Option(metavar="DAYS", help=f"Keep {_HOLDS[name]} for so long, as in 7d.")


def command(
    detail: Annotated[str | None, _days_option("detail")] = None,
    capture: Annotated[str | None, _days_option("capture")] = None,
    summary: Annotated[str | None, _days_option("summary")] = None,
    format: Annotated[Literal["table", "json"], typer.Option(help="How to print it.")] = "table",
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """A change applies to what is already stored too: shortening a class deletes its older rows."""
    from stallscope.schemas.columns import Retention
    from stallscope.store import open_store

    given = {Retention.DETAIL: detail, Retention.CAPTURE: capture, Retention.SUMMARY: summary}
    changes = {kind: _whole_days(text) for kind, text in given.items() if text is not None}
    with open_store(store) as opened:
        warnings = []
        if changes:
            opened.set_retention(changes)
        if unfinished := opened.finish_changes():
            warnings.append(unfinished)
        if changes and (obstacle := opened.wait_for_expiry()):
            warnings.append(f"The change is made, but older rows may stay for now: {obstacle}")
        current = opened.retention()
    days = {kind.name.lower(): current.get(kind) for kind in Retention}
    if format == "json":
        rows = [{"class": name, "days": count} for name, count in days.items()]
        print(json.dumps({"retention": rows, "warnings": warnings}, indent=2))
        return
    print(f"{'CLASS':<9}{'KEPT':<11}HOLDS")
    for name, count in days.items():
        print(f"{name:<9}{'for ever' if count is None else counted(count, 'day'):<11}{_HOLDS[name]}")
    warn(warnings)


def _whole_days(text: str) -> int:
    if text.isascii() and text.isdigit() and len(text) < 20:
        return int(text)
    days, rest = divmod(parse_duration(text), _DAY_NS)
    if rest:
        raise UsageError(f"{text} is not a whole number of days", "Write it as in 7d")
    return days
