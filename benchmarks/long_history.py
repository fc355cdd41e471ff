"""Weeks of history for a simulated fleet: its first hour's real rollups, repeated back in time.

Their times are scaled at random, or they would compress far better than real ones.
"""

from stallscope.schemas.history import stored_rollup
from stallscope.schemas.migrations import stored_tables
from stallscope.schemas.rollups import FINE, HOURLY, ROLLUPS

_UNSCALED = (
    "window_ns",
    "longest_window_ns",
    "clock_offset_ns",
    "least_skew_ns",
    "most_skew_ns",
    "rough_skew_ns",
)
_SHIFT = "toInt64(back) * 3600000000000"
_HOURS_AT_ONCE = 24


def repeat_hour(store, start_ns, hosts, hours, fine=True):
    """`hosts` is a condition, and `hours` a range of how many hours back."""
    tables = {table.name: table for table in stored_tables()}
    grains = f"minutes IN ({HOURLY}, {FINE if fine else HOURLY})"
    chosen = {stored_rollup(rollup).name: grains for rollup in ROLLUPS.values()}
    chosen |= {"periods_data": grains, "batches_data": "1", "stall_windows_data": "1"}
    hour = f"toUnixTimestamp64Nano(time) BETWEEN {start_ns} AND {start_ns + 3600 * 10**9 - 1}"
    for first in range(hours.start, hours.stop, _HOURS_AT_ONCE):
        count = min(_HOURS_AT_ONCE, hours.stop - first)
        for name, condition in chosen.items():
            columns = ", ".join(_copied(name, column, fine) for column in tables[name].columns)
            store.connection.engine.execute(
                f"""INSERT INTO {name} SELECT {columns}
                FROM (SELECT *, back, 1 + (rand() % 200) / 1000 AS scale FROM {name} FINAL
                    ARRAY JOIN range({first}, {first + count}) AS back
                    WHERE {hosts} AND {hour} AND {condition})
                SETTINGS max_block_size = 256, min_insert_block_size_bytes = 500000000"""
            )
    merge_partitions(store)


def merge_partitions(store):
    """As ClickHouse does an hour after each is last written to."""
    tables = [
        *(stored_rollup(rollup).name for rollup in ROLLUPS.values()),
        "batches_data",
        "stall_windows_data",
    ]
    listed = """SELECT table, partition_id FROM system.parts
        WHERE active AND table IN {tables:Array(String)} AND NOT startsWith(partition_id, '5-')
        GROUP BY table, partition_id HAVING count() > 1 AND max(greatest(max_time, max_date)) < today()"""
    for row in store.query(listed, {"tables": tables}):
        store.connection.engine.execute(
            f"OPTIMIZE TABLE {row['table']} PARTITION ID '{row['partition_id']}' FINAL"
        )


def begin_runs_earlier(store, days):
    """Or the batches that number from long ago would look lost."""
    for table in (each for each in stored_tables() if each.name in ("runs_data", "clocks_data")):
        columns = (f"first - toIntervalDay({days})" if c.name == "first" else c.name for c in table.columns)
        store.connection.engine.execute(
            f"INSERT INTO {table.name} SELECT {', '.join(columns)} FROM {table.name} FINAL"
        )


def _copied(table, column, fine):
    name = f"`{column.name}`"
    if (table, column.name) == ("batches_data", "end"):  # or it would dirty the next copy of the hour
        name = f"least({name}, toDateTime64(toStartOfHour(time), 9, 'UTC') + INTERVAL 1 HOUR)"
    if column.type.removeprefix("Nullable(").startswith("DateTime64"):
        return f"addNanoseconds({name}, -{_SHIFT})"
    if column.name.startswith("stalled.") and not fine:  # `why` would look for the periods within the hour
        return "[]"
    special = {
        "stalled.first": f"arrayMap(ns -> ns - {_SHIFT}, {name})",
        "stalled.last": f"arrayMap(ns -> ns - {_SHIFT}, {name})",
        "worst_steal_at": f"{name} - {_SHIFT}",
        "expires_from": "0",  # its rows are gone
        "writes": "0",  # the copies of its receipts count them again
        "rows": "0" if table == "periods_data" else name,
        "sequence": "sequence - 360 * back",
        "stall": "stall + back * 1000000000",
        "stalled": "stalled" if fine else "false",
    }
    is_scaled = column.name.endswith(("_ns", ".ns")) and column.name not in _UNSCALED and "rollup" in table
    if is_scaled and not table.startswith("health"):
        return (
            f"arrayMap(ns -> toUInt64(ns * scale), {name})"
            if "." in column.name
            else f"toInt64({name} * scale)"
        )
    return special.get(column.name, name)
