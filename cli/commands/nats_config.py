from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import typer

from stallscope.common.errors import UsageError
from stallscope.transport.broker_config import (
    DEFAULT_NODE,
    USERS_FILE,
    Node,
    Servers,
    write_servers,
    write_users,
)

_DEFAULT_DATA = Path("/var/lib/nats")


def _on_server(help: str, metavar: str = "FILE") -> Any:
    return typer.Option(metavar=metavar, help=help, readable=False)


def command(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write. Keep it private.")],
    host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A host to let in, by its collector's name.")
    ] = None,
    hosts_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="More hosts, one a line; # starts a comment line.")
    ] = None,
    node: Annotated[
        list[str] | None,
        typer.Option(
            metavar="HOST[:PORT]",
            help=f"Where hosts reach the server. Repeat it for a cluster. Default: {DEFAULT_NODE}.",
        ),
    ] = None,
    listen: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS", help="The address to bind. Default: --node if that is one, and for a name all."
        ),
    ] = None,
    data: Annotated[
        Path | None, _on_server(f"Where the server keeps its streams. Default: {_DEFAULT_DATA}.", "DIR")
    ] = None,
    tls_cert: Annotated[Path | None, _on_server("The server's certificate, by its path there.")] = None,
    tls_key: Annotated[Path | None, _on_server("The certificate's key.")] = None,
    tls_ca: Annotated[Path | None, _on_server("The CA by which a cluster's nodes check each other.")] = None,
    route_cert: Annotated[
        Path | None,
        _on_server(
            "What nodes show each other. It must allow client authentication too. Default: --tls-cert."
        ),
    ] = None,
    route_key: Annotated[Path | None, _on_server("That certificate's key.")] = None,
) -> None:
    """Run it again to add hosts: existing credentials never change. The server's own file is rewritten
    only when one of its options is given, and then from those alone.
    """
    hosts = [*(host or ()), *(_listed(hosts_file) if hosts_file else ())]
    nodes = [Node.parse(text) for text in node or [DEFAULT_NODE]]
    servers = Servers(nodes, data or _DEFAULT_DATA, tls_cert, tls_key, tls_ca, listen, route_cert, route_key)
    everyone = write_users(directory, hosts)
    if node or listen or data or tls_cert or not any(directory.glob("nats-server*.conf")):
        for path in write_servers(directory, servers):
            print(f"{path}: for nats-server -c, with {USERS_FILE} beside it")
        if tls_cert and len(nodes) > 1:
            print(
                f"{route_cert or tls_cert}: must allow both serverAuth and clientAuth, or no route will form"
            )
    print(f"{directory / USERS_FILE}: every user; a running server reads it again on SIGHUP")
    print(f"{directory / 'aggregator.env'}: for `stallscope aggregate`")
    print(f"{directory / 'operator.env'}: for `stallscope capture` and `stallscope rejected`")
    print(f"{directory / 'hosts'}/NAME.env: for `stallscope collect`, each on its own host ({len(everyone)})")


def _listed(path: Path) -> list[str]:
    try:
        lines = [line.strip() for line in path.read_text(encoding="utf-8-sig").splitlines()]
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", "it is not text")
        raise UsageError(f"Cannot read {path}: {cause}", "Give --hosts-file a list of names") from None
    return [line for line in lines if line and not line.startswith("#")]
