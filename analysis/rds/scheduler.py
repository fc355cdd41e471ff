"""What the scheduler and interrupt data say about a stall's senders and RDS workers."""

from collections.abc import Sequence
from dataclasses import replace

from stallscope.analysis.rds.lanes import SQL
from stallscope.analysis.rds.rules import Connection
from stallscope.analysis.shared.queries import TRUE
from stallscope.analysis.shared.result import Row
from stallscope.analysis.shared.scope import LONGEST_WINDOW, Scope
from stallscope.common import times
from stallscope.common.text import listed
from stallscope.common.units import duration, percent

# A thread that lost this share of the stall's time to others may be its cause.
STARVED_SHARE = 0.25
_SENT_BEFORE = times.MINUTE  # a process may have queued its messages, and be waiting for the answer
_FIGURES = ("wait_ns", "irq_ns", "longest_wait_ns", "lost_share", "top_thief")


def scheduler_rows(scope: Scope, connections: Sequence[Connection], start: int, end: int) -> list[Row]:
    """For each host: its senders, its workers and its interrupts."""
    hosts = sorted({connection.host for connection in connections})
    during = replace(scope, since=start, until=end, start=max(0, start - LONGEST_WINDOW))
    during = during.on_hosts(hosts).binding(labelled_run=TRUE)
    from_time = times.sql_time(start - _SENT_BEFORE)
    involved = {row["host"]: row for row in during.query(SQL.involved, from_time=from_time, keys=connections)}
    senders = [(host, pid) for host, row in involved.items() for pid in row["pids"] if pid]
    workers = [(host, tid) for host, row in involved.items() for tid in row["tids"]]
    starved = during.query(SQL.starved_threads, senders=senders, workers=workers)
    threads = {(row["host"], row["role"]): row for row in starved}
    interrupts = {row["host"]: row for row in during.query(SQL.most_interrupted)}
    rows = []
    for host in hosts:
        if host not in interrupts:
            rows.append(_row(host, "host", "no scheduler data for this time"))
            continue
        for role, words in (("senders", "the senders"), ("workers", "RDS workers and ksoftirqd")):
            if found := threads.get((host, role)):
                rows.append(_thread_row(found, words, end - start))
            elif role == "senders" and not involved.get(host, {}).get("pids"):
                rows.append(_row(host, role, "no sender is known"))
            else:
                rows.append(_row(host, role, f"{words} slept throughout"))
        rows.append(_interrupt_row(interrupts[host]))
    return rows


def _row(host: str, role: str, summary: str, **figures: object) -> Row:
    return {"host": host, "role": role, **dict.fromkeys(_FIGURES), **figures, "summary": summary}


def _thread_row(found: Row, words: str, length_ns: int) -> Row:
    share = min(1.0, found["most_lost"] / length_ns)
    top_thief = max(zip(*found["taken"], strict=True), key=lambda thief: thief[1], default=(None,))[0]
    if found["role"] == "senders":
        words += f" (pid {listed(map(str, sorted(found['pids'])))})"
    summary = f"{words} waited {duration(found['wait'])} for a CPU"
    if found["irq"] is not None:
        summary += f" and lost {duration(found['irq'])} to interrupts"
    if share >= STARVED_SHARE:
        summary += f": one was kept from running for {percent(share)} of the time, most of all by {top_thief}"
    else:
        summary += ", too little to explain it"
    return _row(
        found["host"],
        found["role"],
        summary,
        wait_ns=found["wait"],
        irq_ns=found["irq"],
        longest_wait_ns=found["longest_wait"],
        lost_share=share,
        top_thief=top_thief,
    )


def _interrupt_row(found: Row) -> Row:
    if found["irq"] is None:
        return _row(found["host"], "interrupts", "interrupts were not measured")
    top = max(zip(*found["taken"], strict=True), key=lambda source: source[1], default=(None,))[0]
    summary = f"interrupts took at most {percent(found['share'])} of a CPU"
    summary += f" (CPU {found['cpu']}, led by {top})" if top else ""
    return _row(
        found["host"], "interrupts", summary, irq_ns=found["irq"], lost_share=found["share"], top_thief=top
    )
