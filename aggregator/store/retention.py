"""How long each class of row is kept, and moving rows to a higher class."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from stallscope.aggregator.store.connection import Engine
from stallscope.aggregator.store.schema import read_state
from stallscope.aggregator.store.values import bind
from stallscope.schemas import ddl, migrations
from stallscope.schemas.columns import Retention, Tier
from stallscope.schemas.errors import UsageError
from stallscope.schemas.tables import all_tables
from stallscope.schemas.tables.health import HEALTH

# ClickHouse's expiry times end in 2106, and wrap round to the past after that.
MAX_DAYS = 3650


def set_days(engine: Engine, days: Mapping[str, int]) -> None:
    state = read_state(engine)
    current = migrations.retention_days(state)
    wanted = current | {Retention[name]: count for name, count in days.items()}
    if Retention.KEEP in wanted:
        raise UsageError("Rows of the class keep never expire")
    if not all(type(count) is int and 1 <= count <= MAX_DAYS for count in wanted.values()):
        raise UsageError(f"Retention is a whole number of days from 1 to {MAX_DAYS}")
    # A captured copy replaces the streamed one, so it must not expire sooner.
    if list(wanted.values()) != sorted(wanted.values()):
        shown = ", ".join(f"{kind.name.lower()} {count}" for kind, count in wanted.items())
        raise UsageError(f"These days are out of order: {shown}", "Keep detail <= capture <= summary")
    for statement in migrations.retention_changes(
        migrations.Target(engine.database, state["cluster"]), wanted
    ):
        engine.execute(statement)


def pin(engine: Engine, host: str, since_ns: int, until_ns: int, retention: int) -> None:
    """Write the rows again in the higher class. The new copies replace the old."""
    parameters = {
        "host": host,
        "since": since_ns,
        "until": until_ns,
        "class": Retention(retention).name.lower(),
        "rank": retention,
        "precedence": (ddl.SETTLED_RANK + retention) << ddl.TIE_BITS,
    }
    for table in all_tables().values():
        # Reports find their range from the health rows, so the detail is of no use without them.
        if table.tier is not Tier.DETAIL and table is not HEALTH:
            continue
        # A span that began shortly before the range can reach into it.
        reach = next((name for name in ("duration_ns", "window_ns") if name in table.fields), "0")
        statement = f"""
            INSERT INTO {table.name}_data ({_copied(table.name)}, retention, precedence)
            SELECT {_copied(table.name)}, {{class:String}}, {{precedence:UInt64}}
            FROM {table.name}_data FINAL
            WHERE host = {{host:String}} AND import_id = 0 AND toInt8(retention) < {{rank:Int8}}
              AND time < fromUnixTimestamp64Nano({{until:Int64}})
              AND time >= fromUnixTimestamp64Nano({{since:Int64}}) - INTERVAL 1 HOUR
              AND toUnixTimestamp64Nano(time) + greatest(ifNull({reach}, 0), 1) > {{since:Int64}}
        """
        engine.execute(bind(statement, parameters))


def _copied(table: str) -> str:
    names = [column.name for column in ddl.stored_columns(all_tables()[table])]
    return ", ".join(f"`{name}`" for name in names if name not in (ddl.RETENTION.name, ddl.PRECEDENCE.name))


# The changes, other than inserts, that a store's holder makes on behalf of other processes.
OPERATIONS: dict[str, Callable[..., None]] = {"set_days": set_days, "pin": pin}
