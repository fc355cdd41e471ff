"""What the scheduler and interrupt data say about a stall's senders and RDS workers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from stallscope.analysis.rds.lanes import KEY
from stallscope.analysis.rds.rules import Connection
from stallscope.analysis.shared.result import Row
from stallscope.analysis.shared.scope import LONGEST_WINDOW, Scope, moment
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
    during = replace(
        scope,
        selection=replace(scope.selection, hosts=(), labels={}),
        since=start,
        until=end,
        start=max(0, start - LONGEST_WINDOW),
        bound={"stalled": hosts},
    )
    condition = f"host IN {{stalled:Array(String)}} AND {during.overlaps()}"
    involved = _involved(during, connections)
    threads = _threads(during, condition, involved)
    interrupts = _interrupts(during, condition)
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


def _involved(scope: Scope, connections: Sequence[Connection]) -> dict[str, Row]:
    rows = scope.query(
        f"""SELECT host, groupUniqArrayArray(`senders.pid`) AS pids,
                groupUniqArrayArray(`workers.tid`) AS tids
            FROM rds_windows
            WHERE host IN {{stalled:Array(String)}}
                AND time >= {moment("before")} AND time < {moment("until")}
                AND ({", ".join(KEY)}) IN {{keys:Array(Tuple(String, String, String, UInt8, String))}}
            GROUP BY host""",
        before=max(0, scope.since - _SENT_BEFORE),
        keys=connections,
    )
    return {row["host"]: row for row in rows}


def _threads(scope: Scope, condition: str, involved: dict[str, Row]) -> dict[tuple[str, str], Row]:
    pairs = "Array(Tuple(String, UInt32))"
    rows = scope.query(
        f"""SELECT host, role, sum(waited) AS wait, sum(interrupted) AS irq, max(longest) AS longest_wait,
                max(waited + ifNull(interrupted, 0)) AS most_lost, groupUniqArray(process) AS pids,
                sumMap(thieves.1, thieves.2) AS taken
            FROM (SELECT host, if(kernel_thread, 'workers', 'senders') AS role, sum(wait_ns) AS waited,
                    sum(irq_ns) AS interrupted, max(longest_wait_ns) AS longest, any(pid) AS process,
                    sumMap(arrayMap((kind, thief) -> if(thief = '', toString(kind), toString(thief)),
                        `thieves.kind`, `thieves.name`), `thieves.ns`) AS thieves
                FROM thread_windows
                WHERE {condition} AND if(kernel_thread,
                    (host, tid) IN {{workers:{pairs}}} OR startsWith(comm, 'ksoftirqd/'),
                    (host, pid) IN {{senders:{pairs}}})
                GROUP BY host, role, run, thread)
            GROUP BY host, role""",
        senders=[(host, pid) for host, row in involved.items() for pid in row["pids"] if pid],
        workers=[(host, tid) for host, row in involved.items() for tid in row["tids"]],
    )
    return {(row["host"], row["role"]): row for row in rows}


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


def _interrupts(scope: Scope, condition: str) -> dict[str, Row]:
    """Each host's most interrupted CPU."""
    rows = scope.query(
        f"""SELECT host, cpu, sum(irq_ns) AS irq, irq / sum(window_ns) AS share,
                sumMap(arrayMap(name -> toString(name), `irqs.name`), `irqs.total_ns`) AS taken
            FROM cpu_windows WHERE {condition} GROUP BY host, cpu ORDER BY share DESC, cpu LIMIT 1 BY host"""
    )
    return {row["host"]: row for row in rows}


def _interrupt_row(found: Row) -> Row:
    if found["irq"] is None:
        return _row(found["host"], "interrupts", "interrupts were not measured")
    top = max(zip(*found["taken"], strict=True), key=lambda source: source[1], default=(None,))[0]
    summary = f"interrupts took at most {percent(found['share'])} of a CPU"
    summary += f" (CPU {found['cpu']}, led by {top})" if top else ""
    return _row(
        found["host"], "interrupts", summary, irq_ns=found["irq"], lost_share=found["share"], top_thief=top
    )
