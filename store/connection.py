"""What the embedded engine, its socket and a server have in common."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Protocol

from stallscope.common.errors import StallscopeError
from stallscope.schemas.limits import MAX_USER_BYTES, MAX_USER_ROWS
from stallscope.store.callers import Caller

DEFAULT_DATABASE = "stallscope"
OLDEST_CLICKHOUSE = (25, 8)

Settings = dict[str, int | float | str]

RESULT_FORMAT = "JSONCompact"
# Results would be misread without these.
OUTPUT_SETTINGS: Settings = {
    "date_time_output_format": "iso",
    "output_format_json_quote_64bit_integers": 0,
    "output_format_json_quote_denormals": 1,
    "output_format_json_named_tuples_as_objects": 0,
}
# Rows could be lost without these.
DURABLE_SETTINGS: Settings = {
    # An insert returns only once its rows are on the disks that keep them.
    "async_insert": 0,
    "distributed_foreground_insert": 1,
    # Rows are made unique by their keys. Dropping a whole insert for its checksum could only lose some.
    "insert_deduplicate": 0,
}
# Compiling takes longer than most of our queries run, and gains nothing on the largest.
_INTERPRETED: Settings = dict.fromkeys(
    ("compile_expressions", "compile_aggregate_expressions", "compile_sort_description"), 0
)
WRITE_SETTINGS: Settings = {
    **DURABLE_SETTINGS,
    **_INTERPRETED,
    # Looking for copies within each insert takes three times as long, and the views do it anyway.
    "optimize_on_insert": 0,
    "max_partitions_per_insert_block": 0,
    # It would send a statement to the shards as it is written, with no database for its subqueries.
    "parallel_distributed_insert_select": 0,
}
# ClickHouse pauses a query while one with a lower number runs.
INSERT_SETTINGS: Settings = {**WRITE_SETTINGS, "priority": 1}
_REPORT_PRIORITY = 2


def read_settings(caller: Caller, limit_result: bool) -> Settings:
    settings: Settings = {
        **OUTPUT_SETTINGS,
        **_INTERPRETED,
        "max_query_size": 64 * 2**20,  # arrays of ids travel in the query
        "log_comment": caller.tag,
    }
    if caller.limits:
        settings["max_memory_usage"] = caller.limits.memory_bytes
        settings["max_execution_time"] = caller.limits.seconds
        settings["priority"] = _REPORT_PRIORITY
    if limit_result:
        settings |= {"max_result_rows": MAX_USER_ROWS, "max_result_bytes": MAX_USER_BYTES}
        settings["session_timezone"] = "UTC"
    return {**settings, "readonly": 2}  # 1 would also refuse the SETTINGS clauses of the views


def kill_queries(caller: Caller) -> str:
    return f"KILL QUERY WHERE Settings['log_comment'] = '{caller.tag}'"


def supported_version(text: str, what: str, fix: str) -> tuple[int, int]:
    year, month = map(int, text.split(".")[:2])
    if (year, month) < OLDEST_CLICKHOUSE:
        oldest = ".".join(map(str, OLDEST_CLICKHOUSE))
        raise StallscopeError(f"{what} is ClickHouse {text}, and stallscope needs {oldest} or later", fix)
    return year, month


class Connection(Protocol):
    """Every method may be called from any thread."""

    database: str

    def select(self, sql: str, caller: Caller, *, limit_result: bool = False) -> bytes:
        """The result in RESULT_FORMAT. `limit_result` is for a user's own query."""

    def insert(self, table: str, blocks: Iterable[bytes]) -> None:
        """Store these blocks of ClickHouse's Native format in one insert, durably."""

    def close(self) -> None: ...


class Engine(Connection, Protocol):
    """A direct connection, which can also change the schema."""

    version: tuple[int, int]

    def execute(self, sql: str, *, in_database: bool = True) -> None: ...
