from __future__ import annotations

import asyncio
from typing import Annotated, Literal

import typer

from stallscope.cli.nats_options import with_broker
from stallscope.cli.options import duration_option
from stallscope.common import times
from stallscope.common.errors import StallscopeError
from stallscope.common.options import duration
from stallscope.common.paths import DEFAULT_STORE
from stallscope.common.text import say
from stallscope.render.captures import ANSWERS
from stallscope.render.output import print_result
from stallscope.transport.broker import BrokerSettings
from stallscope.transport.capture import SHIPPED, Request
from stallscope.workflows.capture import ask, capture_report


@with_broker
def command(
    broker: BrokerSettings,
    host: Annotated[list[str] | None, typer.Option(metavar="GLOB", help="These hosts. Default: all.")] = None,
    last: Annotated[int, duration_option("How far back to reach.", allow_zero=True)] = duration("30s"),
    next: Annotated[int, duration_option("How long to go on for.", allow_zero=True)] = duration("0s"),
    wait: Annotated[int, duration_option("How long hosts have to answer.")] = duration("3s"),
    tz: Annotated[str, typer.Option(metavar="ZONE", help="The zone of the times shown.")] = "local",
    format: Annotated[Literal["table", "json", "csv"], typer.Option(help="How to print it.")] = "table",
    store: Annotated[
        str, typer.Option(metavar="DIR|URL", show_default=False, help="Only for the command that it prints.")
    ] = DEFAULT_STORE,
) -> None:
    """It shows who answered and the span that each had. The status is 1 if none shipped any."""
    request, zone = Request(host or (), last, next), times.parse_zone(tz)
    answers = asyncio.run(ask(broker, request, wait / 1e9, say))
    if not answers:
        raise StallscopeError(
            f"No host answered within {wait / 1e9:g} s",
            "Check --host against `stallscope hosts`, or give a longer --wait",
        )
    print_result(capture_report(request, answers, zone), ANSWERS, format, store=store)
    if not any(answer.state == SHIPPED for answer in answers):
        raise StallscopeError("No host shipped any detail")
