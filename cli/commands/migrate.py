from __future__ import annotations

import sys
from typing import Annotated

import typer

from stallscope.cli.options import StoreOption
from stallscope.common.paths import DEFAULT_STORE
from stallscope.common.text import counted, warn


def command(
    cluster: Annotated[
        str, typer.Option(metavar="NAME", help="Make replicated tables on this cluster, sharded by host.")
    ] = "",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the SQL and run none of it.")] = False,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """A server needs this after each upgrade of stallscope, from a user who may change tables. A store in
    a directory is migrated whenever it is opened. Running it twice is safe.
    """
    from stallscope.store import migrate_store

    done = migrate_store(store, cluster=cluster, dry_run=dry_run)
    if dry_run:
        for statement in done.statements:
            print(f"{statement};\n")
    if not done.statements:
        print(
            f"The store is up to date, at migration {done.version}",
            file=sys.stderr if dry_run else sys.stdout,
        )
    elif not dry_run:
        print(f"Ran {counted(len(done.statements), 'statement')}; the store is at migration {done.version}")
    warn(done.warnings)
