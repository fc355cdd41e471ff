"""What a period's rows add up to, worked out here, to hold rollups against."""

from collections import Counter, defaultdict

from stallscope.schemas.rollups import ROLLUPS

# By table: what rollups keep apart, what they sum, and what they keep the largest of.
_COLUMNS = {
    "thread_windows": (
        "comm cgroup",
        "run_ns irq_ns wait_ns blocked_ns sleep_ns unknown_ns switches preemptions migrations",
        "longest_wait_ns longest_block_ns",
    ),
    "stack_windows": ("comm reason frames", "count blocked_ns sleep_ns wait_ns", "longest_ns"),
    "cpu_windows": ("cpu", "window_ns task_ns idle_ns irq_ns switches steal_ns", ""),
    "rds_windows": (
        "local peer tos",
        "window_ns send_msg send_cqe bytes send_errors reconnects recv_msg rdma_reads drops gap_ns",
        "queued longest_gap_ns longest_unread_ns",
    ),
    "work_windows": ("workqueue function", "started wait_ns", "max_wait_ns"),
    "disk_windows": ("device comm", "requests flight_ns", "longest_ns"),
    "request_windows": ("service", "count total_ns", "longest_ns"),
    "health": ("kernel", "window_ns events", ""),
}
# By nested group: what its records are known by, and what is summed.
_NESTED = {
    "irqs": ("name", "count total_ns sum_ns"),
    "sleeps": ("syscall", "sleep_ns blocked_ns"),
    "errors": ("name", "count"),
    "senders": ("pid", "count bytes"),
    "receivers": ("pid", "count bytes"),
    "drop_reasons": ("reason", "count"),
    "handlers": ("cpu", "samples"),
    **dict.fromkeys(("rdma_times", "gaps"), ("bucket", "count")),
    "losses": ("name", "count"),
    **dict.fromkeys(("on_cpu", "off_cpu", "waits", "runs", "send_times", "lengths"), ("bucket", "count")),
}


def _read(store, source):
    return store.query(f"SELECT *, toUnixTimestamp64Nano(time) AS start FROM {source}")


def rows_of(store):
    return {name: _read(store, name) for name in ROLLUPS}


def rollups_of(store, minutes):
    return {
        name: _read(store, f"{rollup.name}_data FINAL WHERE minutes = {minutes} AND rows > 0")
        for name, rollup in ROLLUPS.items()
    }


def _period(row, minutes):
    return row["host"], row["run"], row["start"] // (minutes * 60 * 10**9)


def totals(tables, minutes):
    found = defaultdict(Counter)
    for name, rows in tables.items():
        keys, sums, maxima = map(str.split, _COLUMNS[name])
        for row in rows:
            total = found[name, *_period(row, minutes), *(row[key] for key in keys)]
            total.update({column: row[column] for column in sums if row[column] is not None})
            for column in maxima:
                total[column] = max(total[column], row[column])
            for group, (key, columns) in _NESTED.items():
                for place, known_by in enumerate(row.get(f"{group}.{key}", ())):
                    total.update({(group, known_by, c): row[f"{group}.{c}"][place] for c in columns.split()})
            if name == "thread_windows":
                total["stolen"] += sum(row["thieves.ns"])
                longest = row["longest_wait_ns"], row["start"] + row["longest_wait_offset_ns"]
                total["longest wait, and when"] = max(total.get("longest wait, and when", ()), longest)
    return {key: dict(total) for key, total in found.items()}


def thefts(tables, minutes):
    """For each period's victims, what each task took."""
    found = defaultdict(Counter)
    for row in tables["thread_windows"]:
        for kind, name, ns in zip(row["thieves.kind"], row["thieves.name"], row["thieves.ns"], strict=True):
            found[*_period(row, minutes), row["comm"]][kind, name] += ns
    return found
