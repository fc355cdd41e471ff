"""What the embedded engine, its socket and a server have in common."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Protocol

DEFAULT_DATABASE = "stallscope"

MAX_USER_ROWS = 100_000
MAX_USER_BYTES = 128 * 2**20
MAX_USER_SECONDS = 120

RESULT_FORMAT = "JSONCompact"
READ_SETTINGS: dict[str, int | str] = {
    "max_query_size": 64 * 2**20,  # arrays of ids travel in the query
    "date_time_output_format": "iso",
    "output_format_json_quote_64bit_integers": 0,
    "output_format_json_quote_denormals": 1,
    "output_format_json_named_tuples_as_objects": 0,
    "readonly": 2,  # 1 would also refuse the SETTINGS clauses of reports
}
USER_SETTINGS: dict[str, int | str] = {
    "max_result_rows": MAX_USER_ROWS,
    "max_result_bytes": MAX_USER_BYTES,
    "max_execution_time": MAX_USER_SECONDS,
    "max_memory_usage": 4 * 2**30,
    "session_timezone": "UTC",
    **READ_SETTINGS,
}
WRITE_SETTINGS: dict[str, int | str] = {
    # An insert returns only once its rows are on the disks that keep them.
    "async_insert": 0,
    "distributed_foreground_insert": 1,
    # Rows are made unique by their keys. Dropping a whole insert for its checksum could only lose some.
    "insert_deduplicate": 0,
    # Looking for copies within each insert takes three times as long, and the views do it anyway.
    "optimize_on_insert": 0,
    "max_partitions_per_insert_block": 0,
}


class Connection(Protocol):
    """Every method may be called from any thread."""

    database: str

    def select(self, sql: str, *, limited: bool = False) -> bytes:
        """The result in RESULT_FORMAT. `limited` applies the limits on a user's own query."""

    def insert(self, table: str, blocks: Iterable[bytes]) -> None:
        """Store these blocks of ClickHouse's Native format in one insert, durably."""

    def close(self) -> None: ...


class Engine(Connection, Protocol):
    """A direct connection, which can also change the schema."""

    def execute(self, sql: str, *, in_database: bool = True) -> None: ...
