from __future__ import annotations

import asyncio
from dataclasses import dataclass
from typing import Annotated, Literal

import typer

from stallscope.analysis.shared.result import Result, Row
from stallscope.cli.nats_options import with_broker
from stallscope.common import units
from stallscope.render.output import print_result
from stallscope.render.page import Column, Page, Renderer
from stallscope.transport.broker import BrokerSettings

command = typer.Typer(rich_markup_mode=None)


@dataclass(frozen=True)
class _Rejected(Result):
    rejected: list[Row]


@command.command("list")
@with_broker
def list_(
    broker: BrokerSettings,
    top: Annotated[int, typer.Option(metavar="N", min=0, help="How many to list; 0 is all.")] = 20,
    format: Annotated[Literal["table", "json", "csv"], typer.Option(help="How to print it.")] = "table",
) -> None:
    """List them with their reasons, newest first."""
    from stallscope.transport.rejected import list_rejected

    rows, total = asyncio.run(list_rejected(broker, top))
    result = _Rejected(rows, omitted={"rejected": max(total - len(rows), 0)})
    print_result(result, Renderer({"table": _show}), format)


def _show(page: Page, result: _Rejected) -> None:
    columns = [
        Column("ID", "id", str),
        Column("TIME (UTC)", lambda row: units.clock(row["time"])),
        Column("HOST", "host"),
        Column("TIER", "tier"),
        Column("BYTES", "bytes", units.count),
        Column("REASON", "reason"),
    ]
    page.table("rejected", "Batches set aside", columns, "No batch is set aside.", fit=False)


@command.command()
@with_broker
def replay(
    broker: BrokerSettings,
    ids: Annotated[list[int] | None, typer.Argument(metavar="ID", help="Default: all.")] = None,
) -> None:
    """Give them to the aggregators again, as after an upgrade. Those still bad come back with new ids."""
    from stallscope.transport.rejected import replay_rejected

    replayed, cut = asyncio.run(replay_rejected(broker, ids or []))
    print(f"Replayed: {replayed:,}")
    if cut:
        print(f"Left, because they were too large to keep whole: {cut:,}")
