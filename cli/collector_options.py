"""The options of every command that traces this host.

@with_settings(window="1s", detail=DetailMode.ALWAYS)
def command(settings: Settings, ...) -> None:
"""

from __future__ import annotations

import socket
from collections.abc import Callable
from typing import Annotated

import typer

from stallscope.cli.options import Command, duration_option, for_typer, size_option, with_options
from stallscope.collector.settings import DetailMode, Settings
from stallscope.common.options import INSPECT, duration, parse_labels

DurationOption = Annotated[int | None, duration_option("Stop after so long. Default: at Ctrl-C or SIGTERM.")]


def with_settings(
    window: str, detail: DetailMode, keep: bool = False, stacks: str = "default"
) -> Callable[[Command], Command]:
    def settings(
        host: Annotated[
            str | None,
            typer.Option(metavar="NAME", help="This host's name in the store. Default: its hostname."),
        ] = None,
        label: Annotated[
            list[str] | None, typer.Option(metavar="NAME=VALUE", help="A label to filter and group hosts by.")
        ] = None,
        probes: Annotated[
            str, typer.Option(metavar="LIST", help="The probes to run, with commas; `doctor` lists them.")
        ] = "all",
        window: Annotated[int, duration_option("The length of a summary window.")] = duration(window),
        detail: Annotated[
            DetailMode,
            typer.Option(
                metavar="MODE", help="When to ship every interval: always, triggered (on request) or off."
            ),
        ] = detail,
        stacks: Annotated[
            str, typer.Option(metavar="RULES", help="Which switches take a stack; see docs/stacks.md.")
        ] = stacks,
        ring_bytes: Annotated[
            int | None, size_option("All CPUs' event rings together. Default: 2MB a CPU, 128MB at most.")
        ] = None,
        stall_threshold: Annotated[int, duration_option("The shortest stall that gets a record.")] = duration(
            "100ms"
        ),
        redact: Annotated[
            bool, typer.Option("--redact", help="Leave files' paths and sockets' addresses out of all rows.")
        ] = False,
        inspect: Annotated[str, for_typer(INSPECT)] = "all",
    ) -> Settings:
        names = [name for name in probes.replace(",", " ").split() if probes != "all"]
        named = socket.gethostname() if host is None else host
        labels = parse_labels(label)
        return Settings(
            named, window, detail, keep, labels, names, ring_bytes, stacks, stall_threshold, redact, inspect
        )

    return lambda command: with_options(command, "settings", settings)
