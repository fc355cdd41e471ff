"""List or replay the batches that aggregators have set aside."""

from __future__ import annotations

import asyncio
from typing import Annotated, Literal

import typer

from stallscope.cli.nats_options import with_broker
from stallscope.cli.report_command import print_report
from stallscope.common import units
from stallscope.render.page import Column, Page
from stallscope.transport.broker import BrokerSettings

command = typer.Typer(help=__doc__, rich_markup_mode=None)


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
    report = {"rejected": rows, "omitted": {"rejected": max(total - len(rows), 0)}, "warnings": []}
    print_report(report, _show, format)


def _show(page: Page) -> None:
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
