"""Block devices: whose requests each one held."""

from __future__ import annotations

from stallscope.schemas.columns import Column, Table, Tier

MOST_PROCESSES = 64  # rows in a window, besides each device's pid 0

DISK_WINDOWS = Table(
    "disk_windows",
    Tier.SUMMARY,
    "One process on one disk in one window. A request counts in the window in which it completes. The sums "
    "are read about 50 ms after the window's edge, so they are shifted by that much. Writeback is charged to "
    "the process that last dirtied the file.",
    key=("device", "pid"),
    columns=(
        Column("window_ns", "UInt64", "the window's length; several windows' if the collector was late"),
        Column("device", "Text", "the kernel's name for the whole disk, such as vda"),
        Column("pid", "UInt32", "in the host's initial namespace; 0 for unknown owners and the folded rest"),
        Column("comm", "Text", "the process's name"),
        Column("cgroup", "Text", "the cgroup path of the thread that asked; empty if not recorded"),
        Column("kernel_thread", "Bool", "whether it is a kernel thread"),
        Column("requests", "UInt64", "requests completed, after merging; discards and cache flushes too"),
        Column("bytes", "UInt64", "bytes read and written"),
        Column("written_bytes", "UInt64", "those of them that were written"),
        Column("flight_ns", "UInt64", "the requests' summed time from creation to completion"),
        Column("longest_ns", "UInt64", "the longest of those times"),
    ),
    since=3,
)
