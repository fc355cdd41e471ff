"""Holds a recording against the kernel's own counters, on this machine and in guests alike."""

import sys
from pathlib import Path

import pytest

from tests.collector.workloads import HOSTILE_NAMES

WORKLOADS = [sys.executable, str(Path(__file__).with_name("workloads.py"))]


def check_contention(recording, truth):
    pids = [option for name in ("victim", "hog", "hopper") for option in ("--pid", truth[name]["pid"])]
    report = recording.report("thieves", *pids, "--top", 0)
    threads = {row["comm"]: row for row in report["threads"]}
    (began, ticks_before), (ended, ticks_after) = truth["timer"]
    during = f"toUnixTimestamp64Nano(time) BETWEEN {began} - 1000000000 AND {ended}"
    (others,) = recording.sql(
        f"""SELECT (SELECT sum(steal_ns) FROM cpu_windows WHERE {during}) AS steal_ns, count() AS ticks
        FROM irq_spans
        WHERE name IN ('local_timer', 'arch_timer')
            AND toUnixTimestamp64Nano(time) BETWEEN {began} AND {ended}"""
    )

    for name in ("victim", "hog"):
        ours, kernel = threads[name], truth[name]
        # The kernel leaves out what the hypervisor took; we leave out what the kernel did not report.
        on_cpu = ours["run_ns"] + ours["irq_ns"]
        assert 0.98 * kernel["on_cpu_ns"] - ours["unknown_ns"] <= on_cpu
        assert on_cpu <= 1.02 * kernel["on_cpu_ns"] + others["steal_ns"]
        assert 0.98 * kernel["wait_ns"] - ours["unknown_ns"] <= ours["wait_ns"] <= 1.02 * kernel["wait_ns"]
        assert ours["unknown_ns"] < 0.1 * kernel["wait_ns"]
        assert ours["switches"] == pytest.approx(kernel["switches"], abs=1)
    assert threads["hopper"]["migrations"] == truth["hopper"]["migrations"] >= 39
    assert others["ticks"] == pytest.approx(ticks_after - ticks_before, rel=0.02, abs=10)
    assert sum(row["stolen_ns"] for row in report["thieves"]) == sum(
        row["wait_ns"] + row["irq_ns"] for row in report["threads"]
    )
    top = recording.report("thieves", "--pid", truth["victim"]["pid"])["thieves"][0]
    assert (top["name"], top["pid"]) == ("hog", truth["hog"]["pid"])


def check_lifecycle(recording, truth):
    pids = [truth["stopped"], truth["execer"], *truth["named"]]
    rows = recording.sql(
        f"""SELECT pid, argMax(tid, time) AS last_tid, argMax(comm, time) AS name,
            sumIf(duration_ns, state = 'run') AS run_ns, groupUniqArray(task_state) AS states,
            groupUniqArrayIf(state, task_state = 'T') AS stopped_as, groupUniqArray(syscall) AS syscalls
        FROM thread_intervals WHERE pid IN {pids} GROUP BY pid, thread"""
    )
    by_name = {row["name"]: row for row in rows}
    assert by_name["stopped"]["stopped_as"] == ["sleep"]
    assert {row["name"] for row in rows if row["pid"] == truth["execer"]} == {"old-leader", "sleep"}
    execed = by_name["sleep"]
    assert execed["last_tid"] == truth["execer"] and "clock_nanosleep" in execed["syscalls"]
    assert len([row for row in rows if row["pid"] == truth["execer"]]) == 2
    names = {row["name"] for row in rows if row["pid"] in truth["named"]}
    assert names == {name.decode("utf-8", "backslashreplace") for name in HOSTILE_NAMES}
    wakers = recording.sql(
        f"""SELECT groupUniqArray(woken.waker_name) AS names FROM thread_intervals AS woken
        JOIN thread_intervals AS asleep ON asleep.thread = woken.thread
            AND addNanoseconds(asleep.time, asleep.duration_ns) = woken.time
        WHERE woken.pid IN {truth["woken"]} AND woken.began = 'wakeup' AND asleep.syscall = 'read'
            AND asleep.state = 'sleep'
        GROUP BY woken.pid"""
    )
    assert wakers == [{"names": ["writer"]}] * 2


def check_invariants(recording):
    (found,) = recording.sql(
        """SELECT count() AS rows, countIf(tid = 0) AS idle_victims,
            countIf(arrayExists((thread, tid) -> thread > 0 AND tid = 0, thieves.thread, thieves.tid)
                OR arrayExists(name -> name LIKE 'swapper/%', thieves.name)) AS idle_thieves,
            countIf(arraySum(thieves.ns) != wait_ns + irq_ns) AS wrong_sums,
            countIf(run_ns + irq_ns + wait_ns + blocked_ns + sleep_ns + unknown_ns > window_ns) AS too_long,
            countIf(longest_wait_ns > (SELECT sum(window_ns) FROM health)) AS waits_too_long,
            (SELECT countIf(task_state = 'I' AND state != 'sleep') FROM thread_intervals) AS idle_but_blocked
        FROM thread_windows"""
    )
    assert found.pop("rows") > 0
    assert not any(found.values()), found
