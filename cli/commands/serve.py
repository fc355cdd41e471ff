from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from stallscope.cli.options import LogLevelOption, StoreOption, duration_option, size_option
from stallscope.common.logs import LogLevel, set_up_logging
from stallscope.common.options import duration, size
from stallscope.common.paths import DEFAULT_STORE, WEB_ADDRESS
from stallscope.schemas.limits import Limits

_TOKEN_FILE = "Keep the token here, so that it outlasts a restart. It is made if it is missing."
_PROXY = "The address at which browsers reach a proxy in front of this."


def command(
    listen: Annotated[str, typer.Option(metavar="ADDRESS", help="PORT, ADDRESS:PORT or fd:N.")] = WEB_ADDRESS,
    store: StoreOption = DEFAULT_STORE,
    token_file: Annotated[Path | None, typer.Option(metavar="FILE", help=_TOKEN_FILE)] = None,
    no_token: Annotated[
        bool, typer.Option("--no-token", help="Ask for none, as behind a proxy that does.")
    ] = False,
    tls_cert: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Serve HTTPS with this chain.")
    ] = None,
    tls_key: Annotated[Path | None, typer.Option(metavar="FILE", help="Its key.")] = None,
    proxy: Annotated[str | None, typer.Option(metavar="URL", help=_PROXY)] = None,
    server_name: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Answer to this name too.")
    ] = None,
    max_time: Annotated[int, duration_option("Fail a query that runs for longer.")] = duration(
        f"{Limits.seconds}s"
    ),
    max_memory: Annotated[int, size_option("Fail a query that needs more.")] = size(
        f"{Limits.memory_bytes >> 30}GB"
    ),
    log_level: LogLevelOption = LogLevel.INFO,
) -> None:
    """It opens on the incidents and the fleet's heat map, and can only read. The address that it prints holds
    its token. Any address but loopback needs --tls-cert or --proxy.
    """
    # Imported here, so that help and wrong usage don't wait for numpy and ClickHouse.
    from stallscope.analysis.shared.report import limits_of
    from stallscope.workflows.serving import ServeSettings, serve

    set_up_logging(log_level)
    limits = limits_of(max_time, max_memory)
    serve(
        store,
        ServeSettings(listen, token_file, not no_token, tls_cert, tls_key, proxy, server_name or (), limits),
    )
