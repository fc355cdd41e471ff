from __future__ import annotations

import os
import socket
from pathlib import Path
from typing import Annotated, Literal

import typer

from stallscope.cli.nats_options import with_broker_or_fault
from stallscope.common import config
from stallscope.common.errors import StallscopeError, UsageError
from stallscope.schemas.hosts import checked_host
from stallscope.transport.broker import BrokerSettings

_UNITS_FILES = [config.SYSTEM_FILE.with_name(name) for name in ("host.env", "aggregator.env")]


def _load_variables(context: typer.Context, named: Path | None) -> Path | None:
    """Before the other options are read. A variable that is set already stays."""
    import dotenv

    path = named or next((each for each in _UNITS_FILES if os.access(each, os.R_OK)), None)
    if path and not context.resilient_parsing:
        try:
            with path.open(encoding="utf-8-sig") as file:
                variables = dotenv.dotenv_values(stream=file, interpolate=False)
            for name, value in variables.items():
                if name.startswith("STALLSCOPE_"):
                    os.environ.setdefault(name, value or "")
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", "it is not UTF-8 text")
            raise UsageError(f"Cannot read {path}: {cause}", "Give --env-file a unit's .env file") from None
    return path


@with_broker_or_fault
def command(
    context: typer.Context,
    broker: BrokerSettings | UsageError | None,
    store: Annotated[
        str | None,
        typer.Option(metavar="DIR|URL", help="The store to try. Default: yours, if you have one."),
    ] = None,
    host: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The name to try the credentials with. Default: the collector's."),
    ] = None,
    env_file: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            is_eager=True,
            readable=False,
            callback=_load_variables,
            help=f"Credentials, as a unit reads them. Default: {' or '.join(map(str, _UNITS_FILES))}.",
        ),
    ] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Also fail if the broker, credentials, store or clock do.")
    ] = False,
    format: Annotated[
        Literal["table", "json"], typer.Option(metavar="NAME", help="table or json.")
    ] = "table",
) -> None:
    """Each probe is really loaded, and removed again. The status is 1 if the scheduler cannot be traced."""
    # Imported here, so that help and wrong usage don't wait for numpy.
    from stallscope.render.output import print_result
    from stallscope.workflows.doctor import broker as of_broker
    from stallscope.workflows.doctor import host as of_host
    from stallscope.workflows.doctor import store as of_store
    from stallscope.workflows.doctor.checks import RENDERER, Checks

    name = checked_host(
        host or config.configured("collect", "host", context.meta.get("config")) or socket.gethostname()
    )
    result = Checks(
        of_host.probes(), of_host.programs(), [*of_broker.checks(broker, name), *of_store.checks(store)]
    )
    print_result(result, RENDERER, format)
    if not any(row["name"] == "sched" and row["available"] for row in result.probes):
        raise StallscopeError("This host cannot be traced until the sched probe's problem is mended")
    if strict and (faults := [row["name"] for row in result.services if row["available"] is False]):
        raise StallscopeError(f"These checks failed: {', '.join(dict.fromkeys(faults))}")
