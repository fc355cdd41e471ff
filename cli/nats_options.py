"""The --nats options, for any command that talks to the broker.

    @with_broker
    def command(broker: BrokerSettings, ...) -> None:

With `broker: BrokerSettings | None = None`, --nats may be left out.
"""

from __future__ import annotations

import functools
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from stallscope.cli.options import with_options
from stallscope.common.errors import UsageError
from stallscope.transport.broker import BrokerSettings

PASSWORD_VARIABLE = "STALLSCOPE_NATS_PASSWORD"

MetricsOption = Annotated[
    str | None,
    typer.Option(
        "--metrics",
        metavar="[ADDRESS:]PORT",
        help="Serve Prometheus metrics at /metrics, on 127.0.0.1 unless an address is given.",
    ),
]


def _file(help: str) -> Any:
    return typer.Option(metavar="FILE", help=help, readable=False)


def _settings(
    nats: Annotated[
        list[str] | None,
        typer.Option(
            metavar="URL",
            help="The broker, as nats://HOST:PORT or tls://HOST:PORT. Repeat it for a cluster.",
        ),
    ] = None,
    nats_user: Annotated[str | None, typer.Option(metavar="NAME", help="The user at the broker.")] = None,
    nats_password_file: Annotated[
        Path | None, _file(f"A file that holds the user's password. Or set {PASSWORD_VARIABLE}.")
    ] = None,
    nats_ca: Annotated[Path | None, _file("The CA to trust for the broker. Default: the system's.")] = None,
    nats_cert: Annotated[Path | None, _file("A client certificate, if the broker asks for one.")] = None,
    nats_key: Annotated[Path | None, _file("The client certificate's key.")] = None,
) -> BrokerSettings:
    urls = tuple(url for given in nats or () for url in given.replace(",", " ").split())
    password = _read_password(nats_password_file) if nats_password_file else os.environ.get(PASSWORD_VARIABLE)
    return BrokerSettings(urls, nats_user or None, password or None, nats_ca, nats_cert, nats_key)


def _read_password(path: Path) -> str:
    # The path is not repeated: given by mistake, it is often the password itself.
    fix = "Give --nats-password-file a readable file of one line"
    try:
        lines = path.read_text(encoding="utf-8").splitlines()
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", "it is not text")
        raise UsageError(f"Cannot read the NATS password file: {cause}", fix) from None
    if len(lines) != 1 or not lines[0]:
        raise UsageError("The NATS password file does not hold one password", fix)
    return lines[0]


def with_broker(command: Callable[..., None]) -> Callable[..., None]:
    """Replaces the command's `broker` parameter with the options that make one."""
    optional = inspect.signature(command).parameters["broker"].default is None

    @functools.wraps(_settings)
    def make(**given: Any) -> BrokerSettings | None:
        return None if optional and not given["nats"] else _settings(**given)

    return with_options(command, "broker", make)


def with_broker_or_fault(command: Callable[..., None]) -> Callable[..., None]:
    """For a command that reports wrong options as one of its findings."""

    @functools.wraps(_settings)
    def make(**given: Any) -> BrokerSettings | UsageError | None:
        try:
            return _settings(**given) if given["nats"] else None
        except UsageError as fault:
            return fault

    return with_options(command, "broker", make)
